"""Removal of the ops that only say where work runs."""

from collections import deque

from tfbridge.dialects import func, tf_device
from tfbridge.dialects.tf import calls, traits
from tfbridge.dialects.tf_device.structure import inline_wrapper
from tfbridge.ir import Block, Builder, Operation, Rewriter, module_pass
from tfbridge.passes.replicas.marks import REPLICAS

_CALLS = (tf_device.CLUSTER_FUNC, tf_device.LAUNCH_FUNC)
_WRAPPERS = (tf_device.CLUSTER, tf_device.LAUNCH, tf_device.PARALLEL_EXECUTE, tf_device.REPLICATE)


@module_pass("tfbridge-dissolve-device-ops")
def dissolve_device_ops(module: Operation) -> None:
    """Runs everything in one place: `tf_device` ops give way to their bodies, or to calls.

    Replicas follow one another. A module for TPUs, or with collectives, is left as it is.
    """
    if any(map(_needs_devices, module.walk())):
        return
    for op in module.walk(*_CALLS, *_WRAPPERS, post_order=True):
        b = Builder.before(op)
        if op.name in _CALLS:
            results = calls.build_call(b, calls.function_of(op, "func"), op.operands).results
        elif op.name == tf_device.REPLICATE:
            replicate = tf_device.Replicate(op)
            copies = [
                b.clone_block(op.body, [replicate.operand(each, n) for each in op.body.arguments])
                for n in range(replicate.n)
            ]
            results = tuple(each for row in zip(*copies, strict=True) for each in row)
        elif op.name == tf_device.PARALLEL_EXECUTE:
            results = tuple(each for region in op.regions for each in b.inline_block(region.entry))
        else:
            inline_wrapper(op)
            continue
        op.replace(calls.cast_all(b, results, op.result_types))
    _join_hosts(module)


def _needs_devices(op: Operation) -> bool:
    if op.spec.dialect == "tf_device":
        return REPLICAS in op.attributes or "num_cores_per_replica" in op.attributes
    return op.name in traits.TPU or op.name in traits.COLLECTIVE


def _join_hosts(module: Operation) -> None:
    """Inlines what other hosts run, and hands each value from its send to its receive."""
    hosts: dict[Operation, Operation] = {}
    callees: dict[Operation, None] = {}
    for run in module.walk(tf_device.REMOTE_RUN):
        b, callee = Rewriter(run), calls.function_of(run, "callee")
        run.replace(calls.inline_copy(b, callee, run))
        hosts |= dict.fromkeys(b.created, run)
        callees[callee] = None
    for callee in callees:
        if any(callee.walk(tf_device.SEND, tf_device.RECEIVE)):
            callee.erase()  # Without its peers it cannot run.
    for function in func.functions(module):
        sent = {op.attributes["key"]: op for op in function.walk(tf_device.SEND)}
        blocks = {op.block: None for op in sent.values()}
        for op in function.walk(tf_device.RECEIVE):
            send = sent.get(op.attributes["key"])
            if send is None or send.block is not op.block:
                raise op.error("has no send of its key beside it, nor in a function run from there")
            identity = op.replace_with("tf.Identity", send.operands)
            if op in hosts:
                hosts[identity] = hosts[op]
        for op in sent.values():
            op.erase()
        for block in blocks:
            _interleave(block, hosts)


def _interleave(block: Block, hosts: dict[Operation, Operation]) -> None:
    """Each host goes on, in its own order, until it lacks a value."""
    queues: dict[Operation | None, deque[Operation]] = {}
    for op in (ops := block.without_terminator):
        queues.setdefault(hosts.get(op), deque()).append(op)
    pending = set(ops)
    while pending:
        count = len(pending)
        for queue in queues.values():
            while queue and not any(each.op in pending for each in queue[0].nested_operands()):
                pending.remove(queue[0])
                queue.popleft().move_before(block.terminator)
        if len(pending) == count:
            waiting = next(queue[0] for queue in queues.values() if queue)
            raise waiting.error("waits for a host that waits for it")

"""Conversion of the bridge's output to one program that all devices run (SPMD)."""

from collections.abc import Sequence

from tfbridge.analysis.tpu.dataflow import REPLICATED_INPUT, REPLICATED_OUTPUT
from tfbridge.dialects import func, tf, tf_device
from tfbridge.dialects.tf import traits
from tfbridge.dialects.tf.variables import ASSIGN, READ, assign
from tfbridge.dialects.tf_device import Replicate
from tfbridge.dialects.tf_device.structure import inline_wrapper
from tfbridge.ir import Builder, Operation, Value, module_pass
from tfbridge.passes.replicas import marks


@module_pass("tfbridge-dissolve-computations")
def dissolve_computations(module: Operation) -> None:
    """Rewrites each `cluster` and `replicate` as plain ops, for every device to run.

    All devices then hold the values from outside a computation. A `TPUReplicatedInput` picks the
    replica's own, and a `TPUReplicatedOutput` gives everybody's results to all. A variable that
    the replicas share takes the first one's value. A launch keeps a replicated computation whole.
    """
    for cluster in module.walk(tf_device.CLUSTER):
        for op in cluster.walk(marks.SHARDING):
            op.attributes[marks.CORES] = cluster.attributes.get(marks.CORES, 1)
        inline_wrapper(cluster)
    for function in func.functions(module):
        for op in function.walk(*traits.COLLECTIVE):
            if not op.enclosing(tf_device.REPLICATE):
                op.replace([_alone(op)])
        for op in function.walk(tf_device.REPLICATE):
            _dissolve(Replicate(op))


def _alone(op: Operation) -> Value:
    """What a collective gives to an only replica."""
    b = Builder.before(op)
    if op.name == marks.REPLICA_ID:
        return tf.constant(b, 0)
    x, members = op.operands[0], tf.constant_array(op.operands[1])
    if members is None or members.any() or op.attributes.get("split_count", 1) != 1:
        raise op.error("needs constant groups that name only replica 0, as there is no other")
    return tf.build(b, "ZerosLike", x) if op.name == marks.PERMUTE and not members.size else x


def _dissolve(replicate: Replicate) -> None:
    op, end = replicate.op, replicate.op.body.terminator
    for inner in op.body.ops:
        if inner.name == READ:
            _read_own(replicate, inner)
        elif inner.name == ASSIGN:
            _write_back(replicate, inner)
    for argument in op.body.arguments:
        if argument.use_count:
            if argument.type.dtype == object:
                raise argument.users[0].error(
                    f"cannot take a {argument.type} of its own in each replica"
                )
            b = Builder.at_start(op.body, op.location)
            argument.replace_uses(_select_by_replica(b, replicate.operands(argument), argument))
    b = Builder.before(end)
    results = [each for value in end.operands for each in _all_gather(b, value, replicate.n)]
    ops = op.body.without_terminator
    attributes = {"device": "", marks.REPLICAS: replicate.n}
    end.set_operands(())
    op.replace_uses(results)
    tf_device.wrap(Builder.before(op), tf_device.LAUNCH, ops, attributes)
    op.erase()


def _select_by_replica(b: Builder, values: Sequence[Value], like: Value) -> Value:
    return values[0] if len(set(values)) == 1 else b.value(REPLICATED_INPUT, values, like.type)


def _all_gather(b: Builder, value: Value, replicas: int) -> Sequence[Value]:
    return b.create(REPLICATED_OUTPUT, [value], [value.type] * replicas).results


def _handles(replicate: Replicate, handle: Value) -> list[Value]:
    """One for each replica, or one for all."""
    is_argument = handle.op is None and handle.block is replicate.op.body
    return replicate.operands(handle) if is_argument else [handle]


def _read_own(replicate: Replicate, read: Operation) -> None:
    b, handles = Builder.before(read), _handles(replicate, read.operands[0])
    values = {handle: b.value(READ, [handle], read.result.type) for handle in handles}
    read.replace([_select_by_replica(b, [values[handle] for handle in handles], read.result)])


def _write_back(replicate: Replicate, write: Operation) -> None:
    b, (handle, value) = Builder.before(write), write.operands
    pairs = zip(_handles(replicate, handle), _all_gather(b, value, replicate.n), strict=False)
    for variable, written in dict(reversed(list(pairs))).items():
        assign(b, variable, written)
    write.erase()

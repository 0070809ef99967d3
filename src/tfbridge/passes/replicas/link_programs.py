"""Static linking of TPU programs: a call in the place of the ops that compile and execute one."""

from collections import defaultdict
from collections.abc import Sequence

from tfbridge.analysis.tpu.dataflow import (
    ASSERT_COMPILED,
    COMPILE,
    COPY_WITH_LAYOUT,
    EXECUTE,
    EXECUTE_AND_UPDATE,
    GET_LAYOUT,
    RESHARD,
    updated_variables,
)
from tfbridge.dialects import func, tf, tf_device
from tfbridge.dialects.tf import calls, traits
from tfbridge.dialects.tf.variables import ASSIGN, READ, assign, is_string
from tfbridge.dialects.tf_device.structure import inline_wrapper
from tfbridge.errors import plural
from tfbridge.ir import Builder, Operation, Value, erase_dead_ops, i64, module_pass
from tfbridge.ir.dominance import is_available
from tfbridge.passes.replicas.marks import CORES, REPLICAS
from tfbridge.passes.replicas.tpu_program import TpuProgram

_NEEDS_HOST = "is outside compilation, which needs host fallback and cannot be exported"
_ON_DEVICES = (tf_device.CLUSTER, READ, ASSIGN)


@module_pass("tfbridge-link-programs")
def link_programs(module: Operation) -> None:
    """Replaces the executions of each TPU program by a cluster that calls it, for all its cores.

    The function can then be one XLA program. That is refused if the host has a part to play while
    a program runs, or if the replicas are no longer in a `tf_device.replicate`.
    """
    for op in module.walk(*traits.HOST_TRANSFER):
        raise op.error(_NEEDS_HOST)
    for function in func.functions(module):
        _open_regions(function)
        _drop_layouts(function)
        for op in function.walk(EXECUTE_AND_UPDATE):
            _spell_variables(op)
        for compile in function.walk(COMPILE):
            _link(TpuProgram(compile), module)
        for op in function.walk(EXECUTE):
            raise op.error(f"takes its program from no '{COMPILE}' that can be traced")
        for op in function.walk("tf.Concat"):
            _cancel_split(op)
        erase_dead_ops(function)
        for replicate in function.walk(tf_device.REPLICATE):
            _refuse_host_work(replicate)


def _open_regions(function: Operation) -> None:
    """Placement means nothing in one program."""
    for op in function.walk(tf_device.LAUNCH, post_order=True):
        if REPLICAS not in op.attributes:
            inline_wrapper(op)
    for op in function.walk(tf_device.PARALLEL_EXECUTE, post_order=True):
        b = Builder.before(op)
        op.replace([each for region in op.regions for each in b.inline_block(region.entry)])
    for op in function.walk(tf_device.CLUSTER_FUNC):
        b = Builder.before(op)
        call = calls.build_call(b, calls.function_of(op, "func"), op.operands)
        op.replace(calls.cast_all(b, call.results, op.result_types))
        tf_device.wrap(Builder.before(call), tf_device.CLUSTER, [call])


def _drop_layouts(function: Operation) -> None:
    """XLA chooses them, and shows them to nobody."""
    for op in function.walk(RESHARD, ASSERT_COMPILED, COPY_WITH_LAYOUT):
        op.replace(op.operands[: len(op.results)])
    for op in function.walk(GET_LAYOUT):
        op.replace([tf.constant(Builder.before(op), [], i64)])


def _spell_variables(op: Operation) -> None:
    b, operands = Builder.before(op), list(op.operands)
    reads, updates = updated_variables(op)
    for number in reads:
        handle = operands[number]
        if (held := tf.subtype(handle.type)) is None:
            raise op.error(f"does not say what the variable that is its operand {number} holds")
        operands[number] = b.value(READ, [handle], held)
    kept = iter(op.result_types)
    types = [
        operands[updates[number]].type.with_shape(None) if number in updates else next(kept)
        for number in range(len(op.results) + len(updates))
    ]
    results = b.create(EXECUTE, operands, types).results
    for number, source in updates.items():
        assign(b, op.operands[source], results[number])
    op.replace([each for each in results if each.index not in updates])


def _link(program: TpuProgram, module: Operation) -> None:
    status, *keys = program.op.results
    by_block: dict[object, list[list[Operation]]] = defaultdict(lambda: [[] for _ in keys])
    for core, key in enumerate(keys):
        for user in key.users:
            if user.name != EXECUTE or user.operands[-1] is not key:
                raise user.error("uses the key of a TPU program, which a linked one does not have")
            by_block[user.block][core].append(user)
    for by_core in by_block.values():
        executes = [each for found in by_core for each in found]
        replicate = executes[0].enclosing(tf_device.REPLICATE)
        replicas = tf_device.Replicate(replicate).n if replicate else 1
        if replicas != program.replicas or any(len(found) != 1 for found in by_core):
            wanted = f"{plural(program.replicas, 'replica')} of {plural(program.cores, 'core')}"
            raise executes[0].error(f"is not in a form from which its {wanted} can be linked")
        _call(program, executes, module)
    status.replace_uses(tf.constant(Builder.before(program.op), b"", tf.string))
    program.op.erase()


def _call(program: TpuProgram, executes: Sequence[Operation], module: Operation) -> None:
    """At the last execution. What used the results of earlier ones moves behind it."""
    last = next(op for op in executes if not any(op.is_before(each) for each in executes))
    waiting: dict[Operation | None, None] = dict.fromkeys(executes)
    followers = []
    for op in last.block.ops:
        if op is last:
            break
        if op not in waiting and any(each.op in waiting for each in op.nested_operands()):
            waiting[op] = None
            followers.append(op)
    for op in reversed(followers):
        op.move_after(last)
    for op in executes:
        if any(each.op in waiting or not is_available(each, last) for each in op.operands):
            raise op.error("needs the result of another core of its own program")
    b = Builder.before(last)
    shares = program.call(b, [each.operands[:-1] for each in executes], module)
    for op, results in zip(executes, shares, strict=True):
        if len(results) != len(op.results):
            given = plural(len(results), "result")
            raise op.error(f"has {len(op.results)} results, but its program gives it {given}")
        op.replace_uses(results)
    for op in executes:
        op.erase()


def _cancel_split(concat: Operation) -> None:
    """The bridge splits what a program's call joins again, and the other way round."""
    axis, *tiles = concat.operands
    split = tiles[0].defined_by("tf.Split")
    if split and tuple(tiles) == split.results and _is_same_axis(axis, split.operands[0]):
        concat.replace([split.operands[1]])


def _is_same_axis(one: Value, other: Value) -> bool:
    first, second = tf.constant_array(one), tf.constant_array(other)
    return first is not None and second is not None and first.tolist() == second.tolist()


def _refuse_host_work(replicate: Operation) -> None:
    """The ops round the cluster are the host's, at the head and the tail of a computation."""
    if not any(CORES in op.attributes for op in replicate.body):
        return
    for op in replicate.body.without_terminator:
        is_plain = op.spec.pure and not any(map(is_string, (*op.operands, *op.results)))
        if not (is_plain or op.spec.constant or op.name in _ON_DEVICES):
            raise op.error(_NEEDS_HOST)

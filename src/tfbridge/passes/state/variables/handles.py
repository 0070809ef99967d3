"""Making every use of a handle name its source, and not a copy that control flow handed on."""

from collections.abc import Callable, Sequence

from tfbridge.dialects import tf
from tfbridge.dialects.tf import calls, traits
from tfbridge.dialects.tf.forwarding import CASTS, invariant_source, is_loop_invariant
from tfbridge.dialects.tf.types import handles
from tfbridge.ir import Operation, Type, Value, is_loop
from tfbridge.ir.region_flow import carriers, drop_yielded
from tfbridge.passes.state.editing import (
    drop_arguments,
    drop_operands,
    drop_results,
    yield_only_predicate,
)

IsHandle = Callable[[Type], bool]


def forward_handles(scope: Operation, is_handle: IsHandle = tf.is_resource) -> None:
    """Through identities, casts and regions. A handle that depends on the path taken stays."""
    for op in scope.walk(*traits.IDENTITY, *CASTS, *calls.REGION_CONTROL_FLOW, post_order=True):
        if is_loop(op):
            _bypass_loop(op, is_handle)
        elif op.regions:
            bypass_conditional(op, is_handle)
        else:
            pairs = enumerate(zip(op.operands, op.results, strict=True))
            copied = {n for n, pair in pairs if all(is_handle(each.type) for each in pair)}
            for number in copied:
                op.results[number].replace_uses(op.operands[number])
            if len(copied) == len(op.results):
                op.erase()
            elif copied:
                drop_operands(op, copied)
                drop_results(op, copied)


def bypass_conditional(op: Operation, is_handle: IsHandle = tf.is_resource) -> None:
    """Drops the results for which every branch gives the same handle."""
    chosen = [result for result in op.results if is_handle(result.type)]
    for result in chosen:
        if source := invariant_source(result):
            result.replace_uses(source)
    drop_yielded(op, {result for result in chosen if not result.use_count})


def _bypass_loop(loop: Operation, is_handle: IsHandle) -> None:
    condition, body = (region.entry for region in loop.regions)
    gone = {
        n
        for n, (argument, start) in enumerate(zip(body.arguments, loop.operands, strict=True))
        if is_handle(argument.type) and is_handle(start.type) and is_loop_invariant(loop, n)
    }
    if not gone:
        return
    yield_only_predicate(loop)
    for number in gone:
        for copy in carriers(loop, number):
            copy.replace_uses(loop.operands[number])
    drop_operands(body.terminator, gone)
    drop_operands(loop, gone)
    drop_results(loop, gone)
    for block in (condition, body):
        drop_arguments(block, gone)


def forward_results(op: Operation, functions: Sequence[Operation]) -> list[Value]:
    """Bypasses the handles that `functions` hand back to `op`, and returns the other ones."""
    passed, unknown = calls.passed_operands(op), []
    for result in handles(op.results):
        if (source := _returned_argument(op, functions, result.index)) is None:
            unknown.append(result)
        else:
            result.replace_uses(passed[source])
    return unknown


def _returned_argument(op: Operation, functions: Sequence[Operation], number: int) -> int | None:
    """The argument that is this result of `op` on every path."""
    if op.name in calls.WHILES:
        return number if is_loop_invariant(op, number) else None
    returned = [function.body.terminator.operands[number] for function in functions]
    positions = {value.index if value.op is None else None for value in returned}
    return positions.pop() if len(positions) == 1 else None

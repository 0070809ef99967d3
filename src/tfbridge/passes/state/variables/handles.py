"""Making every use of a handle name its source, and not a copy that control flow handed on."""

from collections.abc import Callable, Sequence

from tfbridge.dialects import tf
from tfbridge.dialects.tf import calls, traits
from tfbridge.dialects.tf.forwarding import CASTS, invariant_source, is_loop_invariant
from tfbridge.ir import Block, Operation, Type, Value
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
        if op.name == calls.WHILE_REGION:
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
    ends, gone = [region.entry.terminator for region in op.regions], set()
    for result in op.results:
        if not is_handle(result.type):
            continue
        if source := invariant_source(result):
            result.replace_uses(source)
        if not result.use_count:
            gone.add(result.index)
    if gone:
        for end in ends:
            drop_operands(end, gone)
        drop_results(op, gone)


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
        for copy in (condition.arguments[number], body.arguments[number], loop.results[number]):
            copy.replace_uses(loop.operands[number])
    drop_operands(body.terminator, gone)
    drop_operands(loop, gone)
    drop_results(loop, gone)
    for block in (condition, body):
        drop_arguments(block, gone)


def returned_argument(blocks: Sequence[Block], number: int) -> int | None:
    """The argument that every one of the function bodies returns at this position."""
    returned = [block.terminator.operands[number] for block in blocks]
    positions = {value.index if value.op is None else None for value in returned}
    return positions.pop() if len(positions) == 1 else None


def forward_results(op: Operation, functions: Sequence[Operation]) -> list[Value]:
    """Bypasses the handles that `functions` hand back to `op`, and returns the other ones."""
    passed, unknown = calls.passed_operands(op), []
    is_loop = op.name in calls.WHILES
    blocks = [function.body for function in (functions[1:] if is_loop else functions)]
    for result in op.results:
        if tf.is_resource(result.type):
            source = returned_argument(blocks, result.index)
            if source is None or (is_loop and source != result.index):
                unknown.append(result)
            else:
                result.replace_uses(passed[source])
    return unknown

"""Giving a list that a counted loop lengthens its final length beforehand."""

import math
from typing import NamedTuple

from tfbridge.analysis.intervals import hull, without_offset
from tfbridge.dialects.tf import lists
from tfbridge.dialects.tf.forwarding import invariant_source, is_outside
from tfbridge.dialects.tf.inference import Known
from tfbridge.ir import Builder, Operation, TensorType, Value, function_pass, i32, while_blocks
from tfbridge.passes.shapes.partial_evaluation import PartialEvaluator
from tfbridge.passes.state.variables.terms import Term

_SCALAR = TensorType((), i32)


class _Counter(NamedTuple):
    """A number that a loop raises by one in each iteration."""

    start: Value
    offset: int
    """What is added to it where it is used."""

    def first(self, b: Builder) -> Term:
        return Term(b, self.start) + self.offset


@function_pass("tfbridge-presize-lists")
def presize_lists(function: Operation) -> None:
    """Resizes a list once, before a loop that would lengthen it by writing at its counter.

    The loop must count up to limits that it does not change, and do nothing else with the list.
    The length is then a formula in those limits, which may be open sizes. A loop with a constant
    bound needs no help.
    """
    known = PartialEvaluator()
    for write in function.walk(lists.SET):
        loop, carried = write.parent_op, write.operands[0]
        if not lists.may_grow_on_write(write) or not loop or not _is_only_use(write, loop):
            continue
        index = _counter(loop, write.operands[1], known)
        limits = _limits(loop, loop.body.terminator.operands[0], known)
        if index and limits and all(math.isinf(hull(each, known).high) for _, each in limits):
            b, before = Builder.before(loop), loop.operands[carried.index]
            length = _final_length(b, before, index, limits)
            resized = b.value(lists.RESIZE, [before, length.value], before.type)
            loop.set_operand(carried.index, resized)
            del write.attributes["resize_if_index_out_of_bounds"]


def _is_only_use(write: Operation, loop: Operation) -> bool:
    """Whether the loop carries the list from this write to the next, and nowhere else."""
    carried = write.operands[0]
    if not (blocks := while_blocks(loop)) or carried.op or carried.block is not blocks[1]:
        return False
    tested = loop.body.arguments[carried.index]
    return (
        carried.use_count == write.result.use_count == 1
        and carried.block.terminator.operands[carried.index] is write.result
        and all(user is loop.body.terminator for user in tested.users)
    )


def _counter(loop: Operation, value: Value, known: Known) -> _Counter | None:
    argument, offset = without_offset(value, known)
    if argument.op or argument.block.parent_op is not loop or argument.type is not _SCALAR:
        return None
    body = loop.regions[1].entry
    step = without_offset(body.terminator.operands[argument.index], known)
    counts = step == (body.arguments[argument.index], 1)
    return _Counter(loop.operands[argument.index], offset) if counts else None


def _limits(loop: Operation, condition: Value, known: Known) -> list[tuple[_Counter, Value]] | None:
    """The condition as tests of `counter < limit`, if it is nothing else."""
    if both := condition.defined_by("tf.LogicalAnd"):
        first, second = (_limits(loop, each, known) for each in both.operands)
        return None if first is None or second is None else first + second
    if (test := condition.defined_by("tf.Less")) is None:
        return [] if (value := known.value(condition)) is not None and value.all() else None
    counter, limit = _counter(loop, test.operands[0], known), test.operands[1]
    source = limit if is_outside(loop, limit) else invariant_source(limit)
    return [(counter, source)] if counter and source and is_outside(loop, source) else None


def _final_length(
    b: Builder, before: Value, index: _Counter, limits: list[tuple[_Counter, Value]]
) -> Term:
    count, *others = (Term(b, limit) - counter.first(b) for counter, limit in limits)
    for other in others:
        count = count.apply("Minimum", other)
    count, length = count.maximum(0), Term(b, b.value(lists.LENGTH, [before], _SCALAR))
    # A loop that never runs does not even reach its first index.
    first = index.first(b)
    unreached = (first - length).maximum(0) * (1 - count.apply("Minimum", 1))
    return length.maximum(first + count - unreached)

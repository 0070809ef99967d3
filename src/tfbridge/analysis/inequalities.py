"""Reducing a comparison to simpler ones, by the conditions of the loops and branches round it."""

from collections.abc import Iterator
from typing import NamedTuple, TypeAlias

from tfbridge.analysis.intervals import comparisons_in, without_offset
from tfbridge.dialects import tf
from tfbridge.dialects.tf import traits
from tfbridge.dialects.tf.forwarding import invariant_source
from tfbridge.dialects.tf.inference import Known
from tfbridge.ir import Operation, Value, region_selector, while_blocks

Term: TypeAlias = Value | tuple[Value, int] | None
"""A scalar, the size of a tensor on an axis, or zero."""


class Difference(NamedTuple):
    """The claim that `low + gap <= high`."""

    low: Term
    high: Term
    gap: int

    @property
    def is_trivial(self) -> bool:
        return self.low == self.high and self.gap <= 0


def sufficient_differences(assertion: Operation, known: Known) -> Iterator[Difference]:
    """Claims of which any one implies the assertion's condition, wherever that is tested."""
    condition = assertion.operands[0]
    if not condition.defined_by(*traits.COMPARISON - traits.EQUALITY):
        return
    (needed,) = _differences(condition, known)
    yield needed
    facts = [fact for guard in _guards(assertion) for fact in _differences(guard, known)]
    for fact in (*facts, *_below_limit(needed.low, known)):
        if fact.low == needed.low:
            yield Difference(fact.high, needed.high, needed.gap - fact.gap)
        if fact.high == needed.high:
            yield Difference(needed.low, fact.low, needed.gap - fact.gap)


def _below_limit(value: Term, known: Known) -> Iterator[Difference]:
    """The largest of a rising range is less than the range's limit."""
    largest = value.defined_by("tf.Max") if isinstance(value, Value) else None
    range_ = _origin(largest.operands[0]).defined_by("tf.Range") if largest else None
    if range_ and (known.ints(range_.operands[2]) or [0])[0] > 0:
        limit, offset = _term(range_.operands[1], known)
        yield Difference(value, limit, 1 - offset)


def _guards(op: Operation) -> Iterator[Value]:
    """The conditions that are true wherever `op` runs."""
    while (parent := op.parent_op) is not None:
        loop, select = while_blocks(parent), region_selector.get(parent.name)
        if loop and op.parent is loop[1]:
            yield loop[0].terminator.operands[0]
        elif (
            select
            and parent.operands[0].type.dtype == bool
            and op.block.parent is select(parent, 1)
        ):
            yield parent.operands[0]
        op = parent


def _differences(condition: Value, known: Known) -> Iterator[Difference]:
    for a, b, gap in comparisons_in(condition):
        (low, before), (high, after) = _term(a, known), _term(b, known)
        yield Difference(low, high, gap + before - after)


def _term(value: Value, known: Known) -> tuple[Term, int]:
    """The scalar as a constant added to something that equal scalars have in common."""
    offset = 0
    while True:
        base, more = without_offset(value, known)
        value, offset = _origin(base), offset + more
        if value is base:
            break
    if constant := known.ints(value):
        return None, offset + constant[0]
    return _measured_size(value, known) or value, offset


def _origin(value: Value) -> Value:
    """What a loop was given, if it only hands that on; else the body's name for what it carries."""
    while value.op is None and (op := value.block.parent_op) and (loop := while_blocks(op)):
        if (source := invariant_source(value)) is None:
            return loop[1].arguments[value.index]
        value = source
    return value


def _measured_size(value: Value, known: Known) -> tuple[Value, int] | None:
    """The tensor and the axis, if the scalar is the size of one."""
    if (size := value.defined_by("tf.Size")) and size.operands[0].type.rank == 1:
        return _origin(size.operands[0]), 0
    entry = value.defined_by("tf.StridedSlice")
    if entry is None or tf.attribute(entry, "shrink_axis_mask") != 1:
        return None
    shape, axis = _origin(entry.operands[0]).defined_by("tf.Shape"), known.ints(entry.operands[1])
    if shape is None or not axis or not (rank := shape.operands[0].type.rank):
        return None
    return _origin(shape.operands[0]), axis[0] % rank

"""Removing the compiler's assumptions that hold for every input."""

from collections.abc import Hashable, Iterator

from tfbridge.analysis.intervals import comparisons_in, without_offset
from tfbridge.analysis.list_families import Families
from tfbridge.dialects import tf
from tfbridge.dialects.tf import calls
from tfbridge.dialects.tf.forwarding import invariant_source
from tfbridge.dialects.tf.inference import Known
from tfbridge.dialects.tfbridge import ASSUMPTION
from tfbridge.ir import Operation, Value, erase_dead_ops, function_pass
from tfbridge.passes.shapes.partial_evaluation import PartialEvaluator
from tfbridge.passes.state.containers.lengths import BUDGET, Lengths

Difference = tuple[Hashable, Hashable, int]
"""`a`, `b` and `gap`, which say that `a + gap <= b`."""


@function_pass("tfbridge-prove-assumptions")
def prove_assumptions(function: Operation) -> None:
    """Removes the assumptions that cannot fail, such as that a slice in a loop stays inside.

    One is proved if the condition of a loop or branch round it says as much, which also serves for
    open sizes, or else by running the function on intervals.
    """
    assumptions = [op for op in function.walk("tf.Assert") if ASSUMPTION in op.attributes]
    known = PartialEvaluator()
    doubted = [op for op in assumptions if not _follows_from_guards(op, known)]
    for budget in (0, BUDGET):  # Following each turn of a loop is the last resort.
        if doubted:
            may_fail = Lengths(function, Families(function), known, budget).may_fail
            doubted = [op for op in doubted if op.operands[0] in may_fail]
    if proved := set(assumptions).difference(doubted):
        for op in proved:
            op.erase()
        erase_dead_ops(function)


def _follows_from_guards(assumption: Operation, known: Known) -> bool:
    condition = assumption.operands[0]
    if not condition.defined_by("tf.Less", "tf.LessEqual", "tf.Greater", "tf.GreaterEqual"):
        return False
    ((low, high, needed),) = _differences(condition, known)
    facts = (fact for guard in _guards(assumption) for fact in _differences(guard, known))
    return any((a, b) == (low, high) and gap >= needed for a, b, gap in facts)


def _guards(op: Operation) -> Iterator[Value]:
    """The conditions that are true wherever `op` runs."""
    while (parent := op.parent_op) is not None:
        if parent.name == calls.WHILE_REGION and op.parent is parent.regions[1].entry:
            yield parent.body.terminator.operands[0]
        elif parent.name == calls.IF_REGION and op.parent is parent.regions[0].entry:
            yield parent.operands[0]
        op = parent


def _differences(condition: Value, known: Known) -> Iterator[Difference]:
    for a, b, gap in comparisons_in(condition):
        (low, before), (high, after) = _term(a, known), _term(b, known)
        yield low, high, gap + before - after


def _term(value: Value, known: Known) -> tuple[Hashable, int]:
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
    while value.op is None and (loop := value.block.parent_op) and loop.name == calls.WHILE_REGION:
        if (source := invariant_source(value)) is None:
            return loop.regions[1].entry.arguments[value.index]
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

"""Recognising scans: counted loops whose recurrence is one segment, as in recurrent layers.

This is loop fission. What does not depend on the state can run ahead for many iterations, and what
the state does not depend on can run afterwards. Between them lies the core, which a tape repeats.
"""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable, Sequence
from typing import NamedTuple

from tfbridge.dialects import tf
from tfbridge.dialects.tf import traits
from tfbridge.dialects.tf.forwarding import is_outside
from tfbridge.executor.segments import Segmenter
from tfbridge.ir import Block, Operation, Value, f32, i32, i64
from tfbridge.ir.ordering import reachable

_INDEX_TYPES = (i32, i64)


class Row(NamedTuple):
    """What an op gives that takes the slice of a fixed tensor at a counter."""

    source: Value
    axis: int
    counter: Value


class ScanForm(NamedTuple):
    """The parts of a loop's body. Carried values are known by their numbers."""

    counters: list[Value]
    bounds: list[tuple[int, Value]]
    """It goes on while each of these counters is below its bound."""
    rows: dict[Value, Row]
    before: list[Operation]
    core: list[Operation]
    state: dict[int, Value]
    writes: dict[int, Operation]
    """Each sets an item of a list to a result of the core, at a counter or at a fixed place."""
    after: list[Operation]
    trailing: dict[int, Value]
    """What only the ops after the core carry."""


def scan_form(loop: Operation, segmenter: Segmenter) -> ScanForm | None:
    """The segmenter is new, and learns of the core."""
    test, body = (region.entry for region in loop.regions)
    following = dict[Value, Value](zip(body.arguments, body.terminator.operands, strict=True))

    def is_fixed(value: Value) -> bool:
        is_unchanged = following.get(value) is value
        return is_unchanged or segmenter.is_constant(value) or is_outside(loop, value)

    counters = [each for each in following if _is_counter(each, following[each])]
    bounds = _bounds(test, is_fixed)
    if not bounds or any(body.arguments[number] not in counters for number, _ in bounds):
        return None
    ops = [op for op in body.without_terminator if not (op.results and is_fixed(op.results[0]))]
    rows = {op.result: row for op in ops if (row := _row(op, counters)) and is_fixed(row.source)}
    ops = [op for op in ops if rows.keys().isdisjoint(op.results)]
    given = (each for op in ops for each in op.operands if is_fixed(each))
    segmenter.of_shapes.update(each for each in given if each.type.element in _INDEX_TYPES)
    carried = [each for each in following if each not in counters and not is_fixed(each)]

    recurrent, admitted, late = set(carried), set[Operation](), dict[Operation, None]()
    for op in ops:
        follows_late = any(each.op in late for each in op.operands)
        if segmenter.admits(op) and not follows_late:
            admitted.add(op)
        if not (recurrent.isdisjoint(op.operands) and _can_run_ahead(op)):
            recurrent.update(op.results)
            late.update({} if op in admitted else {op: None})

    def is_of_core(value: Value) -> bool:
        return value.op in admitted and value.type.element is f32

    state = {each.index: following[each] for each in carried if is_of_core(following[each])}
    writes = {
        op.operands[0].index: op
        for op in late
        if _is_write(op, following) and is_of_core(op.operands[2])
        if op.operands[1] in counters or is_fixed(op.operands[1])
    }
    after = [op for op in late if op not in writes.values()]
    trailing = {x.index: following[x] for x in carried if x.index not in state.keys() | writes}
    wanted_after = [*(each for op in after for each in op.operands), *trailing.values()]
    made = [*state.values(), *(op.operands[2] for op in writes.values())]
    core = _producers([*made, *(each for each in wanted_after if each in recurrent)], admitted, ops)
    wanted_by_core = [each for op in core for each in op.operands if each.op not in admitted]
    early = {op for op in ops if op not in late and recurrent.isdisjoint(op.results)}
    before = _producers([*wanted_by_core, *wanted_after], early, ops)
    if any(x in counters or (x in carried and x.index not in state) for x in wanted_by_core):
        return None
    if any(each in carried and each.index in state for each in wanted_after):
        return None
    return ScanForm(counters, bounds, rows, before, core, state, writes, after, trailing)


def _producers(
    values: Iterable[Value], among: Collection[Operation], order: Sequence[Operation]
) -> list[Operation]:
    sources = reachable(values, lambda x: x.op.operands if x.op and x.op in among else ())
    needed = {each.op for each in sources}
    return [op for op in order if op in needed and op in among]


def _can_run_ahead(op: Operation) -> bool:
    """A TensorArray's flow orders its reads, so one with a fixed flow follows no write here."""
    return op.spec.pure or op.name == "tf.TensorArrayReadV3"


def _is_counter(argument: Value, following: Value) -> bool:
    addition = following.defined_by(*traits.ADDITION)
    if not addition or addition.operands[0] is not argument:
        return False
    return argument.type.element in _INDEX_TYPES and _scalar(addition.operands[1]) == 1


def _scalar(value: Value) -> int | None:
    array = tf.constant_array(value)
    return None if array is None or array.ndim else int(array)


def _bounds(test: Block, is_fixed: Callable[[Value], bool]) -> list[tuple[int, Value]] | None:
    """If the condition is that some carried values are each below a bound, and does no more."""
    bounds, pending = [], list(test.terminator.operands)
    while pending:
        if (op := pending.pop().defined_by("tf.Identity", "tf.Less", "tf.LogicalAnd")) is None:
            return None
        if op.name != "tf.Less":
            pending += op.operands
        elif op.operands[0] in test.arguments and is_fixed(op.operands[1]):
            bounds.append((op.operands[0].index, op.operands[1]))
        else:
            return None
    is_plain = all(op.spec.pure for op in test.without_terminator)
    return bounds if is_plain and len(test.terminator.operands) == 1 else None


def _row(op: Operation, counters: Collection[Value]) -> Row | None:
    """Of `gather(x, t)`, `x[t]`, `x[:, t]` and so on."""
    if op.name == "tf.GatherV2" and not tf.attribute(op, "batch_dims"):
        source, index, axis = *op.operands[:2], _scalar(op.operands[2])
        is_row = index in counters and axis is not None and axis >= 0
        return Row(source, axis or 0, index) if is_row else None
    if op.name != "tf.StridedSlice" or not (begin := op.operands[1].defined_by("tf.Pack")):
        return None
    count, shrunk = len(begin.operands), tf.attribute(op, "shrink_axis_mask")
    axis, others = shrunk.bit_length() - 1, (1 << count) - 1 - shrunk
    masks = [tf.attribute(op, f"{each}_mask") for each in ("begin", "end", "ellipsis", "new_axis")]
    rank, end = op.operands[0].type.rank or 0, op.operands[2].type.shape
    if (
        masks == [others, others, 0, 0]
        and 0 <= axis < count <= rank
        and (shrunk, end, tf.constant_ints(op.operands[3])) == (1 << axis, (count,), [1] * count)
        and begin.operands[axis] in counters
    ):
        return Row(op.operands[0], axis, begin.operands[axis])
    return None


def _is_write(op: Operation, following: dict[Value, Value]) -> bool:
    if op.name != "tf.TensorListSetItem" or following.get(op.operands[0]) is not op.result:
        return False
    return op.operands[0].use_count == op.result.use_count == 1

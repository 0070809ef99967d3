"""Scans: counted loops whose body is one segment, as those of recurrent layers are.

Their counters, the rows that they read and the lists that they fill take no op of their own, and
a tape runs many iterations in one native call. A scan runs only the iterations that it knows to be
in range. The loop itself runs the rest, and so raises any error where it would have.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from tfbridge.dialects import tf
from tfbridge.dialects.tf import traits
from tfbridge.dialects.tf.calling import Invalid
from tfbridge.dialects.tf.forwarding import is_outside
from tfbridge.dialects.tfbridge import MICROKERNEL_OPS
from tfbridge.executor.planner import Planner
from tfbridge.executor.segments import Segment
from tfbridge.executor.steps import Registers
from tfbridge.ir import Array, Block, Operation, Value, i32, i64
from tfbridge.kernels.numpy.state.lists import list_in, with_rows

# Fewer do not repay setting the scan up.
_LEAST_ITERATIONS = 3


class _Form(NamedTuple):
    """What the ops of a loop do, by the numbers of the values that it carries."""

    counters: list[int]
    bounds: list[tuple[int, Value]]
    """It goes on while each of these counters is below its bound."""
    reads: list[Operation]
    """Each gathers the row at a counter."""
    writes: dict[int, Operation]
    """Each sets an item of a list, at a counter or at a fixed place."""
    state: dict[int, Value]
    core: list[Operation]


def plan_scan(
    planner: Planner, loop: Operation
) -> Callable[[Registers, Sequence[Array]], Sequence[Array]] | None:
    """What takes the carried values on by some iterations. None if the loop is no scan."""
    if (segmenter := planner.segmenter()) is None or (form := _form_of(planner, loop)) is None:
        return None
    body = loop.regions[1].entry
    kernels = [op for op in form.core if op.name in MICROKERNEL_OPS]
    if not kernels or not all(map(segmenter.admits, form.core)):
        return None
    steps = planner.steps(form.core, [*form.writes.values(), body.terminator])
    return _Scan(form, body, Segment(steps, segmenter, kernels[0]), planner.slot)


def _form_of(planner: Planner, loop: Operation) -> _Form | None:
    test, body = (region.entry for region in loop.regions)
    following = body.terminator.operands

    def is_fixed(value: Value) -> bool:
        return planner.is_constant(value) or is_outside(loop, value)

    if len(test.terminator.operands) != 1:
        return None
    counters = [each for each in body.arguments if _is_counter(each, following[each.index])]
    numbers = [each.index for each in counters]
    bounds = _bounds(test, is_fixed)
    if not bounds or any(number not in numbers for number, _ in bounds):
        return None
    form = _Form(numbers, bounds, [], {}, {}, [])
    for op in body.without_terminator:
        if op.results and all(map(planner.is_constant, op.results)):
            continue
        if _is_read(op) and is_fixed(op.operands[0]) and op.operands[1] in counters:
            form.reads.append(op)
        elif _is_write(op, body) and (op.operands[1] in counters or is_fixed(op.operands[1])):
            form.writes[op.operands[0].index] = op
        elif not any(following[number].op is op for number in numbers):
            form.core.append(op)
    for each, after in zip(body.arguments, following, strict=True):
        if each not in counters and each.index not in form.writes and after is not each:
            form.state[each.index] = after
    made = [*form.state.values(), *(op.operands[2] for op in form.writes.values())]
    core = set(form.core)
    is_apart = not any(core.intersection(each.users) for each in counters)
    return form if made and is_apart and all(each.op in core for each in made) else None


def _is_counter(argument: Value, following: Value) -> bool:
    addition = following.defined_by(*traits.ADDITION)
    if not addition or following.use_count != 1 or addition.operands[0] is not argument:
        return False
    step = tf.constant_array(addition.operands[1])
    return argument.type.element in (i32, i64) and step is not None and step.tolist() == 1


def _bounds(test: Block, is_fixed: Callable[[Value], bool]) -> list[tuple[int, Value]] | None:
    """If the condition is that some carried values are each below a bound, and does no more."""
    bounds, pending = [], [test.terminator.operands[0]]
    while pending:
        if (op := pending.pop().defined_by("tf.Less", "tf.LogicalAnd")) is None:
            return None
        x, y = op.operands
        if op.name == "tf.LogicalAnd":
            pending += x, y
        elif x in test.arguments and is_fixed(y):
            bounds.append((x.index, y))
        else:
            return None
    return bounds if all(op.spec.pure for op in test.without_terminator) else None


def _is_read(op: Operation) -> bool:
    if op.name != "tf.GatherV2" or tf.attribute(op, "batch_dims"):
        return False
    axis = tf.constant_array(op.operands[2])
    return axis is not None and axis.tolist() == 0


def _is_write(op: Operation, body: Block) -> bool:
    if op.name != "tf.TensorListSetItem" or (before := op.operands[0]) not in body.arguments:
        return False
    is_carried = body.terminator.operands[before.index] is op.result
    return is_carried and before.use_count == op.result.use_count == 1


class _Scan:
    """Calls from several threads may overlap."""

    def __init__(
        self, form: _Form, body: Block, segment: Segment, slot: Callable[[Value], int]
    ) -> None:
        self._segment, self._counters = segment, form.counters
        self._arguments = list(map(slot, body.arguments))
        self._bounds = [(number, slot(bound)) for number, bound in form.bounds]
        self._reads = [[*map(slot, (*op.operands[:2], op.result))] for op in form.reads]
        output = segment.outputs.index
        self._state = [(number, output(slot(each))) for number, each in form.state.items()]
        uses = Counter(form.state.values())
        self._twins = [number for number, each in form.state.items() if uses[each] > 1]
        """They get memory of their own, or a tape could not tell them apart."""
        self._writes = [
            (op, number, slot(index), index.block is body and not index.op, output(slot(item)))
            for number, op in form.writes.items()
            for _, index, item in [op.operands]
        ]
        carried = {self._arguments[number]: slot(each) for number, each in form.state.items()}
        self._recurrence = segment.recurrence([row for *_, row in self._reads], carried)

    def __call__(self, registers: Registers, initial: Sequence[Array]) -> Sequence[Array]:
        values, segment = list(initial), self._segment
        for slot, value in zip(self._arguments, values, strict=True):
            registers[slot] = value
        if (count := self._safe_count(registers, values)) < _LEAST_ITERATIONS:
            return values
        sequences = [
            (row, _contiguous(registers[source][int(registers[index]) :][:count]))
            for source, index, row in self._reads
        ]
        places = [int(registers[index]) for _, _, index, _, _ in self._writes]
        # Before the first iteration, two states that become one value may yet differ.
        done, next_try = 0, 1
        while done < count:
            for row, sequence in sequences:
                registers[row] = sequence[done, ...]
            for slot, value in zip(self._arguments, values, strict=True):
                registers[slot] = value
            results = None
            if done >= next_try:
                results = segment.repeat(registers, self._recurrence, count - done)
                next_try = done if results else 2 * done
            if results is None:
                segment(registers)
                results = [registers[slot][None] for slot in segment.outputs]
            for number, output in self._state:
                values[number] = results[output][-1, ...]
            for number in self._twins:
                values[number] = values[number].copy()
            for (op, number, _, moves, output), first in zip(self._writes, places, strict=True):
                rows = results[output] if moves else results[output][-1:]
                try:
                    values[number] = with_rows(values[number], first + done * moves, rows)
                except Invalid as fault:
                    raise fault.at(op) from None
            done += len(results[0])
        for number in self._counters:
            values[number] = np.array(int(values[number]) + count).astype(values[number].dtype)
        return values

    def _safe_count(self, registers: Registers, values: Sequence[Array]) -> int:
        """How many iterations are sure to run, and to find their rows and their places in lists."""
        if any(values[number].ndim for number in self._counters):
            return 0
        counts = [_room(values[number], registers[bound]) for number, bound in self._bounds]
        for source, index, _ in self._reads:
            counts.append(_room(registers[index], [*registers[source].shape, 0][0]))
        for _, number, index, moves, _ in self._writes:
            room = _room(registers[index], len(list_in(values[number]).items))
            counts += [room] if moves or room <= 0 else []
        return min(counts)


def _room(index: Array, end: Array | int) -> int:
    return 0 if index.ndim or np.ndim(end) or index < 0 else int(end) - int(index)


def _contiguous(array: Array) -> Array:
    """Even an axis of one gets the usual stride, so that few layouts need a tape."""
    return array.ravel().reshape(array.shape)

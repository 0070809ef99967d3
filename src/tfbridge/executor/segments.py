"""Segments: runs of ops in which Python's part depends only on the layouts of their inputs.

Those are microkernel ops, views, and arithmetic on shapes. Once some layouts have come a few times,
the segment's launches are recorded on a tape, and later calls replay that with no Python between
them. The kernels and their schedules are the same, and so is every bit of the answer.
"""

from __future__ import annotations

import time
from collections.abc import Callable, Collection, Hashable, Mapping, Sequence
from functools import partial
from itertools import groupby
from operator import attrgetter, is_
from typing import Any, NamedTuple

from tfbridge.dialects.tf import traits
from tfbridge.dialects.tfbridge import MICROKERNEL_OPS
from tfbridge.executor.steps import Instrument, Planned, Registers, run_steps
from tfbridge.ir import Array, Operation, TensorType, Value, f32, i1, i32, i64
from tfbridge.microkernels.calls.recording import Recorder, Tape
from tfbridge.microkernels.calls.repeating import Recurrence, repeated

_VIEWS = traits.RESHAPE | traits.family("Identity Slice Split SplitV StridedSlice Transpose Unpack")
_SIGHTINGS, _RETRY_AFTER = 3, 64
# With so many iterations to go, a loop does not wait for sightings.
_WORTH_RECORDING = 8
_MOST_KEYS, _MOST_TAPES, _MOST_KEY_BYTES = 1024, 64, 1024
# A longer run gains little, and Ctrl-C would have to wait for its end.
_LONGEST_S = 0.1
_layout_of = attrgetter("shape", "strides", "dtype")


class Segmenter:
    """Finds the segments among the steps of one block, which it is given in order."""

    def __init__(
        self,
        slot: Callable[[Value], int],
        is_constant: Callable[[Value], bool],
        weights: Collection[Value],
        instrument: Instrument | None,
    ) -> None:
        self.slot, self.instrument = slot, instrument
        self.is_constant, self._weights = is_constant, weights
        self.of_shapes: set[Value] = set()
        """The values that follow from shapes alone."""

    def is_fixed(self, value: Value) -> bool:
        return value in self._weights or self.is_constant(value)

    def apply(self, steps: Sequence[Planned]) -> list[Planned]:
        """The same work, with one step for each segment."""
        result: list[Planned] = []
        for is_segment, run in groupby(steps, lambda each: self.admits(each.op)):
            group = list(run)
            result += _segmented(group, self) if is_segment else group
        return result

    def admits(self, op: Operation) -> bool:
        if not all(map(_is_numeric, (*op.operands, *op.results))):
            return False
        data = [x for x in op.operands if not self.is_constant(x) and x not in self.of_shapes]
        if op.spec.pure and not op.regions and (op.name in traits.SHAPE_QUERY or not data):
            self.of_shapes.update(op.results if op.name not in MICROKERNEL_OPS else ())
            return True
        return _moves_floats(op, data)


def _is_numeric(value: Value) -> bool:
    return isinstance(value.type, TensorType) and value.type.element in (f32, i1, i32, i64)


def _moves_floats(op: Operation, data: Sequence[Value]) -> bool:
    if op.name in MICROKERNEL_OPS:
        return all(each.type.element in (f32, i1) for each in data)
    return op.name in _VIEWS and [each.type.element for each in data] == [f32]


def _segmented(steps: Sequence[Planned], plan: Segmenter) -> list[Planned]:
    if sum(each.op.name in MICROKERNEL_OPS for each in steps) < 2:
        return list(steps)
    ops = {each.op for each in steps}
    results = [x for each in steps for x in each.op.results if not ops.issuperset(x.users)]
    return [Planned(_first_kernel(steps), Segment(steps, plan, results), ())]


def _first_kernel(steps: Sequence[Planned]) -> Operation:
    return next(each.op for each in steps if each.op.name in MICROKERNEL_OPS)


class _Tapes(NamedTuple):
    """For one set of weights, whose addresses they hold."""

    weights: Sequence[Any]
    by_key: dict[Hashable, Tape]
    sightings: dict[Hashable, int]


class Segment:
    """A step that stands for several. Calls from several threads may overlap."""

    def __init__(self, steps: Sequence[Planned], plan: Segmenter, results: Sequence[Value]) -> None:
        self._steps, self._plan, self._results = steps, plan, results
        self._play = plan.instrument(_first_kernel(steps), _play) if plan.instrument else _play
        ops = {each.op for each in steps}
        outside = {x: None for each in steps for x in each.op.operands if x.op not in ops}
        self._weights = [plan.slot(x) for x in outside if plan.is_fixed(x)]
        inputs = [x for x in outside if not plan.is_fixed(x)]
        self._inputs = list(map(plan.slot, inputs))
        self._sizes = [plan.slot(x) for x in inputs if x in plan.of_shapes]
        self.outputs = list(map(plan.slot, self._results))
        self._finished = [slot for each in steps for slot in each.finished if slot in self._inputs]
        self._tapes = _Tapes([None] * len(self._weights), {}, {})
        self._parts: list[Planned] | None = None
        """What runs instead, once an op has turned out to need NumPy."""

    def __call__(self, registers: Registers) -> None:
        if self._parts:
            return run_steps(self._parts, registers)
        tapes, inputs, key = self._look_up(registers)
        if key is None:
            return run_steps(self._steps, registers)
        if (tape := tapes.by_key.get(key)) and self._replay(tape, inputs, registers):
            return None
        if len(tapes.sightings) >= _MOST_KEYS:
            tapes.sightings.clear()
        count = tapes.sightings[key] = tapes.sightings.get(key, 0) + 1
        is_due = count % _RETRY_AFTER == _SIGHTINGS
        if not is_due or not (recorder := Recorder(inputs, tapes.weights)).is_possible:
            return run_steps(self._steps, registers)
        if tape := self._record(recorder, registers):
            if len(tapes.by_key) >= _MOST_TAPES:
                tapes = self._tapes = _Tapes(tapes.weights, {}, {})
            tapes.by_key[key] = tape
        return None

    def _look_up(self, registers: Registers) -> tuple[_Tapes, list[Array], Hashable]:
        """The tapes for the present weights, the inputs, and the key of those if it is small."""
        read, tapes = registers.__getitem__, self._tapes
        if not all(map(is_, map(read, self._weights), tapes.weights)):
            tapes = self._tapes = _Tapes([*map(read, self._weights)], {}, {})
        inputs = [*map(read, self._inputs)]
        key = tuple(map(_layout_of, inputs))
        for sizes in map(read, self._sizes):
            if sizes.nbytes > _MOST_KEY_BYTES:
                return tapes, inputs, None
            key += (sizes.tobytes(),)
        return tapes, inputs, key

    def recurrence(self, rows: Collection[int], carried: Mapping[int, int]) -> Recurrence:
        """From registers: those of rows, and for each of the state, that of its next value."""
        inputs = list(enumerate(self._inputs))
        return Recurrence(
            [number for number, slot in inputs if slot in rows],
            {n: self.outputs.index(carried[slot]) for n, slot in inputs if slot in carried},
        )

    def repeat(self, registers: Registers, recurrence: Recurrence, most: int) -> list[Array] | None:
        """Runs a loop's iterations, at most so many. Each output has a row for each of them.

        None if no tape can yet do that.
        """
        tapes, inputs, key = self._look_up(registers)
        if (tape := tapes.by_key.get(key)) is None:
            if most >= _WORTH_RECORDING:
                tapes.sightings[key] = max(tapes.sightings.get(key, 0), _SIGHTINGS - 1)
            return None
        count = int(min(most, _LONGEST_S / tape.seconds))
        call: Registers = [partial(repeated, tape, recurrence, count), inputs, None]
        self._play(call)
        histories: list[Array] | None = call[2]
        return histories

    def _replay(self, tape: Tape, inputs: Sequence[Array], registers: Registers) -> bool:
        call: Registers = [tape, inputs, None]
        self._play(call)
        if call[2] is None:
            return False
        for slot, result in zip(self.outputs, call[2], strict=True):
            registers[slot] = result
        for slot in self._finished:
            registers[slot] = None
        return True

    def _record(self, recorder: Recorder, registers: Registers) -> Tape | None:
        """It runs the steps too."""
        start, first_bad = time.perf_counter(), None
        with recorder.recording():
            for number, each in enumerate(self._steps):
                run_steps([each._replace(finished=())], registers)
                if not self._is_repeatable(each.op, recorder, registers) and first_bad is None:
                    first_bad = number
                for finished in each.finished:
                    registers[finished] = None
        if first_bad is not None:
            before, (alone, *after) = self._steps[:first_bad], self._steps[first_bad:]
            self._parts = [*_segmented(before, self._plan), alone, *_segmented(after, self._plan)]
        if first_bad is not None or (seconds := time.perf_counter() - start) > _LONGEST_S:
            return None
        return recorder.tape([registers[each] for each in self.outputs], seconds)

    def _is_repeatable(self, op: Operation, recorder: Recorder, registers: Registers) -> bool:
        for value in op.results:
            array = registers[self._plan.slot(value)]
            if value in self._plan.of_shapes:
                recorder.note_constant(array)
            elif not recorder.holds(array) or (
                value in self._results and not recorder.can_give(array)
            ):
                return False
        return recorder.is_whole


def _play(call: Registers) -> None:
    """A step whose registers are a tape, its inputs and its results, so that it can be timed."""
    call[2] = call[0](call[1])

"""Segments: runs of ops in which Python's part depends only on the layouts of their inputs.

Those are microkernel ops, views, and arithmetic on shapes. Once some layouts have come a few times,
the segment's launches are recorded on a tape, and later calls replay that with no Python between
them. The kernels and their schedules are the same, and so is every bit of the answer.
"""

from __future__ import annotations

import time
from collections.abc import Callable, Collection, Hashable, Sequence
from operator import attrgetter, is_
from typing import Any, NamedTuple

from tfbridge.dialects.tf import traits
from tfbridge.dialects.tfbridge import MICROKERNEL_OPS
from tfbridge.executor.steps import Instrument, Planned, Registers, run_steps
from tfbridge.ir import Array, Operation, TensorType, Value, f32, i1, i32, i64
from tfbridge.microkernels.calls.recording import Recorder, Tape

_VIEWS = traits.RESHAPE | traits.family("Identity Slice Split SplitV StridedSlice Transpose Unpack")
_SIGHTINGS, _RETRY_AFTER = 3, 64
_MOST_KEYS, _MOST_TAPES, _MOST_KEY_BYTES = 1024, 64, 1024
# A longer run gains little, and Ctrl-C would have to wait for its end.
_LONGEST_S = 0.1
_layout_of = attrgetter("shape", "strides", "dtype")


class _Plan(NamedTuple):
    """What the segments of one block share."""

    slot: Callable[[Value], int]
    is_fixed: Callable[[Value], bool]
    """Whether it is a constant or a weight."""
    of_shapes: Collection[Value]
    """The values that follow from shapes alone."""
    instrument: Instrument | None


def with_segments(
    steps: Sequence[Planned],
    slot: Callable[[Value], int],
    is_constant: Callable[[Value], bool],
    weights: Collection[Value],
    instrument: Instrument | None,
) -> list[Planned]:
    """The same work, with one step for each segment."""
    of_shapes: set[Value] = set()
    plan = _Plan(slot, lambda x: x in weights or is_constant(x), of_shapes, instrument)
    result: list[Planned] = []
    run: list[Planned] = []
    for each in steps:
        op, given = each.op, [x for x in each.op.operands if not is_constant(x)]
        data = [x for x in given if x not in of_shapes]
        is_numeric = all(_is_numeric(x) for x in (*op.operands, *op.results))
        if (
            is_numeric
            and op.spec.pure
            and not op.regions
            and (op.name in traits.SHAPE_QUERY or not data)
        ):
            of_shapes.update(op.results if op.name not in MICROKERNEL_OPS else ())
        elif not is_numeric or not _moves_floats(op, data):
            result += *_segmented(run, plan), each
            run = []
            continue
        run.append(each)
    return result + _segmented(run, plan)


def _is_numeric(value: Value) -> bool:
    return isinstance(value.type, TensorType) and value.type.element in (f32, i1, i32, i64)


def _moves_floats(op: Operation, data: Sequence[Value]) -> bool:
    if op.name in MICROKERNEL_OPS:
        return all(each.type.element in (f32, i1) for each in data)
    return op.name in _VIEWS and [each.type.element for each in data] == [f32]


def _segmented(steps: Sequence[Planned], plan: _Plan) -> list[Planned]:
    kernels = [each.op for each in steps if each.op.name in MICROKERNEL_OPS]
    if len(kernels) < 2:
        return list(steps)
    return [Planned(kernels[0], _Segment(steps, plan, kernels[0]), ())]


class _Tapes(NamedTuple):
    """For one set of weights, whose addresses they hold."""

    weights: Sequence[Any]
    by_key: dict[Hashable, Tape]
    sightings: dict[Hashable, int]


class _Segment:
    """A step that stands for several. Calls from several threads may overlap."""

    def __init__(self, steps: Sequence[Planned], plan: _Plan, first_kernel: Operation) -> None:
        self._steps, self._plan = steps, plan
        self._play = plan.instrument(first_kernel, _play) if plan.instrument else _play
        ops = {each.op for each in steps}
        outside = {x: None for each in steps for x in each.op.operands if x.op not in ops}
        self._weights = [plan.slot(x) for x in outside if plan.is_fixed(x)]
        inputs = [x for x in outside if not plan.is_fixed(x)]
        self._inputs = list(map(plan.slot, inputs))
        self._sizes = [plan.slot(x) for x in inputs if x in plan.of_shapes]
        self._results = [
            x for each in steps for x in each.op.results if not ops.issuperset(x.users)
        ]
        self._outputs = list(map(plan.slot, self._results))
        self._finished = [slot for each in steps for slot in each.finished if slot in self._inputs]
        self._tapes = _Tapes([None] * len(self._weights), {}, {})
        self._parts: list[Planned] | None = None
        """What runs instead, once an op has turned out to need NumPy."""

    def __call__(self, registers: Registers) -> None:
        if self._parts:
            return run_steps(self._parts, registers)
        read, tapes = registers.__getitem__, self._tapes
        if not all(map(is_, map(read, self._weights), tapes.weights)):
            tapes = self._tapes = _Tapes([*map(read, self._weights)], {}, {})
        inputs = [*map(read, self._inputs)]
        key = tuple(map(_layout_of, inputs))
        for sizes in map(read, self._sizes):
            if sizes.nbytes > _MOST_KEY_BYTES:
                return run_steps(self._steps, registers)
            key += (sizes.tobytes(),)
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

    def _replay(self, tape: Tape, inputs: Sequence[Array], registers: Registers) -> bool:
        call: Registers = [tape, inputs, None]
        self._play(call)
        if call[2] is None:
            return False
        for slot, result in zip(self._outputs, call[2], strict=True):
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
        if first_bad is not None or time.perf_counter() - start > _LONGEST_S:
            return None
        return recorder.tape([registers[each] for each in self._outputs])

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

"""Running scans, so that a tape does many iterations of their core in one native call.

Counters, rows and items of lists take no op of their own. A scan runs only the iterations that it
knows to have those in range. The loop itself runs the rest, and so raises such an error itself.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterable, Sequence

import numpy as np

from tfbridge.dialects.tf.calling import Invalid
from tfbridge.dialects.tfbridge import MICROKERNEL_OPS
from tfbridge.executor.planner import Planner, coroutine_planner
from tfbridge.executor.scan_forms import ScanForm, scan_form
from tfbridge.executor.segments import Segment, Segmenter
from tfbridge.executor.steps import Registers, run_steps
from tfbridge.ir import Array, Block, Operation, Value
from tfbridge.kernels.numpy.state.lists import list_in, stacked, with_rows

Columns = dict[int, Array]
"""For some registers, a contiguous array with a row for each iteration."""

# Fewer do not repay setting the scan up.
_LEAST_ITERATIONS = 3
# Of what is worked out ahead.
_MOST_ITERATIONS, _MOST_BYTES = 1024, 1 << 22


def plan_scan(
    planner: Planner, loop: Operation
) -> Callable[[Registers, Sequence[Array]], Sequence[Array]] | None:
    """What takes the carried values on by some iterations. None if the loop is no scan."""
    body, segmenter = loop.regions[1].entry, planner.segmenter()
    if segmenter is None or any(coroutine_planner.get(op.name) for op in body):
        return None
    if (form := scan_form(loop, segmenter)) and any(op.name in MICROKERNEL_OPS for op in form.core):
        return _Scan(form, body, planner, segmenter)
    return None


class _Scan:
    """Calls from several threads may overlap."""

    def __init__(self, form: ScanForm, body: Block, planner: Planner, segmenter: Segmenter) -> None:
        slot, writes = planner.slot, list(form.writes.values())

        def taken(ops: Sequence[Operation], *more: Value) -> list[Value]:
            operands = dict.fromkeys([*(each for op in ops for each in op.operands), *more])
            return [each for each in operands if each.op not in ops]

        def in_columns(values: Iterable[Value]) -> list[int]:
            given = (
                x for x in values if x in form.counters or x in form.rows or x.op in form.before
            )
            return list(map(slot, given))

        for_core, for_after = taken(form.core), taken(form.after, *form.trailing.values())
        made = [*form.state.values(), *(op.operands[2] for op in writes), *for_after]
        outputs = [each for each in dict.fromkeys(made) if each.op in form.core]
        ahead = [each for each in dict.fromkeys([*for_core, *for_after]) if each.op in form.before]
        self._arguments, self._ahead = list(map(slot, body.arguments)), list(map(slot, ahead))
        self._counters = [each.index for each in form.counters]
        self._bounds = [(number, slot(bound)) for number, bound in form.bounds]
        self._rows = [
            (slot(x), slot(r.source), r.axis, r.counter.index) for x, r in form.rows.items()
        ]
        self._before = planner.steps(form.before, ahead)
        self._after = planner.steps(form.after, form.trailing.values())
        self._segment = Segment(planner.steps(form.core, outputs), segmenter, outputs)
        self._for_before, self._for_core = in_columns(taken(form.before)), in_columns(for_core)
        self._for_after = in_columns(each for each in for_after if each not in outputs)
        self._results_for_after = [(slot(x), n) for n, x in enumerate(outputs) if x in for_after]
        self._trailing = [(number, slot(each)) for number, each in form.trailing.items()]
        self._state = [(number, outputs.index(each)) for number, each in form.state.items()]
        uses = Counter(form.state.values())
        self._twins = [number for number, each in form.state.items() if uses[each] > 1]
        """They get memory of their own, or a tape could not tell them apart."""
        self._writes = [
            (op, number, slot(index), index in form.counters, outputs.index(item))
            for number, op in form.writes.items()
            for _, index, item in [op.operands]
        ]
        carried = {self._arguments[number]: slot(each) for number, each in form.state.items()}
        self._recurrence = self._segment.recurrence(self._for_core, carried)

    def __call__(self, registers: Registers, initial: Sequence[Array]) -> Sequence[Array]:
        values = list(initial)
        self._enter(registers, values)
        left = self._safe_count(registers, values)
        while left >= _LEAST_ITERATIONS:
            columns, count = self._run_ahead(registers, values, min(left, _MOST_ITERATIONS))
            if count < _LEAST_ITERATIONS:
                break
            self._run_core(registers, values, columns, count)
            for number in self._counters:
                values[number] = _counted(values[number], count, count + 1)[0, ...]
            left -= count
        return values

    def _enter(self, registers: Registers, values: Sequence[Array]) -> None:
        for slot, value in zip(self._arguments, values, strict=True):
            registers[slot] = value

    def _safe_count(self, registers: Registers, values: Sequence[Array]) -> int:
        """How many iterations are sure to run, and to find their rows and their places in lists."""
        if any(values[number].ndim for number in self._counters):
            return 0
        counts = [_room(values[number], registers[bound]) for number, bound in self._bounds]
        for _, source, axis, number in self._rows:
            counts.append(_room(values[number], sum(registers[source].shape[axis : axis + 1])))
        for _, number, index, moves, _ in self._writes:
            room = _room(registers[index], len(list_in(values[number]).items))
            counts += [room] if moves or room <= 0 else []
        return min(counts)

    def _run_ahead(
        self, registers: Registers, values: Sequence[Array], count: int
    ) -> tuple[Columns, int]:
        """For at most so many iterations: as long as the shapes stay, and the memory is small."""
        columns = {self._arguments[n]: _counted(values[n], 0, count) for n in self._counters}
        for slot, source, axis, number in self._rows:
            rows = np.moveaxis(registers[source], axis, 0) if axis else registers[source]
            rows = rows[int(values[number]) :][:count]
            # A copy has few layouts, and a tape can tell it from its source.
            columns[slot] = rows.flatten().reshape(rows.shape)
        if not self._before:
            return columns, count
        found: list[list[Array]] = []
        for iteration in range(count):
            for slot in self._for_before:
                registers[slot] = columns[slot][iteration, ...]
            run_steps(self._before, registers)
            results = [registers[slot] for slot in self._ahead]
            if not found:
                shapes, size = [x.shape for x in results], sum(x.nbytes for x in results)
            elif [x.shape for x in results] != shapes:
                break
            found.append(results)
            if size * len(found) > _MOST_BYTES:
                break
        for slot, column in zip(self._ahead, zip(*found, strict=True), strict=True):
            columns[slot] = stacked(column, None, column[0].dtype)
        return columns, len(found)

    def _run_core(
        self, registers: Registers, values: list[Array], columns: Columns, count: int
    ) -> None:
        # Before the first iteration, two states that become one value may yet differ.
        segment, done, next_try = self._segment, 0, 1
        while done < count:
            self._enter(registers, values)
            for slot in self._for_core:
                registers[slot] = columns[slot][done, ...]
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
            for op, number, index, moves, output in self._writes:
                rows = results[output] if moves else results[output][-1:]
                try:
                    first = int(registers[index]) + done * moves
                    values[number] = with_rows(values[number], first, rows)
                except Invalid as fault:
                    raise fault.at(op) from None
            if self._after or self._trailing:
                given = {slot: columns[slot][done:] for slot in self._for_after}
                given |= {slot: results[output] for slot, output in self._results_for_after}
                self._run_after(registers, values, given, len(results[0]))
            done += len(results[0])

    def _run_after(
        self, registers: Registers, values: list[Array], columns: Columns, count: int
    ) -> None:
        for iteration in range(count):
            for slot, column in columns.items():
                registers[slot] = column[iteration, ...]
            for number, _ in self._trailing:
                registers[self._arguments[number]] = values[number]
            run_steps(self._after, registers)
            for number, slot in self._trailing:
                values[number] = registers[slot]


def _counted(counter: Array, start: int, stop: int) -> Array:
    """Its values after so many iterations. They wrap, as the sums would."""
    return (np.arange(start, stop) + counter).astype(counter.dtype)


def _room(index: Array, end: Array | int) -> int:
    return 0 if index.ndim or np.ndim(end) or index < 0 else int(end) - int(index)

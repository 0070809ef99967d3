"""Running `tfbridge.fusion`.

Its ops run as one program when all its results have one shape, but for reduced rows. That is what
the pass expects, but open shapes may broadcast otherwise, or not at all. The ops then run one by
one, so that a result has its own shape, and an error names its own op.
"""

import math
from collections.abc import Callable, Sequence
from functools import cache, lru_cache
from typing import NamedTuple

import numpy as np

from tfbridge.dialects.tf.calling import Invalid
from tfbridge.dialects.tf.ops.selection import selected_shape
from tfbridge.ir import Array, Operation, TensorType, Value, f32, i1
from tfbridge.microkernels.assembler import Program, assemble
from tfbridge.microkernels.bytecode import MOST_LANES, STACK_BYTES, FusionSchedule
from tfbridge.microkernels.calls.buffers import FLOAT, empty
from tfbridge.microkernels.calls.machine import PLANS, Launch, Machine, launch_of
from tfbridge.microkernels.calls.shapes import (
    Shape,
    broadcast_shape,
    broadcast_strides,
    dense_strides,
)
from tfbridge.microkernels.formulas import column_ranges, data_operands, scalar_of
from tfbridge.microkernels.interface import FLOAT_BYTES
from tfbridge.microkernels.scheduling import ceil, shared

# The registers of a usual program then fit the first level of the cache together.
_BLOCK_ELEMENTS = 1024
_OF_EMPTY_ROWS = {"tf.Max": -np.inf, "tf.Mean": np.nan, "tf.Sum": 0.0}

# Rows that are shorter cost more to start than to compute.
_LEAST_COLUMNS, _MOST_EXPANDED = 64, 1 / 16

Layouts = tuple[tuple[Shape, Shape, np.dtype[np.generic]], ...]
"""The shape, strides and dtype of each input."""


class _Plan(NamedTuple):
    """How a fusion runs on operands of given shapes."""

    shapes: list[Shape]
    launch: Launch | None
    """None if there are no elements."""
    register_floats: int = 0
    """For all threads, where the stack is too small."""
    expansions: Sequence[tuple[int, Shape]] = ()
    """The inputs that are first repeated to these shapes."""


class Kernel:
    """A program on a machine."""

    def __init__(self, program: Program, machine: Machine) -> None:
        self.program, self.machine = program, machine
        self.code = np.frombuffer(program.code, np.uint8)

    def run(
        self, inputs: Sequence[Array], of_empty_rows: float | None = None
    ) -> list[Array] | None:
        """None if these inputs need the ops run one by one."""
        plan = _plan(self, tuple([(x.shape, x.strides, x.dtype) for x in inputs]))
        if plan is None:
            return None
        shapes, launch, register_floats, expansions = plan
        if launch is None:
            if of_empty_rows is None:
                return None
            return [np.full(shape, of_empty_rows, FLOAT) for shape in shapes]
        if expansions:
            inputs = list(inputs)
            for number, shape in expansions:
                inputs[number] = copied(np.broadcast_to(inputs[number], shape), self.machine)
        results = list(map(empty, shapes))
        registers = empty((register_floats,)) if register_floats else self.code
        launch(self.code, registers, *inputs, *results)
        return results


_kernel = lru_cache(PLANS)(Kernel)


def kernel_of(op: Operation, machine: Machine) -> Kernel:
    """For the ops in its region."""
    body = op.body
    program = assemble(body.without_terminator, body.arguments, body.terminator.operands)
    return _kernel(program, machine)


@cache
def _copier(machine: Machine) -> Kernel:
    value = Value(TensorType((None,), f32))
    return Kernel(assemble([], [value], [value]), machine)


def copied(array: Array, machine: Machine) -> Array:
    """A dense copy, in float32."""
    results = _copier(machine).run([array])
    return results[0] if results else np.array(array, FLOAT, order="C")


def dense(array: Array, machine: Machine) -> Array:
    return array if array.flags.c_contiguous and array.dtype == FLOAT else copied(array, machine)


def select_runner(op: Operation, machine: Machine) -> Callable[..., Array]:
    values = [Value(TensorType((None,), element)) for element in (i1, f32, f32)]
    broadcasting = Operation("tf.SelectV2", values, [values[1].type])
    kernel = _kernel(assemble([broadcasting], values, broadcasting.results), machine)

    def run(then: Array, otherwise: Array, condition: Array) -> Array:
        selected_shape(condition.shape, then.shape, otherwise.shape)
        inputs = condition[..., *[None] * (then.ndim - condition.ndim)], then, otherwise
        return (kernel.run(inputs) or [np.where(*inputs)])[0]

    return run


def fusion_runner(op: Operation, machine: Machine) -> Callable[..., Array | list[Array]]:
    body, is_single = op.body, len(op.results) == 1
    ops, outputs = body.without_terminator, body.terminator.operands
    fused = kernel_of(op, machine).run

    @cache
    def alone(op: Operation) -> tuple[Kernel, list[Value]]:
        inputs = list({x: None for x in data_operands(op) if scalar_of(x) is None})
        return _kernel(assemble([op], inputs, op.results), machine), inputs

    def one_by_one(inputs: Sequence[Array]) -> list[Array]:
        values: dict[Value, Array] = dict(zip(body.arguments, inputs, strict=True))
        for each in (each for each in ops if not each.spec.constant):
            try:
                if cut := column_ranges(each):
                    results = [values[cut[0]][..., part.start : part.stop] for part in cut[1]]
                else:
                    kernel, operands = alone(each)
                    results = _run_alone(kernel, [values[x] for x in operands], each.name)
            except Invalid as fault:
                raise fault.at(each) from None
            values.update(zip(each.results, results, strict=True))
        return [values[each] for each in outputs]

    def run(*inputs: Array) -> Array | list[Array]:
        results = fused(inputs) or one_by_one(inputs)
        return results[0] if is_single else results

    return run


def _run_alone(kernel: Kernel, operands: Sequence[Array], name: str) -> list[Array]:
    broadcast_shape([each.shape for each in operands])
    if (results := kernel.run(operands, _OF_EMPTY_ROWS.get(name, 0.0))) is None:
        raise Invalid("gets operands that are not of their declared types")
    return results


@lru_cache(PLANS)
def _plan(kernel: Kernel, layouts: Layouts) -> _Plan | None:
    program = kernel.program
    if (found := broadcast(program, layouts)) is None:
        return None
    whole, strides = found
    results = [whole if each.is_wide else (*whole[:-1], 1) for each in program.outputs]
    if 0 in whole:
        return _Plan(results, None)
    keeps_rows = bool(program.reduced) or any(view.columns for view in program.views)
    axes, expansions = _merged(whole, strides, keeps_rows), []
    if not keeps_rows and axes[0][0] < _LEAST_COLUMNS and len(layouts) > 1:
        expansions = _expansions(whole, layouts, strides)
        for number, shape in expansions:
            strides[number] = broadcast_strides(shape, dense_strides(shape), len(whole))
        axes = _merged(whole, strides, keeps_rows)
    schedule, seat_floats = fusion_schedule(program, axes)
    launch = launch_of("fusion", schedule, kernel.machine)
    return _Plan(results, launch, launch.seats * seat_floats, expansions)


def broadcast(program: Program, layouts: Layouts) -> tuple[Shape, list[list[int]]] | None:
    """The shape that the program goes over, and each input's strides in it, if there is one."""
    for (_, _, dtype), is_boolean in zip(layouts, program.is_boolean, strict=True):
        if dtype != (np.bool_ if is_boolean else FLOAT):
            return None
    shapes = []
    for number, columns, whole_width in program.views:
        shape = layouts[number][0]
        if columns and shape[-1:] != (whole_width,):
            return None
        shapes.append((*shape[:-1], len(columns)) if columns else shape)
    try:
        whole = broadcast_shape(shapes)
    except Invalid:
        return None
    if not _is_regular(program, shapes, whole):
        return None
    strides = [[0] * len(whole)] * len(layouts)
    for view, shape in zip(program.views, shapes, strict=True):
        strides[view.input] = broadcast_strides(shape, layouts[view.input][1], len(whole))
    return whole, strides


def _expansions(
    whole: Shape, layouts: Layouts, strides: list[list[int]]
) -> list[tuple[int, Shape]]:
    """Small inputs, repeated along the last few axes so that those merge into long rows."""
    starts = [n for n in range(len(whole)) if math.prod(whole[n:]) >= _LEAST_COLUMNS]
    start, found = max(starts, default=0), []
    wanted = broadcast_strides(whole, dense_strides(whole), len(whole))[start:]
    for number, (shape, _, dtype) in enumerate(layouts):
        if strides[number][start:] == wanted or not any(strides[number][start:]):
            continue
        expanded = (*((1,) * len(whole) + shape)[-len(whole) :][:start], *whole[start:])
        if dtype != FLOAT or math.prod(expanded) > math.prod(whole) * _MOST_EXPANDED:
            return []
        found.append((number, expanded))
    return found


def _is_regular(program: Program, shapes: Sequence[Shape], whole: Shape) -> bool:
    """Whether no result, and no row that is reduced, is smaller than `whole` has it."""
    full = {number for number, shape in enumerate(shapes) if shape == whole}
    for is_wide, views, wide_views in program.outputs:
        if full & wide_views:
            continue
        if broadcast_shape([shapes[n] for n in views])[:-1] != whole[:-1]:
            return False
        if is_wide and all(shapes[n][-1:] != whole[-1:] for n in wide_views):
            return False
    return all(
        whole and any(shapes[n][-1:] == whole[-1:] for n in each) for each in program.reduced
    )


def _merged(whole: Shape, strides: list[list[int]], keeps_rows: bool) -> list[tuple[int, ...]]:
    """The fewest dimensions, the innermost first. Each is a size, and every input's stride."""
    axes = list(zip(whole, *strides, strict=True))[::-1]
    merged = axes[:1] if keeps_rows else []
    for axis in axes[len(merged) :]:
        if axis[0] == 1:
            continue
        if len(merged) > keeps_rows:
            size, *inner = merged[-1]
            if [stride * size for stride in inner] == list(axis[1:]):
                merged[-1] = (size * axis[0], *inner)
                continue
        merged.append(axis)
    return merged + [(1, *[0] * len(strides))] * (2 - len(merged))


def fusion_schedule(
    program: Program, axes: Sequence[Sequence[int]], band_rows: int = 0
) -> tuple[list[int], int]:
    """For axes as `_merged` gives them. Blocks divide any band.

    It also gives the floats that a thread needs for registers, if the stack is too small.
    """
    (columns, rows, *outer), *by_input = zip(*axes, strict=True)
    block_columns = columns if program.reduced or band_rows else min(columns, _BLOCK_ELEMENTS)
    block_rows = min(rows, max(_BLOCK_ELEMENTS // block_columns, 1))
    while band_rows % block_rows:
        block_rows -= 1
    row_blocks, column_blocks = ceil(rows, block_rows), ceil(columns, block_columns)
    elements = block_rows * block_columns
    work = shared(math.prod(outer) * row_blocks * column_blocks, elements * program.cost)
    register_bytes = (ceil(elements, MOST_LANES) + 1) * MOST_LANES * FLOAT_BYTES
    seat_bytes = register_bytes * program.registers
    sizes = rows, columns, block_rows, block_columns, row_blocks, column_blocks
    fields = FusionSchedule._make([*work, *sizes, register_bytes, seat_bytes, len(outer)])
    seat_floats = seat_bytes // FLOAT_BYTES if seat_bytes > STACK_BYTES else 0
    return [*fields, *outer, *(stride for each in by_input for stride in each)], seat_floats

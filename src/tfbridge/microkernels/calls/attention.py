"""Running `tfbridge.attention`.

Where its operands broadcast so that the scores would not keep their shape, or are empty, the two
products and the fusion run one after another.
"""

import math
from collections.abc import Callable
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from tfbridge.dialects.tf.calling import Invalid
from tfbridge.ir import Array, Operation
from tfbridge.microkernels.bytecode import FIRST_INPUT
from tfbridge.microkernels.calls import fusions, products
from tfbridge.microkernels.calls.buffers import FLOAT, empty
from tfbridge.microkernels.calls.machine import PLANS, Launch, Machine, entry_points, launch_of
from tfbridge.microkernels.calls.shapes import Shape, broadcast_strides, dense_strides
from tfbridge.microkernels.interface import CACHE_LINE, FLOAT_BYTES, TILES, AttentionSchedule
from tfbridge.microkernels.scheduling import ceil, even_parts, shared

# A band of scores stays in the second level of the cache, and yet repays copying keys and values.
_BAND_BYTES = 192 << 10
_LEAST_BAND_TILES, _UNITS_A_THREAD = 8, 4


class _Plan(NamedTuple):
    """How attention runs on operands of given layouts."""

    launch: Launch
    schedules: list[Array]
    """Of the two products and the fusion."""
    stored_shape: Shape
    order: Shape
    """The result is an array of `stored_shape`, transposed so."""
    work_floats: int
    register_floats: int


def attention_runner(op: Operation, machine: Machine) -> Callable[..., Array]:
    flags = tuple(op.attributes[f"transpose_{each}"] for each in ("queries", "keys", "values"))
    kernel, weigh = fusions.kernel_of(op, machine), fusions.fusion_runner(op, machine)

    def run(queries: Array, keys: Array, values: Array, *others: Array) -> Array:
        layouts = tuple([(x.shape, x.strides, x.dtype) for x in (queries, keys, values, *others)])
        if (plan := _plan(kernel, flags, layouts)) is None:
            weights = weigh(products.multiply(machine, flags[:2], queries, keys), *others)
            assert not isinstance(weights, list)
            return products.multiply(machine, (False, flags[2]), weights, values)
        scoring, mixing, fusion = plan.schedules
        result, work = empty(plan.stored_shape), empty((plan.work_floats,))
        registers = empty((plan.register_floats,)) if plan.register_floats else work
        fused = fusion, kernel.code, registers, work, *others, work
        plan.launch(scoring, mixing, queries, keys, values, result, work, *fused)
        return result.transpose(plan.order)

    return run


@lru_cache(PLANS)
def _plan(
    kernel: fusions.Kernel, flags: tuple[bool, ...], layouts: fusions.Layouts
) -> _Plan | None:
    machine, program = kernel.machine, kernel.program
    if any(dtype != FLOAT or 0 in shape for shape, _, dtype in layouts[:3]):
        return None
    queries, keys, values = ((shape, strides) for shape, strides, _ in layouts[:3])
    try:
        queries, keys, scores = products.matrices((flags[0], flags[1]), queries, keys)
        _, values, (shape, _) = products.matrices((False, flags[2]), scores, values)
    except Invalid:
        return None
    found = fusions.broadcast(program, ((*scores, FLOAT), *layouts[3:]))
    if not found or found[0] != scores[0] or shape[:-1] != scores[0][:-1]:
        return None
    if not program.outputs[0].is_wide or any(view.columns for view in program.views):
        return None
    *batch, rows, columns = scores[0]
    band_rows = _band_rows(machine, math.prod(batch), rows, columns)
    # In the order of the queries, so that joining the heads again takes no copy.
    by_stride = broadcast_strides(*queries, len(shape))
    stored = [*sorted(range(len(shape) - 1), key=lambda n: -by_stride[n]), len(shape) - 1]
    stored_shape, order = (
        tuple(shape[n] for n in stored),
        tuple(map(stored.index, range(len(shape)))),
    )
    result = shape, tuple(dense_strides(stored_shape)[n] for n in order)
    axes = list(zip(scores[0], *found[1], strict=True))[::-1]
    fusion, seat_floats = fusions.fusion_schedule(program, axes, band_rows)
    schedules = [
        products.product_schedule(machine, queries, keys, scores, band_rows),
        products.product_schedule(machine, scores, values, result, band_rows),
        fusion,
    ]
    cost = band_rows * columns * (queries[0][-1] + shape[-1] + program.cost)
    seat_bytes = ceil(band_rows * columns * FLOAT_BYTES, CACHE_LINE) * CACHE_LINE
    kernels = (int(entry_points(each, machine)[2][0]) for each in ("product", "fusion"))
    work = shared(math.prod(batch) * ceil(rows, band_rows), cost)
    schedule = AttentionSchedule._make(
        [*work, *kernels, FIRST_INPUT + len(layouts) - 1, seat_bytes]
    )
    launch = launch_of("attention", schedule, machine)
    floats = launch.seats * seat_bytes // FLOAT_BYTES, launch.seats * seat_floats
    return _Plan(launch, [np.array(x, np.int64) for x in schedules], stored_shape, order, *floats)


def _band_rows(machine: Machine, matrices: int, rows: int, columns: int) -> int:
    height = TILES[machine.vector_bits].rows
    fair_share = ceil(matrices * rows, height * machine.threads * _UNITS_A_THREAD)
    most = max(min(_BAND_BYTES // (height * columns * FLOAT_BYTES), fair_share), _LEAST_BAND_TILES)
    return min(even_parts(ceil(rows, height), most)[1] * height, rows)

"""Running `tfbridge.pool`."""

import math
from collections.abc import Callable
from functools import lru_cache

import numpy as np

from tfbridge.dialects.tf.calling import Invalid
from tfbridge.ir import Array, Operation
from tfbridge.microkernels.calls.buffers import FLOAT, empty
from tfbridge.microkernels.calls.fusions import copied, dense
from tfbridge.microkernels.calls.machine import PLANS, Launch, Machine, launch_of
from tfbridge.microkernels.calls.rooms import Allocator
from tfbridge.microkernels.calls.shapes import Shape, broadcast_shape, pixel_step
from tfbridge.microkernels.interface import (
    FLOAT_BYTES,
    POINT,
    TILES,
    Axis,
    Pooling,
    PoolingSchedule,
)
from tfbridge.microkernels.scheduling import ceil, shared
from tfbridge.microkernels.windows import Geometry, Window

# In multiply-adds, for each float: memory sets the pace.
_READING_COST = 4
_LEAST_WIDE_BLOCKS = 2
# A mean over more floats than this goes in two steps, the first of which threads can share.
_MOST_IN_ONE_STEP = 1 << 17


def pool_runner(op: Operation, machine: Machine) -> Callable[..., Array]:
    pooling = Pooling[op.attributes["pooling"].upper()]
    if window := Window.of(op):
        return _over_windows(machine, window, pooling)
    axes = range(*map(int, op.attributes["axes"]))
    return _over_axes(machine, axes, pooling, op.result.type.rank == op.operands[0].type.rank)


def _over_windows(machine: Machine, window: Window, pooling: Pooling) -> Callable[..., Array]:
    counts_padding = any(window.zeros)

    def run(image: Array, out: Allocator = empty) -> Array:
        geometry, shape = _geometry(window, image.shape)
        if 0 in shape or not image.size:
            return np.zeros(shape, FLOAT)
        if image.dtype != FLOAT or not pixel_step(image.shape, image.strides):
            image = copied(image, machine)
        result = out(shape)
        steps = pixel_step(image.shape, image.strides), result.strides[-2]
        _launch(machine, geometry, shape[-1], *steps, pooling, counts_padding, False)(
            image, image, result
        )
        return result

    return run


@lru_cache(PLANS)
def _geometry(window: Window, image: Shape) -> tuple[Geometry, Shape]:
    geometry = Geometry.of(window, image)
    return geometry, geometry.result_shape(image, image[-1])


def _over_axes(
    machine: Machine, axes: range, pooling: Pooling, keeps_dims: bool
) -> Callable[..., Array]:
    def run(image: Array, centre: Array | None = None) -> Array:
        if centre is not None and not _is_constant_along(axes, image.shape, centre.shape):
            image, centre = image - centre, None
        before, after = image.shape[: axes.start], image.shape[axes.stop :]
        if not after:
            raise Invalid(f"needs an input of more than {axes.stop} dimensions, not {image.ndim}")
        shape = (*before, *[1] * (len(axes) * keeps_dims), *after)
        if not image.size:
            return np.full(shape, np.nan, FLOAT)
        sizes = image.shape[axes.start : axes.stop]
        parts = sizes[0] if len(sizes) > 1 and image.size > _MOST_IN_ONE_STEP else 1
        if centre is not None:
            each_part = (*before, parts, *[1] * (len(axes) - 1), *after)
            centre = dense(np.broadcast_to(centre, each_part), machine)
        batch, channels = math.prod(before), math.prod(after)
        means = _mean(dense(image, machine), batch * parts, sizes[parts > 1 :], pooling, centre)
        if parts > 1:
            means = _mean(means.reshape(batch, parts, channels), batch, (parts,), Pooling.MEAN)
        return means.reshape(shape)

    def _mean(
        image: Array, batch: int, sizes: Shape, pooling: Pooling, centre: Array | None = None
    ) -> Array:
        channels = image.size // (batch * math.prod(sizes))
        height, width = (Axis(n, 1, n, 1, 1, 0) for n in (math.prod(sizes[:-1]), sizes[-1]))
        geometry, step = Geometry(batch, POINT, height, width), channels * FLOAT_BYTES
        result, has_centre = empty((batch, channels)), centre is not None
        launch = _launch(machine, geometry, channels, step, step, pooling, False, has_centre)
        launch(image, image if centre is None else centre, result)
        return result

    return run


@lru_cache(PLANS)
def _is_constant_along(axes: range, image: Shape, centre: Shape) -> bool:
    is_inside = broadcast_shape([image, centre]) == image and len(centre) == len(image)
    return is_inside and set(centre[axes.start : axes.stop]) == {1}


@lru_cache(PLANS)
def _launch(machine: Machine, geometry: Geometry, channels: int, *fields: int) -> Launch:
    """The fields are the schedule's last."""
    batch, planes, height, width = geometry
    kernel, lanes = "pool", TILES[machine.vector_bits].columns
    if channels >= _LEAST_WIDE_BLOCKS * 2 * lanes:
        kernel, lanes = "wide_pool", 2 * lanes
    blocks, line_cost = ceil(channels, lanes), width.output * (geometry.taps + 2) * lanes
    work = shared(batch * planes.output * height.output * blocks, line_cost * _READING_COST)
    schedule = PoolingSchedule._make([*work, channels, blocks, *fields])
    return launch_of(kernel, [*schedule, *planes, *height, *width], machine)

"""Running `tfbridge.pool`."""

import math
from collections.abc import Callable
from functools import lru_cache

import numpy as np

from tfbridge.dialects.tf.calling import Invalid
from tfbridge.ir import Array, Operation
from tfbridge.microkernels.calls.buffers import FLOAT, empty
from tfbridge.microkernels.calls.machine import PLANS, Launch, Machine, launch_of
from tfbridge.microkernels.calls.shapes import Shape
from tfbridge.microkernels.interface import TILES, Axis, PoolingSchedule
from tfbridge.microkernels.scheduling import ceil, shared
from tfbridge.microkernels.windows import Geometry, Window

# In multiply-adds, for each float: memory sets the pace.
_READING_COST = 4


def pool_runner(op: Operation, machine: Machine) -> Callable[[Array], Array]:
    over: Window | range = Window.of(op) or range(*map(int, op.attributes["axes"]))
    is_maximum = op.attributes["is_maximum"]
    keeps_dims = op.result.type.rank == op.operands[0].type.rank

    def run(image: Array) -> Array:
        shape, launch = _plan(machine, over, is_maximum, keeps_dims, image.shape)
        result = empty(shape)
        if launch:
            function, target, schedule = launch
            function((target, schedule, np.ascontiguousarray(image, FLOAT), result))
        else:
            result.fill(np.nan)  # The mean of nothing, unless the result is empty too.
        return result

    return run


@lru_cache(PLANS)
def _plan(
    machine: Machine, over: Window | range, is_maximum: bool, keeps_dims: bool, image: Shape
) -> tuple[Shape, Launch | None]:
    if isinstance(over, Window):
        (batch, height, width), channels = Geometry.of(over, image), image[-1]
        shape: Shape = batch, height.output, width.output, channels
    else:
        before, reduced, after = (
            image[: over.start],
            image[over.start : over.stop],
            image[over.stop :],
        )
        if not after:
            raise Invalid(f"needs an input of more than {over.stop} dimensions, not {len(image)}")
        batch, channels = math.prod(before), math.prod(after)
        height, width = (Axis(n, 1, n, 1, 1, 0) for n in (math.prod(reduced[:-1]), reduced[-1]))
        shape = (*before, *[1] * (len(reduced) * keeps_dims), *after)
    if 0 in shape or 0 in image:
        return shape, None
    lanes = TILES[machine.vector_bits].columns
    blocks, line_cost = ceil(channels, lanes), width.output * height.taps * width.taps * lanes
    work = shared(batch * height.output * blocks, line_cost * _READING_COST)
    schedule = PoolingSchedule(*work, channels, blocks, is_maximum)
    return shape, launch_of("pool", [*schedule, *height, *width], machine)

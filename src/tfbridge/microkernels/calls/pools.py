"""Running `tfbridge.pool`."""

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
    window, is_maximum = Window.of(op), op.attributes["is_maximum"]
    is_flat = op.result.type.rank == 2

    def run(image: Array) -> Array:
        shape, launch = _plan(machine, window, is_maximum, image.shape)
        result = empty((shape[0], shape[3]) if is_flat else shape)
        if launch:
            function, target, schedule = launch
            function((target, schedule, np.ascontiguousarray(image, FLOAT), result))
        else:
            result.fill(np.nan)  # The mean of nothing, unless the result is empty too.
        return result

    return run


@lru_cache(PLANS)
def _plan(
    machine: Machine, window: Window | None, is_maximum: bool, image: Shape
) -> tuple[Shape, Launch | None]:
    if len(image) != 4:
        raise Invalid(f"needs an input of rank 4, not {len(image)}")
    batch, *sizes, channels = image
    height, width = (
        Geometry.of(window, image)[1:] if window else (Axis(n, 1, n, 1, 1, 0) for n in sizes)
    )
    shape = batch, height.output, width.output, channels
    if 0 in shape or 0 in image:
        return shape, None
    lanes = TILES[machine.vector_bits].columns
    blocks, line_cost = ceil(channels, lanes), width.output * height.taps * width.taps * lanes
    work = shared(batch * height.output * blocks, line_cost * _READING_COST)
    schedule = PoolingSchedule(*work, channels, blocks, is_maximum)
    return shape, launch_of("pool", [*schedule, *height, *width], machine)

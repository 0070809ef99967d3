"""Repeating and rolling."""

import numpy as np

from tfbridge.ir import Array
from tfbridge.kernels.common.expectations import expect_least_rank, expect_shape
from tfbridge.kernels.common.operands import axis_in, integers, sizes
from tfbridge.kernels.numpy.operands import repeated
from tfbridge.kernels.numpy_registry import numpy_kernel


@numpy_kernel("Tile")
def tile(x: Array, multiples: Array) -> Array:
    expect_shape(multiples, (x.ndim,), "multiples")
    pairs = list(zip(sizes(multiples, "multiples"), x.shape, strict=True))
    shape = [count * size for count, size in pairs]
    if all(1 in pair for pair in pairs):
        return repeated(x, shape)
    spread = x.reshape([n for _, size in pairs for n in (1, size)])
    return repeated(spread, [n for pair in pairs for n in pair]).reshape(shape)


@numpy_kernel("Roll")
def roll(x: Array, shift: Array, axes: Array) -> Array:
    expect_least_rank(x, 1, "an input")
    expect_shape(shift, axes.shape, "shift")
    for distance, axis in zip(shift.ravel().tolist(), integers(axes, "axis"), strict=True):
        x = np.roll(x, distance, axis_in(axis, x.ndim))
    return x

"""Padding with a constant, or with a mirror image."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from tfbridge.dialects.tf.types import zero_array
from tfbridge.ir import Array
from tfbridge.kernels.common.arrays import margins
from tfbridge.kernels.common.expectations import expect_shape
from tfbridge.kernels.numpy.operands import allocatable, skipping
from tfbridge.kernels.numpy_registry import numpy_kernel


def padded(x: Array, widths: Sequence[tuple[int, int]], value: Any) -> Array:
    """Unlike `np.pad`, it has little overhead, and writes each element once."""
    if not any(map(any, widths)):
        return x
    shape = [before + size + after for size, (before, after) in zip(x.shape, widths, strict=True)]
    inner = result = np.empty(allocatable(shape, x.dtype), x.dtype)
    for axis, (before, after) in enumerate(widths):
        if before or after:
            whole, end = skipping(axis), shape[axis] - after
            inner[*whole, :before] = inner[*whole, end:] = value
            inner = inner[*whole, before:end]
    inner[...] = x
    return result


@numpy_kernel("Pad", "PadV2")
def pad(x: Array, paddings: Array, value: Array | None = None) -> Array:
    value = zero_array(x.dtype) if value is None else value
    expect_shape(value, (), "constant_values")
    return padded(x, margins(paddings, x.ndim), value)

"""Padding with a constant, or with a mirror image."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from tfbridge.dialects.tf.types import zero_array
from tfbridge.ir import Array
from tfbridge.kernels.common.arrays import margins, mirrored
from tfbridge.kernels.common.expectations import expect_shape
from tfbridge.kernels.common.operands import (
    on_numbers,
)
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


@numpy_kernel("MirrorPadGrad", when=on_numbers)
def mirror_pad_grad(dy: Array, paddings: Array, *, mode: str) -> Array:
    for axis, (before, after) in enumerate(margins(paddings, dy.ndim)):
        size = dy.shape[axis] - before - after
        parts = mirrored(size, (before, after), mode)
        head, middle, tail = np.split(dy, [before, before + size], axis)
        dy = middle.copy() if before or after else middle
        for part, image in zip(parts, (head, tail), strict=True):
            if image.size:
                dy[*skipping(axis), part] += np.flip(image, axis)
    return dy

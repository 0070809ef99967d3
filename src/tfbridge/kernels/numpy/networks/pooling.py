"""Average and max pooling, their gradients, and local response normalization."""

from collections.abc import Sequence
from typing import Any, Unpack

import numpy as np

from tfbridge.dialects.tf.windows import Slide
from tfbridge.ir import Array
from tfbridge.kernels.common.expectations import expect_shape
from tfbridge.kernels.common.operands import finite_range, full_range, on_numbers, sizes_in, widened
from tfbridge.kernels.common.windows import (
    TIE_3D,
    Pooling,
    channel_radius,
    pool_window,
    pooled_counts,
    pooled_shape,
    with_window_operands,
)
from tfbridge.kernels.numpy.networks.windows import reaches, taps_of
from tfbridge.kernels.numpy.operands import allocatable, skipping
from tfbridge.kernels.numpy_registry import numpy_kernel


def pool(combine: np.ufunc, start: Any, x: Array, window: Sequence[Slide]) -> Array:
    """Along one axis after another, so that a window costs the sum of its sides."""
    for axis, slide in enumerate(window):
        if slide.taps > 1 or slide.stride > 1 or any(slide.padding):
            shape, before = (*x.shape[:axis], slide.output, *x.shape[axis + 1 :]), skipping(axis)
            result = np.full(allocatable(shape, x.dtype), start, x.dtype)
            for _, places, covered in reaches(slide):
                combine(part := result[*before, places], x[*before, covered], out=part)
            x = result
    return x


@numpy_kernel("AvgPool", "AvgPool3D", when=on_numbers)
def average_pool(x: Array, **pooling: Unpack[Pooling]) -> Any:
    """Padding does not count towards the average."""
    window = pool_window(x.shape, **pooling)
    sums = pool(np.add, 0, widened(x), window)
    return sums / pooled_counts(window).astype(sums.dtype)


@numpy_kernel("AvgPoolGrad", "AvgPool3DGrad", when=on_numbers)
def average_pool_grad(sizes: Array, gradient: Array, **pooling: Unpack[Pooling]) -> Array:
    shape = sizes_in(sizes, len(pooling["data_format"]), "the input's shape")
    window = pool_window(allocatable(shape, gradient.dtype), **pooling)
    expect_shape(gradient, pooled_shape(window), "a gradient")
    shares = (wide := widened(gradient)) / pooled_counts(window).astype(wide.dtype)
    result = np.zeros(shape, wide.dtype)
    for _, places, covered in taps_of(window):
        result[covered] += shares[places]
    return result


@numpy_kernel("MaxPool", "MaxPool3D", when=on_numbers)
def max_pool(x: Array, **pooling: Unpack[Pooling]) -> Array:
    """As on TensorFlow's CPU, it passes over NaN and never goes below the least finite value."""
    window = pool_window(x.shape, **pooling)
    pooled = pool(np.fmax, floor := finite_range(x.dtype)[0], wide := widened(x), window)
    return np.fmax(wide, floor) if pooled is wide else pooled


@numpy_kernel("MaxPoolGrad", when=on_numbers)
def max_pool_grad(x: Array, pooled: Array, gradient: Array, **pooling: Unpack[Pooling]) -> Array:
    """It goes to each window's first maximum. NaN wins only if it comes first."""
    window = pool_window(x.shape, **pooling)
    expect_shape(pooled, pooled_shape(window), "the pool's output")
    expect_shape(gradient, pooled.shape, "a gradient")
    x, gradient = widened(x), widened(gradient)
    best = pool(np.fmax, full_range(x.dtype)[0], x, window)
    result, is_open = np.zeros(x.shape, gradient.dtype), np.ones(pooled.shape, bool)
    is_first = is_open.copy() if (x != x).any() else None
    is_finite = np.isfinite(gradient).all()  # Then a product does for a selection, which is slow.
    for _, places, covered in taps_of(window):
        wins = (x[covered] == best[places]) & is_open[places]
        if is_first is not None:
            wins |= is_first[places] & np.isnan(x[covered])
            is_first[places] = False
        is_open[places] ^= wins
        result[covered] += (
            gradient[places] * wins if is_finite else np.where(wins, gradient[places], 0)
        )
    return result


numpy_kernel("MaxPoolV2", when=on_numbers)(with_window_operands(max_pool))
numpy_kernel("MaxPoolGradV2", when=on_numbers)(with_window_operands(max_pool_grad))


@numpy_kernel("MaxPool3DGrad", when=on_numbers)
def max_pool_3d_grad(x: Array, pooled: Array, gradient: Array, **pooling: Unpack[Pooling]) -> Array:
    """Unlike in two dimensions, every element that ties for the maximum gets the gradient."""
    window = pool_window(x.shape, **pooling)
    expect_shape(pooled, pooled_shape(window), "the pool's output")
    expect_shape(gradient, pooled.shape, "a gradient")
    x, pooled, gradient = widened(x), widened(pooled), widened(gradient)
    result = np.zeros(x.shape, gradient.dtype)
    for _, places, covered in taps_of(window):
        result[covered] += gradient[places] * (np.abs(x[covered] - pooled[places]) < TIE_3D)
    return result


@numpy_kernel("LRN", when=on_numbers)
def local_response_norm(
    x: Array, *, depth_radius: int, bias: float, alpha: float, beta: float
) -> Any:
    radius, wide = channel_radius(x, depth_radius), widened(x)
    window = [
        *[Slide(size, 1) for size in x.shape[:3]],
        Slide(x.shape[3], 2 * radius + 1, 1, 1, None),
    ]
    return wide * (bias + alpha * pool(np.add, 0, wide * wide, window)) ** -beta

"""Average and max pooling, and their gradients."""

import math
from collections.abc import Sequence
from functools import partial
from typing import Unpack

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.typing import DTypeLike

from tfbridge.dialects.tf import Const
from tfbridge.dialects.tf.windows import Slide
from tfbridge.ir import Operation
from tfbridge.kernels.common.expectations import expect_shape
from tfbridge.kernels.common.operands import Ints, sizes_in, widened
from tfbridge.kernels.common.windows import (
    TIE_3D,
    Pooling,
    pool_window,
    pooled_counts,
    pooled_shape,
    with_window_operands,
)
from tfbridge.kernels.jax.gradients import pull_back
from tfbridge.kernels.jax.networks.windows import lowest, windows_of
from tfbridge.kernels.jax.operands import is_float
from tfbridge.kernels.jax_registry import check, kernel


def _geometry(window: Sequence[Slide]) -> tuple[list[int], list[int], list[tuple[int, int]]]:
    return [s.taps for s in window], [s.stride for s in window], [s.padding for s in window]


@kernel("AvgPool", "AvgPool3D")
def average_pool(x: jax.Array, **pooling: Unpack[Pooling]) -> jax.Array:
    """Padding does not count towards the average."""
    window = pool_window(x.shape, **pooling)
    if 0 in (shape := pooled_shape(window)):
        return jnp.zeros(shape, x.dtype)
    sums: jax.Array = lax.reduce_window(widened(x), 0.0, lax.add, *_geometry(window))
    if any(jax.export.is_symbolic_dim(each.size) and any(each.padding) for each in window):
        counts = lax.reduce_window(jnp.ones_like(widened(x)), 0.0, lax.add, *_geometry(window))
    else:
        counts = pooled_counts(window).astype(sums.dtype)
    means: jax.Array = sums / counts
    return means.astype(x.dtype)


@kernel("AvgPoolGrad", "AvgPool3DGrad")
def average_pool_grad(sizes: Const, gradient: jax.Array, **pooling: Unpack[Pooling]) -> jax.Array:
    shape = sizes_in(sizes, len(pooling["data_format"]), "the input's shape")
    return pull_back(partial(average_pool, **pooling), shape, gradient)


@kernel("MaxPool", "MaxPool3D")
def max_pool(x: jax.Array, **pooling: Unpack[Pooling]) -> jax.Array:
    """As on TensorFlow's CPU, it passes over NaN and never goes below the least finite value."""
    window = pool_window(x.shape, **pooling)
    if 0 in (shape := pooled_shape(window)):
        return jnp.zeros(shape, x.dtype)
    floor = lowest(x)
    identity = -np.inf if is_float(x) else np.iinfo(x.dtype).min
    x = jnp.where(x > floor, x, floor)
    pooled: jax.Array = lax.reduce_window(
        x, np.array(identity, x.dtype), lax.max, *_geometry(window)
    )
    return pooled


def _places(x: jax.Array, window: Sequence[Slide]) -> jax.Array:
    """The flat position of each element of each window. That of padding lies beyond the end."""
    return windows_of(jnp.arange(x.size).reshape(x.shape), window, x.size)


def _winners(x: jax.Array, window: Sequence[Slide]) -> jax.Array:
    """The flat position of each window's first maximum. NaN wins only if it comes first."""
    values = windows_of(x, window, np.nan if is_float(x) else lowest(x))
    places = _places(x, window)
    is_first = places == jnp.min(places, axis=0)
    wins = (values == jnp.nanmax(values, axis=0)) | (is_first & jnp.isnan(values))
    return jnp.min(jnp.where(wins, places, x.size), axis=0)


def _add_at(x: jax.Array, places: jax.Array, gradient: jax.Array) -> jax.Array:
    expect_shape(gradient, places.shape, "a gradient")
    wide = widened(gradient)
    sums = jnp.zeros(x.size, wide.dtype).at[places].add(wide, mode="drop")
    return sums.reshape(x.shape).astype(gradient.dtype)


def _read_at(x: jax.Array, places: jax.Array) -> jax.Array:
    if x.size == 0:
        return jnp.zeros(places.shape, x.dtype)
    return jnp.take(x.ravel(), places, mode="fill", fill_value=0)


@kernel("MaxPoolGrad")
def max_pool_grad(
    x: jax.Array, pooled: jax.Array, gradient: jax.Array, **pooling: Unpack[Pooling]
) -> jax.Array:
    window = pool_window(x.shape, **pooling)
    expect_shape(pooled, pooled_shape(window), "the pool's output")
    return _add_at(x, _winners(x, window), gradient)


@kernel("MaxPool3DGrad")
def max_pool_3d_grad(
    x: jax.Array, pooled: jax.Array, gradient: jax.Array, **pooling: Unpack[Pooling]
) -> jax.Array:
    """Unlike in two dimensions, every element that ties for the maximum gets the gradient."""
    window = pool_window(x.shape, **pooling)
    expect_shape(pooled, pooled_shape(window), "the pool's output")
    expect_shape(gradient, pooled.shape, "a gradient")
    ties = jnp.abs(widened(windows_of(x, window, 0)) - pooled) < TIE_3D
    return pull_back(lambda each: windows_of(each, window, 0), x.shape, gradient * ties)


@kernel("MaxPoolGradGrad", "MaxPool3DGradGrad")
def max_pool_grad_grad(
    x: jax.Array, pooled: jax.Array, gradient: jax.Array, **pooling: Unpack[Pooling]
) -> jax.Array:
    """Reads at the first element of each window that equals the pool's output, or gives 0."""
    window = pool_window(x.shape, **pooling)
    expect_shape(pooled, pooled_shape(window), "the pool's output")
    expect_shape(gradient, x.shape, "a gradient")
    matches = jnp.where(windows_of(x, window, 0) == pooled, _places(x, window), x.size)
    return _read_at(gradient, jnp.min(matches, axis=0))


def _last_two(op: Operation) -> list[int]:
    return list(range(len(op.operands))[-2:])


kernel("MaxPoolV2", also_constant=_last_two)(with_window_operands(max_pool))
kernel("MaxPoolGradV2", also_constant=_last_two)(with_window_operands(max_pool_grad))
kernel("MaxPoolGradGradV2", also_constant=_last_two)(with_window_operands(max_pool_grad_grad))


def _image_starts(x: jax.Array, include_batch_in_index: bool) -> jax.Array:
    """What to add to an argmax to get a position in the whole batch."""
    step = 0 if include_batch_in_index else math.prod(x.shape[1:])
    return jnp.arange(x.shape[0]).reshape(-1, 1, 1, 1) * step


@kernel("MaxPoolWithArgmax")
def max_pool_with_argmax(
    x: jax.Array,
    *,
    ksize: Ints,
    strides: Ints,
    padding: str,
    include_batch_in_index: bool,
    Targmax: DTypeLike,
) -> tuple[jax.Array, jax.Array]:
    """Unlike the other pools, it leaves the channels apart whatever the window."""
    places = _winners(x, pool_window(x.shape, (*ksize[:-1], 1), (*strides[:-1], 1), padding))
    return _read_at(x, places), (places - _image_starts(x, include_batch_in_index)).astype(Targmax)


def _register_with_argmax(op_type: str, is_second_order: bool) -> None:
    @kernel(op_type)
    def gradient(
        x: jax.Array,
        backprop: jax.Array,
        argmax: jax.Array,
        *,
        ksize: Ints,
        strides: Ints,
        padding: str,
        include_batch_in_index: bool,
    ) -> jax.Array:
        expect_shape(
            argmax, pooled_shape(pool_window(x.shape, ksize, strides, padding)), "an argmax"
        )
        places = argmax + _image_starts(x, include_batch_in_index)
        check((argmax >= 0) & (places < x.size), "got the argmax {}, outside its input", argmax)
        if is_second_order:
            expect_shape(backprop, x.shape, "a gradient")
            return _read_at(backprop, places)
        return _add_at(x, places, backprop)


_register_with_argmax("MaxPoolGradWithArgmax", is_second_order=False)
_register_with_argmax("MaxPoolGradGradWithArgmax", is_second_order=True)

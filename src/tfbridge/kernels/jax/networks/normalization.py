"""Local response normalization."""

import jax
import jax.numpy as jnp
from jax import lax

from tfbridge.kernels.common.expectations import (
    expect_shape,
)
from tfbridge.kernels.common.operands import widened
from tfbridge.kernels.common.windows import channel_radius
from tfbridge.kernels.jax_registry import kernel


def _sum_nearby_channels(x: jax.Array, radius: int) -> jax.Array:
    radius = channel_radius(x, radius)
    window, padding = (1, 1, 1, 2 * radius + 1), [(0, 0)] * 3 + [(radius, radius)]
    sums: jax.Array = lax.reduce_window(x, 0.0, lax.add, window, (1, 1, 1, 1), padding)
    return sums


@kernel("LRN")
def local_response_norm(
    x: jax.Array, *, depth_radius: int, bias: float, alpha: float, beta: float
) -> jax.Array:
    norm = bias + alpha * _sum_nearby_channels(jnp.square(widened(x)), depth_radius)
    return (x * norm**-beta).astype(x.dtype)


@kernel("LRNGrad")
def local_response_norm_grad(
    gradient: jax.Array,
    x: jax.Array,
    y: jax.Array,
    *,
    depth_radius: int,
    bias: float,
    alpha: float,
    beta: float,
) -> jax.Array:
    expect_shape(gradient, x.shape, "a gradient")
    expect_shape(y, x.shape, "an output image")
    norm = bias + alpha * _sum_nearby_channels(jnp.square(widened(x)), depth_radius)
    through_norm = _sum_nearby_channels(widened(gradient) * y / norm, depth_radius)
    return (gradient * norm**-beta - 2 * alpha * beta * through_norm * x).astype(x.dtype)

"""Work on each channel: biases, batch normalization and local response normalization."""

import jax
import jax.numpy as jnp
from jax import lax

from tfbridge.dialects.tf import Invalid
from tfbridge.kernels.common.expectations import (
    Tensor,
    expect_rank,
    expect_rank_in,
    expect_shape,
)
from tfbridge.kernels.common.formulas.normalization import Channels
from tfbridge.kernels.common.operands import widened
from tfbridge.kernels.jax.operands import Arrays
from tfbridge.kernels.jax_registry import kernel


@kernel("BiasAddGrad")
def bias_add_grad(gradient: jax.Array, *, data_format: str) -> Tensor:
    return Channels(gradient, data_format).sum(widened(gradient)).astype(gradient.dtype)


def normalize(
    x: jax.Array,
    scale: jax.Array,
    offset: jax.Array,
    mean: jax.Array,
    variance: jax.Array,
    epsilon: float,
    data_format: str,
) -> Tensor:
    spread = Channels(x, data_format).spread
    factor = spread(scale, "a scale") * lax.rsqrt(spread(variance, "a variance") + epsilon)
    y = (widened(x) - spread(mean, "a mean")) * factor + spread(offset, "an offset")
    return y.astype(x.dtype)


@kernel("FusedBatchNorm", "FusedBatchNormV2")
def batch_norm(
    x: jax.Array,
    scale: jax.Array,
    offset: jax.Array,
    mean: jax.Array,
    variance: jax.Array,
    *,
    epsilon: float,
    exponential_avg_factor: float,
    data_format: str,
    is_training: bool,
) -> Arrays:
    """Gives y, the running mean and variance, and the mean and variance that it normalized by.

    Only the running variance has Bessel's correction.
    """
    expect_rank_in(x, "an input", 4, 5)
    channels = Channels(x, data_format)
    running = used = mean, variance
    if is_training:
        batch_mean = channels.mean(widened(x))
        used = batch_mean, channels.mean(jnp.square(widened(x) - channels.spread(batch_mean)))
        count = jnp.asarray(channels.population, batch_mean.dtype)
        running = batch_mean, used[1] * (count / jnp.maximum(count - 1, 1))
        if (weight := exponential_avg_factor) != 1:
            expect_shape(mean, scale.shape, "a mean")
            expect_shape(variance, scale.shape, "a variance")
            running = (
                (1 - weight) * mean + weight * running[0],
                (1 - weight) * variance + weight * running[1],
            )
    if x.size == 0:
        running = jnp.full_like(scale, jnp.nan), jnp.full_like(scale, jnp.nan)
    return normalize(x, scale, offset, *used, epsilon, data_format), *running, *used


@kernel("FusedBatchNormV3")
def batch_norm_v3(
    x: jax.Array,
    scale: jax.Array,
    offset: jax.Array,
    mean: jax.Array,
    variance: jax.Array,
    *,
    epsilon: float,
    exponential_avg_factor: float,
    data_format: str,
    is_training: bool,
) -> Arrays:
    """The extra result is cuDNN's workspace."""
    results = batch_norm(
        *(x, scale, offset, mean, variance),
        epsilon=epsilon,
        exponential_avg_factor=exponential_avg_factor,
        data_format=data_format,
        is_training=is_training,
    )
    return *results, jnp.zeros((), scale.dtype)


@kernel("FusedBatchNormGrad", "FusedBatchNormGradV2", "FusedBatchNormGradV3")
def batch_norm_grad(
    gradient: jax.Array,
    x: jax.Array,
    scale: jax.Array,
    mean: jax.Array,
    variance: jax.Array,
    _workspace: jax.Array | None = None,
    *,
    epsilon: float,
    data_format: str,
    is_training: bool,
) -> Arrays:
    """Gives the gradients of x, scale and offset, and two empty placeholders."""
    expect_rank_in(x, "an input", 4, 5)
    expect_shape(gradient, x.shape, "a gradient")
    channels = Channels(x, data_format)
    spread, dy = channels.spread, widened(gradient)
    inverse_deviation = lax.rsqrt(spread(variance, "a variance") + epsilon)
    normal = (widened(x) - spread(mean, "a mean")) * inverse_deviation
    d_scale, d_offset = channels.sum(dy * normal), channels.sum(dy)
    if is_training:
        count = jnp.asarray(channels.population, dy.dtype)
        dy = dy - spread(d_offset / count) - normal * spread(d_scale / count)
    dx = dy * (spread(scale, "a scale") * inverse_deviation)
    nothing = jnp.zeros(0, mean.dtype)
    return dx.astype(x.dtype), d_scale, d_offset, nothing, nothing


@kernel("BatchNormWithGlobalNormalization")
def global_batch_norm(
    x: jax.Array,
    mean: jax.Array,
    variance: jax.Array,
    offset: jax.Array,
    scale: jax.Array,
    *,
    variance_epsilon: float,
    scale_after_normalization: bool,
) -> Tensor:
    expect_rank(x, 4, "an input")
    scale = scale if scale_after_normalization else jnp.ones_like(scale)
    return normalize(x, scale, offset, mean, variance, variance_epsilon, "NHWC")


def _sum_nearby_channels(x: jax.Array, radius: int) -> jax.Array:
    expect_rank(x, 4, "an input")
    if radius < 0:
        raise Invalid(f"has the negative depth radius {radius}")
    radius = min(radius, x.shape[3])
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

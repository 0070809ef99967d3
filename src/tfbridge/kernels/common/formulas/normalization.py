"""Work on each channel: biases and batch normalization."""

import math
from functools import partial
from typing import NotRequired, TypedDict, Unpack

import numpy as np

from tfbridge.dialects.tf.windows import Layout
from tfbridge.ir import Array, Operation
from tfbridge.kernels.common.arithmetic import summed
from tfbridge.kernels.common.expectations import (
    Tensor,
    expect_least_rank,
    expect_rank,
    expect_rank_in,
    expect_shape,
)
from tfbridge.kernels.common.operands import on_numbers, widened
from tfbridge.kernels.common.registry import common_kernel, namespace
from tfbridge.kernels.jax_registry import kernel
from tfbridge.kernels.numpy_registry import Known, Runner, casting_results, numpy_kernel


class Channels:
    """The channel axis of a tensor."""

    def __init__(self, x: Tensor, data_format: str) -> None:
        expect_least_rank(x, 2, "an input")
        axis = Layout.of(data_format, x.ndim).feature
        self._others = tuple(each for each in range(x.ndim) if each != axis)
        self._size, self._after = x.shape[axis], x.ndim - 1 - axis
        self.population = math.prod(x.shape[each] for each in self._others)

    def spread(self, vector: Tensor, name: str = "a vector") -> Tensor:
        expect_shape(vector, (self._size,), name)
        return vector.reshape(self._size, *[1] * self._after)

    def sum(self, x: Tensor) -> Tensor:
        return summed(x, self._others)

    def mean(self, x: Tensor) -> Tensor:
        return self.sum(x) / namespace(x).asarray(self.population, x.dtype)


@kernel("BiasAdd", "BiasAddV1")
def bias_add(x: Tensor, bias: Tensor, *, data_format: str = "NHWC") -> Tensor:
    is_last = data_format == "NHWC" and x.ndim > 1 and bias.shape == x.shape[-1:]
    return x + (bias if is_last else Channels(x, data_format).spread(bias, "a bias"))


@numpy_kernel("BiasAdd", "BiasAddV1", when=on_numbers)
def plan_bias_add(op: Operation, known: Known, *, data_format: str = "NHWC") -> Runner:
    general = casting_results(op, partial(bias_add, data_format=data_format))

    def run(x: Array, bias: Array) -> Array:
        # For one row the shapes are then equal, and NumPy takes half the time.
        total: Array = (
            x + bias[None] if bias.shape == x.shape[1:] and x.ndim == 2 else general(x, bias)
        )
        return total

    return run if data_format == "NHWC" else general


@common_kernel("BiasAddGrad")
def bias_add_grad(gradient: Tensor, *, data_format: str) -> Tensor:
    return Channels(gradient, data_format).sum(widened(gradient)).astype(gradient.dtype)


def normalize(
    x: Tensor,
    scale: Tensor,
    offset: Tensor,
    mean: Tensor,
    variance: Tensor,
    epsilon: float,
    data_format: str,
) -> Tensor:
    spread = Channels(x, data_format).spread
    factor = spread(scale, "a scale") / namespace(x).sqrt(spread(variance, "a variance") + epsilon)
    y = widened(x) - spread(mean, "a mean")
    y *= factor
    y += spread(offset, "an offset")
    return y.astype(x.dtype, copy=False)


class BatchNorm(TypedDict):
    """The attributes of a batch normalization."""

    epsilon: float
    exponential_avg_factor: NotRequired[float]
    data_format: str
    is_training: bool


@common_kernel("FusedBatchNorm", "FusedBatchNormV2")
def batch_norm(
    x: Tensor, scale: Tensor, offset: Tensor, *moments: Tensor, **settings: Unpack[BatchNorm]
) -> tuple[Tensor, ...]:
    """Gives y, the running mean and variance, and the mean and variance that it normalized by.

    Only the running variance has Bessel's correction.
    """
    expect_rank_in(x, "an input", 4, 5)
    channels, xp = Channels(x, data_format := settings["data_format"]), namespace(x)
    running = used = mean, variance = moments
    if settings["is_training"]:
        batch_mean = channels.mean(widened(x))
        used = batch_mean, channels.mean(xp.square(widened(x) - channels.spread(batch_mean)))
        count = xp.asarray(channels.population, batch_mean.dtype)
        running = batch_mean, used[1] * (count / xp.maximum(count - 1, 1))
        if (weight := settings["exponential_avg_factor"]) != 1:
            expect_shape(mean, scale.shape, "a mean")
            expect_shape(variance, scale.shape, "a variance")
            running = (
                (1 - weight) * mean + weight * running[0],
                (1 - weight) * variance + weight * running[1],
            )
    if x.size == 0:
        running = xp.full_like(scale, np.nan), xp.full_like(scale, np.nan)
    y = normalize(x, scale, offset, used[0], used[1], settings["epsilon"], data_format)
    return y, *running, *used


@common_kernel("FusedBatchNormV3")
def batch_norm_v3(x: Tensor, *vectors: Tensor, **settings: Unpack[BatchNorm]) -> tuple[Tensor, ...]:
    """The extra result is cuDNN's workspace."""
    return *batch_norm(x, *vectors, **settings), namespace(x).zeros((), vectors[0].dtype)


@common_kernel("FusedBatchNormGrad", "FusedBatchNormGradV2", "FusedBatchNormGradV3")
def batch_norm_grad(
    gradient: Tensor, x: Tensor, scale: Tensor, *saved: Tensor, **settings: Unpack[BatchNorm]
) -> tuple[Tensor, ...]:
    """Gives the gradients of x, scale and offset, and two empty placeholders.

    `saved` starts with the mean and the variance that x was normalized by.
    """
    expect_rank_in(x, "an input", 4, 5)
    expect_shape(gradient, x.shape, "a gradient")
    channels, epsilon = Channels(x, settings["data_format"]), settings["epsilon"]
    spread, dy, (mean, variance) = channels.spread, widened(gradient), saved[:2]
    inverse_deviation = 1 / namespace(x).sqrt(spread(variance, "a variance") + epsilon)
    normal = (widened(x) - spread(mean, "a mean")) * inverse_deviation
    d_scale, d_offset = channels.sum(dy * normal), channels.sum(dy)
    xp = namespace(gradient)
    if settings["is_training"]:
        count = xp.asarray(channels.population, dy.dtype)
        dy = dy - spread(d_offset / count) - normal * spread(d_scale / count)
    dx = dy * (spread(scale, "a scale") * inverse_deviation)
    nothing = xp.zeros(0, mean.dtype)
    return dx.astype(x.dtype), d_scale, d_offset, nothing, nothing


@common_kernel("BatchNormWithGlobalNormalization")
def global_batch_norm(
    x: Tensor,
    mean: Tensor,
    variance: Tensor,
    offset: Tensor,
    scale: Tensor,
    *,
    variance_epsilon: float,
    scale_after_normalization: bool,
) -> Tensor:
    expect_rank(x, 4, "an input")
    xp = namespace(x)
    scale = scale if scale_after_normalization else xp.ones_like(scale)
    return normalize(x, scale, offset, mean, variance, variance_epsilon, "NHWC")

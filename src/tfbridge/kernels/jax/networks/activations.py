"""Activations."""

import jax
import jax.numpy as jnp

from tfbridge.kernels.common.expectations import (
    expect_least_rank,
)
from tfbridge.kernels.common.formulas.training import SELU_SCALE, SELU_SCALED_ALPHA
from tfbridge.kernels.common.operands import widened
from tfbridge.kernels.jax_registry import kernel


@kernel("Relu")
def relu(x: jax.Array) -> jax.Array:
    """NaN stays. Unlike `maximum`, this has TensorFlow's slope of 0 at 0."""
    return jnp.where(x <= 0, 0, x)


@kernel("Relu6")
def relu6(x: jax.Array) -> jax.Array:
    return jnp.where(x >= 6, 6, relu(x))


@kernel("LeakyRelu")
def leaky_relu(x: jax.Array, *, alpha: float) -> jax.Array:
    return jnp.where(x > 0, x, x * alpha)


@kernel("Elu")
def elu(x: jax.Array) -> jax.Array:
    return jnp.where(x < 0, _negative_expm1(x), x)


@kernel("Selu")
def selu(x: jax.Array) -> jax.Array:
    return jnp.where(x < 0, SELU_SCALED_ALPHA * _negative_expm1(x), SELU_SCALE * x)


def _negative_expm1(x: jax.Array) -> jax.Array:
    """An overflow in the branch not taken would still spoil the gradient."""
    return jnp.expm1(jnp.where(x < 0, x, 0))


@kernel("Softplus")
def softplus(x: jax.Array) -> jax.Array:
    return jnp.logaddexp(widened(x), 0).astype(x.dtype)


@kernel("Softsign")
def softsign(x: jax.Array) -> jax.Array:
    return x / (jnp.abs(x) + 1)


@kernel("Softmax")
def softmax(logits: jax.Array) -> jax.Array:
    expect_least_rank(logits, 1, "logits")
    return jax.nn.softmax(widened(logits)).astype(logits.dtype)


@kernel("LogSoftmax")
def log_softmax(logits: jax.Array) -> jax.Array:
    expect_least_rank(logits, 1, "logits")
    return jax.nn.log_softmax(widened(logits)).astype(logits.dtype)

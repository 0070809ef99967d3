"""Activations, their gradients, and losses."""

import jax
import jax.numpy as jnp

from tfbridge.dialects.tf import Invalid
from tfbridge.kernels.common.expectations import (
    common_shape,
    expect_least_rank,
    expect_rank,
    expect_shape,
)
from tfbridge.kernels.common.operands import widened
from tfbridge.kernels.jax_registry import check, kernel

_SELU_SCALE = 1.0507009873554805
_SELU_SCALED_ALPHA = 1.7580993408473768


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
    return jnp.where(x < 0, _SELU_SCALED_ALPHA * _negative_expm1(x), _SELU_SCALE * x)


def _negative_expm1(x: jax.Array) -> jax.Array:
    """An overflow in the branch not taken would still spoil the gradient."""
    return jnp.expm1(jnp.where(x < 0, x, 0))


@kernel("Softplus")
def softplus(x: jax.Array) -> jax.Array:
    return jnp.logaddexp(widened(x), 0).astype(x.dtype)


@kernel("Softsign")
def softsign(x: jax.Array) -> jax.Array:
    return x / (jnp.abs(x) + 1)


@kernel("ReluGrad")
def relu_grad(gradients: jax.Array, x: jax.Array) -> jax.Array:
    expect_shape(gradients, x.shape, "gradients")
    return gradients * (x > 0)


@kernel("Relu6Grad")
def relu6_grad(gradients: jax.Array, x: jax.Array) -> jax.Array:
    expect_shape(gradients, x.shape, "gradients")
    return gradients * ((x > 0) & (x < 6))


@kernel("LeakyReluGrad")
def leaky_relu_grad(gradients: jax.Array, x: jax.Array, *, alpha: float) -> jax.Array:
    expect_shape(gradients, x.shape, "gradients")
    return jnp.where(x > 0, gradients, gradients * alpha)


@kernel("EluGrad")
def elu_grad(gradients: jax.Array, y: jax.Array) -> jax.Array:
    expect_shape(gradients, y.shape, "gradients")
    return jnp.where(y < 0, gradients * (y + 1), gradients)


@kernel("SeluGrad")
def selu_grad(gradients: jax.Array, y: jax.Array) -> jax.Array:
    expect_shape(gradients, y.shape, "gradients")
    return gradients * jnp.where(y >= 0, _SELU_SCALE, y + _SELU_SCALED_ALPHA)


@kernel("SoftplusGrad")
def softplus_grad(gradients: jax.Array, x: jax.Array) -> jax.Array:
    expect_shape(gradients, x.shape, "gradients")
    return gradients / (jnp.exp(-x) + 1)


@kernel("SoftsignGrad")
def softsign_grad(gradients: jax.Array, x: jax.Array) -> jax.Array:
    expect_shape(gradients, x.shape, "gradients")
    return gradients / jnp.square(jnp.abs(x) + 1)


@kernel("Softmax")
def softmax(logits: jax.Array) -> jax.Array:
    expect_least_rank(logits, 1, "logits")
    return jax.nn.softmax(widened(logits)).astype(logits.dtype)


@kernel("LogSoftmax")
def log_softmax(logits: jax.Array) -> jax.Array:
    expect_least_rank(logits, 1, "logits")
    return jax.nn.log_softmax(widened(logits)).astype(logits.dtype)


@kernel("SoftmaxCrossEntropyWithLogits")
def cross_entropy(logits: jax.Array, labels: jax.Array) -> tuple[jax.Array, jax.Array]:
    """The loss of each row, and its gradient."""
    shape = common_shape(logits.shape, labels.shape)
    if len(shape) != 2:
        raise Invalid(f"needs logits and labels that broadcast to a matrix, not to {list(shape)}")
    wide = jnp.broadcast_to(widened(logits), shape)
    loss = jnp.sum(labels * -log_softmax(wide), axis=1)
    return loss.astype(logits.dtype), (softmax(wide) - labels).astype(logits.dtype)


@kernel("SparseSoftmaxCrossEntropyWithLogits")
def sparse_cross_entropy(logits: jax.Array, labels: jax.Array) -> tuple[jax.Array, jax.Array]:
    expect_rank(logits, 2, "logits")
    expect_shape(labels, logits.shape[:1], "labels")
    if (classes := logits.shape[1]) == 0:
        raise Invalid("needs at least one class")
    check((labels >= 0) & (labels < classes), f"got the label {{}} for {classes} classes", labels)
    wide = widened(logits)
    is_label = labels[:, None] == jnp.arange(classes)
    loss = jnp.sum(jnp.where(is_label, -log_softmax(wide), 0), axis=1)
    return loss.astype(logits.dtype), (softmax(wide) - is_label).astype(logits.dtype)


@kernel("L2Loss")
def l2_loss(x: jax.Array) -> jax.Array:
    return (jnp.sum(jnp.square(widened(x))) / 2).astype(x.dtype)

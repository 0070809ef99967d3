"""Derivatives of layers and losses."""

from typing import Any, Unpack

import jax
import jax.numpy as jnp
from jax import lax

from tfbridge.kernels.common.formulas.normalization import BatchNorm
from tfbridge.kernels.common.windows import Pooling
from tfbridge.kernels.derivatives.registry import (
    Gradients,
    kernel_of,
    partial_gradient,
    pullback,
    surrogate,
)
from tfbridge.kernels.jax.networks.patches import Moves
from tfbridge.kernels.jax.operands import Arrays

partial_gradient("FusedBatchNorm", "FusedBatchNormV2", "FusedBatchNormV3", operands=3, results=1)
partial_gradient("CTCLoss", "CTCLossV2", results=1)


@surrogate("FusedBatchNormGrad", "FusedBatchNormGradV2", "FusedBatchNormGradV3")
def batch_norm_grad(
    dy: jax.Array, x: jax.Array, scale: jax.Array, *saved: jax.Array, **options: Unpack[BatchNorm]
) -> Any:
    """In training, the statistics are taken for those of `x`, whatever was saved."""
    forward = kernel_of("FusedBatchNorm")
    given = lax.stop_gradient(saved[:2])
    statistics = forward(x, scale, scale, *given, exponential_avg_factor=1, **options)[3:]
    return kernel_of("FusedBatchNormGrad")(dy, x, scale, *statistics, **options)[:3]


@surrogate("SoftmaxCrossEntropyWithLogits")
def cross_entropy(logits: jax.Array, labels: jax.Array) -> Arrays:
    """The slope is `softmax - labels`, also for labels whose sum is not 1."""
    logits, labels = jnp.broadcast_arrays(logits, labels)
    fixed = lax.stop_gradient(labels)
    by_logits = jax.nn.logsumexp(logits, 1) - jnp.sum(fixed * logits, 1)
    by_labels = jnp.sum((fixed - labels) * jax.nn.log_softmax(logits), 1)
    return by_logits + by_labels, jax.nn.softmax(logits)


@surrogate("SoftplusGrad")
def softplus_grad(gradients: jax.Array, x: jax.Array) -> jax.Array:
    return gradients * lax.logistic(x)


@surrogate("SoftsignGrad")
def softsign_grad(gradients: jax.Array, x: jax.Array) -> jax.Array:
    return gradients / jnp.square(x * jnp.sign(x) + 1)


def _register_3d_pool(op_type: str, gradient_op: str) -> None:
    """All the elements that tie for a maximum get its gradient, but only the first gives one."""

    @pullback(op_type)
    def pull(
        gradients: Arrays, results: Arrays, *operands: jax.Array, **pooling: Unpack[Pooling]
    ) -> Gradients:
        x, *rest = operands
        pooled = rest[0] if rest else results[0]
        pulled = kernel_of(gradient_op)(x, pooled, *gradients, **pooling)
        return (None, None, pulled) if rest else (pulled,)


_register_3d_pool("MaxPool3D", "MaxPool3DGrad")
_register_3d_pool("MaxPool3DGrad", "MaxPool3DGradGrad")
_register_3d_pool("MaxPool3DGradGrad", "MaxPool3DGrad")


@pullback("Dilation2D")
def dilation(gradients: Arrays, _: Arrays, *operands: Any, **moves: Unpack[Moves]) -> Gradients:
    """A tie goes to the first tap."""
    kernels = (kernel_of(f"Dilation2DBackprop{each}") for each in ("Input", "Filter"))
    return [each(*operands, *gradients, **moves) for each in kernels]


@pullback("BlockLSTM", "BlockLSTMV2")
def block_lstm(gradients: Arrays, results: Arrays, *operands: Any, use_peephole: bool) -> Gradients:
    """Only the cell and the output have gradients, which pass the clipping of the cell.

    TensorFlow takes the first version's order of gates for both.
    """
    arriving, backward = (gradients[1], gradients[-1]), kernel_of("BlockLSTMGrad")
    return None, *backward(*operands, *results, *arriving, use_peephole=use_peephole)

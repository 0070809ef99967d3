"""Losses, and the gradients of activations and other elementwise functions."""

from collections.abc import Callable

import numpy as np

from tfbridge.dialects.tf import Invalid
from tfbridge.kernels.common.expectations import (
    Tensor,
    common_shape,
    expect_one_shape,
    expect_rank,
    expect_shape,
)
from tfbridge.kernels.common.operands import on_numbers, widened
from tfbridge.kernels.common.registry import check, common_kernel, namespace

SELU_SCALE = 1.0507009873554805
SELU_SCALED_ALPHA = 1.7580993408473768


def _where(condition: Tensor, then: Tensor, otherwise: Tensor) -> Tensor:
    return namespace(condition).where(condition, then, otherwise)


# From the function's result `y` and the gradient `dy`. At a pole, a gradient of 0 stays 0.
_FROM_RESULT: dict[str, Callable[[Tensor, Tensor], Tensor]] = {
    "InvGrad": lambda y, dy: _where(dy == 0, 0, -dy * y.conj() ** 2),
    "ReciprocalGrad": lambda y, dy: _where(dy == 0, 0, -dy * y.conj() ** 2),
    "RsqrtGrad": lambda y, dy: _where(dy == 0, 0, -0.5 * (dy * y.conj()) * y.conj() ** 2),
    "SigmoidGrad": lambda y, dy: dy * y * (1 - y),
    "SqrtGrad": lambda y, dy: _where(dy == 0, 0, 0.5 * dy / y.conj()),
    "TanhGrad": lambda y, dy: dy * (1 - y * y),
}
# These take the gradient first, and then the activation's operand `x` or its result `y`.
_ACTIVATIONS: dict[str, Callable[[Tensor, Tensor], Tensor]] = {
    "EluGrad": lambda dy, y: _where(y < 0, dy * (y + 1), dy),
    "ReluGrad": lambda dy, x: dy * (x > 0),
    "Relu6Grad": lambda dy, x: dy * ((x > 0) & (x < 6)),
    "SeluGrad": lambda dy, y: dy * _where(y >= 0, SELU_SCALE, y + SELU_SCALED_ALPHA),
    "SoftplusGrad": lambda dy, x: dy / (namespace(x).exp(-x) + 1),
    "SoftsignGrad": lambda dy, x: dy / (abs(x) + 1) ** 2,
}


def _apply(formula: Callable[[Tensor, Tensor], Tensor], first: Tensor, second: Tensor) -> Tensor:
    expect_one_shape([first, second])
    return formula(widened(first), widened(second)).astype(first.dtype, copy=False)


def _register(op_type: str, formula: Callable[[Tensor, Tensor], Tensor]) -> None:
    @common_kernel(op_type, when=on_numbers)
    def gradient(first: Tensor, second: Tensor) -> Tensor:
        return _apply(formula, first, second)


for _name, _formula in (_FROM_RESULT | _ACTIVATIONS).items():
    _register(_name, _formula)


@common_kernel("LeakyReluGrad", when=on_numbers)
def leaky_relu_grad(gradients: Tensor, features: Tensor, *, alpha: float) -> Tensor:
    return _apply(lambda dy, x: _where(x > 0, dy, dy * alpha), gradients, features)


def _surprises(logits: Tensor) -> tuple[Tensor, Tensor]:
    """Minus the logarithm of each class's probability, and the probability."""
    xp = namespace(logits)
    centred = logits - logits.max(1, keepdims=True, initial=-np.inf)
    total = (powers := xp.exp(centred)).sum(1, keepdims=True)
    return xp.log(total) - centred, powers / total


@common_kernel("SoftmaxCrossEntropyWithLogits", when=on_numbers)
def cross_entropy(logits: Tensor, labels: Tensor) -> tuple[Tensor, Tensor]:
    """The loss of each row, and its gradient."""
    shape = common_shape(logits.shape, labels.shape)
    if len(shape) != 2:
        raise Invalid(f"needs logits and labels that broadcast to a matrix, not to {list(shape)}")
    surprises, chances = _surprises(namespace(logits).broadcast_to(widened(logits), shape))
    loss = (widened(labels) * surprises).sum(1)
    return loss.astype(logits.dtype), (chances - widened(labels)).astype(logits.dtype)


@common_kernel("SparseSoftmaxCrossEntropyWithLogits", when=on_numbers)
def sparse_cross_entropy(logits: Tensor, labels: Tensor) -> tuple[Tensor, Tensor]:
    expect_rank(logits, 2, "logits")
    expect_shape(labels, logits.shape[:1], "labels")
    if (classes := logits.shape[1]) == 0:
        raise Invalid("needs at least one class")
    check((labels >= 0) & (labels < classes), f"got the label {{}} for {classes} classes", labels)
    surprises, chances = _surprises(widened(logits))
    is_label = labels[:, None] == namespace(logits).arange(classes)
    loss = _where(is_label, surprises, 0).sum(1)
    return loss.astype(logits.dtype), (chances - is_label).astype(logits.dtype)


@common_kernel("L2Loss", when=on_numbers)
def l2_loss(x: Tensor) -> Tensor:
    return ((widened(x) ** 2).sum() / 2).astype(x.dtype)

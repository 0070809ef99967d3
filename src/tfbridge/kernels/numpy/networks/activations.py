"""Activations."""

from typing import Any

import numpy as np

from tfbridge.ir import Array, Operation
from tfbridge.kernels.common.expectations import expect_least_rank
from tfbridge.kernels.common.formulas.training import SELU_SCALE, SELU_SCALED_ALPHA
from tfbridge.kernels.common.operands import on_numbers, widened
from tfbridge.kernels.numpy.elementwise.mapping import elementwise, mapping
from tfbridge.kernels.numpy.reducing.axes import greatest, total
from tfbridge.kernels.numpy_registry import Known, Runner, numpy_kernel

# Converting Python's numbers takes half the time of a small array.
_HALF_LINES = {np.dtype(t): (np.array(0, t), np.array(np.inf, t)) for t in (np.float32, np.float64)}


def _positive(x: Array) -> Any:
    """Against a scalar, NumPy clips three times as fast as it takes a maximum."""
    return x.clip(*_HALF_LINES.get(x.dtype, (0, np.inf)))


def _negative_expm1(x: Array) -> Any:
    return np.expm1(x.clip(-np.inf, 0))


elementwise("Relu", _positive, on_integers=lambda x: np.maximum(x, 0))
elementwise("Relu6", lambda x: x.clip(0, 6))
elementwise("Elu", lambda x: _positive(x) + _negative_expm1(x))
elementwise("Selu", lambda x: SELU_SCALE * _positive(x) + SELU_SCALED_ALPHA * _negative_expm1(x))
elementwise("Softplus", lambda x: _positive(x) + np.log1p(np.exp(-np.abs(x))))
elementwise("Softsign", lambda x: x / (np.abs(x) + 1))


@numpy_kernel("LeakyRelu", when=on_numbers)
def leaky_relu(op: Operation, known: Known, *, alpha: float) -> Runner:
    if 0 < alpha <= 1:  # Selecting is several times slower.
        return mapping(op, lambda x: np.maximum(x, x * alpha))
    return mapping(op, lambda x: np.where(x > 0, x, x * alpha))


def _centred(logits: Array) -> Any:
    if not logits.ndim:
        expect_least_rank(logits, 1, "logits")
    logits = widened(logits)
    return logits - greatest(logits, (-1,), logits.dtype, True)


@numpy_kernel("Softmax", when=on_numbers)
def softmax(logits: Array) -> Array:
    if logits.ndim and logits.size == logits.shape[-1] > 0 and logits.itemsize >= 4:
        # One row, as in most small calls. Scalars broadcast in half the time.
        row: Array = np.exp(logits - logits.flat[logits.argmax()])
        row /= np.add.reduce(row, None)
        return row
    powers: Array = np.exp(centred := _centred(logits), out=centred)
    powers /= total(powers, (-1,), powers.dtype, True)
    return powers


@numpy_kernel("LogSoftmax", when=on_numbers)
def log_softmax(logits: Array) -> Array:
    centred: Array = _centred(logits)
    centred -= np.log(total(np.exp(centred), (-1,), centred.dtype, True))
    return centred

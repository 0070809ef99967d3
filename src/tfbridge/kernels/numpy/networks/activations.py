"""Activations."""

from typing import Any

import numpy as np

from tfbridge.ir import Array, Operation
from tfbridge.kernels.common.expectations import expect_least_rank
from tfbridge.kernels.common.operands import on_numbers, widened
from tfbridge.kernels.numpy.elementwise.mapping import elementwise, mapping
from tfbridge.kernels.numpy_registry import Known, Runner, numpy_kernel

elementwise("Relu", lambda x: np.maximum(x, 0))
elementwise("Relu6", lambda x: x.clip(0, 6))
elementwise("Elu", lambda x: np.maximum(x, 0) + np.expm1(np.minimum(x, 0)))
elementwise("Softplus", lambda x: np.maximum(x, 0) + np.log1p(np.exp(-np.abs(x))))
elementwise("Softsign", lambda x: x / (np.abs(x) + 1))


@numpy_kernel("LeakyRelu", when=on_numbers)
def leaky_relu(op: Operation, known: Known, *, alpha: float) -> Runner:
    if 0 < alpha <= 1:  # Selecting is several times slower.
        return mapping(op, lambda x: np.maximum(x, x * alpha))
    return mapping(op, lambda x: np.where(x > 0, x, x * alpha))


def _centred(logits: Array) -> Any:
    expect_least_rank(logits, 1, "logits")
    logits = widened(logits)
    return logits - np.maximum.reduce(logits, -1, keepdims=True, initial=-np.inf)


@numpy_kernel("Softmax", when=on_numbers)
def softmax(logits: Array) -> Array:
    powers: Array = np.exp(centred := _centred(logits), out=centred)
    powers /= np.add.reduce(powers, -1, keepdims=True)
    return powers


@numpy_kernel("LogSoftmax", when=on_numbers)
def log_softmax(logits: Array) -> Array:
    centred: Array = _centred(logits)
    centred -= np.log(np.add.reduce(np.exp(centred), -1, keepdims=True))
    return centred

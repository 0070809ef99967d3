"""Computing an op's results at compile time."""

from collections.abc import Callable, Sequence
from functools import cache
from importlib import import_module

from tfbridge.ir import Array, DenseElements, Operation, Value, constant_attribute

Evaluate = Callable[[Operation, Sequence[Array]], list[Array] | None]

_folding = cache(lambda: import_module("tfbridge.kernels.folding"))
"""The kernels lie above the dialects, so they are named here and loaded when an op first folds."""


def can_evaluate(op: Operation) -> bool:
    """Whether NumPy can compute the op from its operands alone."""
    return bool(_folding().can_evaluate(op))


def evaluate_with_numpy(op: Operation, operands: Sequence[Array]) -> list[Array] | None:
    """None leaves the op for run time, which reports a fault only if the op is reached."""
    results: list[Array] | None = _folding().evaluate(op, operands)
    return results


def constant_array(value: Value) -> Array | None:
    """The value of a constant op's result. Do not write to it."""
    attribute = constant_attribute(value)
    return attribute.array if isinstance(attribute, DenseElements) else None


def constant_ints(value: Value) -> list[int] | None:
    """A constant's integers, flattened."""
    return flat_ints(constant_array(value))


def flat_ints(array: Array | None) -> list[int] | None:
    """None unless it is an array of integers."""
    return None if array is None or array.dtype.kind not in "iu" else array.ravel().tolist()

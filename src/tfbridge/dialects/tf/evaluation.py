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


def constant_axes(value: Value, rank: int) -> list[int] | None:
    """Counted from the front. None unless all lie within the rank."""
    axes = constant_ints(value)
    if axes is None or not all(-rank <= axis < rank for axis in axes):
        return None
    return [axis % rank for axis in axes]


def constant_permutation(transpose: Operation) -> list[int] | None:
    """None unless it names each axis of the operand once."""
    x, order = transpose.operands
    rank = len(constant_ints(order) or ()) if x.type.rank is None else x.type.rank
    axes = constant_axes(order, rank)
    return axes if axes is not None and sorted(axes) == list(range(rank)) else None


def constant_paddings(pad: Operation) -> Array | None:
    """None unless there is a pair for each axis of the operand."""
    edges = constant_array(pad.operands[1])
    return edges if edges is not None and edges.shape == (pad.operands[0].type.rank, 2) else None


def flat_ints(array: Array | None) -> list[int] | None:
    """None unless it is an array of integers."""
    return None if array is None or array.dtype.kind not in "iu" else array.ravel().tolist()

"""Shape arithmetic on the symbolic sizes of `jax.export`, which object arrays hold."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Sequence
from typing import Any

import jax
import numpy as np
from jax.errors import InconclusiveDimensionOperation

from tfbridge.dialects import tf
from tfbridge.dialects.tf import traits
from tfbridge.dialects.tf.calling import Invalid, as_results
from tfbridge.dialects.tf.evaluation import find_evaluator
from tfbridge.ir import Array, Operation, Type

_MEASURES: dict[str, Callable[[tuple[Any, ...]], Any]] = {
    "tf.Shape": list,
    "tf.ShapeN": list,
    "tf.Size": math.prod,
    "tf.Rank": len,
}


def _equal(a: Any, b: Any) -> bool:
    """JAX's `==` says False where it cannot tell, but its other comparisons raise."""
    return bool(a >= b and a <= b)


_ELEMENTWISE: dict[str, Callable[..., Any]] = {
    "tf.Add": operator.add,
    "tf.AddV2": operator.add,
    "tf.Equal": _equal,
    "tf.FloorDiv": operator.floordiv,
    "tf.FloorMod": operator.mod,
    "tf.Greater": operator.gt,
    "tf.GreaterEqual": operator.ge,
    "tf.Less": operator.lt,
    "tf.LessEqual": operator.le,
    "tf.Maximum": jax.core.max_dim,
    "tf.Minimum": jax.core.min_dim,
    "tf.Mul": operator.mul,
    "tf.Neg": operator.neg,
    "tf.NotEqual": lambda a, b: not _equal(a, b),
    "tf.SelectV2": lambda condition, a, b: a if condition else b,
    "tf.Sub": operator.sub,
}
_REDUCTIONS: dict[str, np.ufunc] = {"tf.Prod": np.multiply, "tf.Sum": np.add}
# The evaluator of BroadcastArgs only compares sizes with 1 and with each other.
_MOVED = {**traits.MOVES_ELEMENTS, "tf.BroadcastArgs": slice(None)}


def has_symbols(array: Array, type: Type) -> bool:
    return bool(array.dtype == object and type.dtype != object)


def measure(op: Operation, operands: Sequence[Any]) -> list[Array] | None:
    """The results of an op that reads only shapes, which are known even of tracers."""
    if (function := _MEASURES.get(op.name)) is None:
        return None
    return _settled(op, [function(operand.shape) for operand in operands])


def evaluate(op: Operation, operands: Sequence[Array]) -> list[Array] | None:
    """None leaves the op to its kernel, and the sizes to run time."""
    try:
        results = _evaluate(op, operands)
    except (Invalid, InconclusiveDimensionOperation, ValueError, IndexError, ArithmeticError):
        return None
    return None if results is None else _settled(op, results)


def _evaluate(op: Operation, operands: Sequence[Array]) -> list[Any] | None:
    if function := _ELEMENTWISE.get(op.name):
        return [np.frompyfunc(function, len(operands), 1)(*operands)]
    if op.name == "tf.Cast" and op.result.type.dtype in (np.int32, np.int64):
        return list(operands)
    symbolic = {number for number, operand in enumerate(operands) if operand.dtype == object}
    if op.name in _REDUCTIONS and symbolic == {0}:
        axes, keeps = tuple(operands[1].reshape(-1).tolist()), tf.attribute(op, "keep_dims")
        return [_REDUCTIONS[op.name].reduce(operands[0], axes, keepdims=keeps)]
    moved = range(len(operands))[_MOVED.get(op.name, slice(0))]
    if symbolic.issubset(moved) and (mover := find_evaluator(op.name)):
        return as_results(mover.function(*mover.grouped(op, operands), **mover.keywords(op)))
    return None


def _settled(op: Operation, results: Sequence[Any]) -> list[Array]:
    """A result in which no symbol is left becomes a plain array."""
    arrays = [np.asarray(each, object) for each in results]
    return [
        array if any(map(jax.export.is_symbolic_dim, array.flat)) else array.astype(type.dtype)
        for array, type in zip(arrays, op.result_types, strict=True)
    ]

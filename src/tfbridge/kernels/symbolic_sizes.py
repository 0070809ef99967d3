"""Shape arithmetic on the symbolic sizes of `jax.export`, which object arrays hold."""

from __future__ import annotations

import ast
import functools
import operator
from collections.abc import Callable, Sequence
from typing import Any

import jax
import numpy as np
from jax.errors import InconclusiveDimensionOperation

from tfbridge.dialects import tf
from tfbridge.dialects.tf import traits
from tfbridge.dialects.tf.calling import Invalid, as_results
from tfbridge.ir import Array, Block, Builder, Operation, TensorType, Type
from tfbridge.kernels.numpy_registry import find_numpy_kernel
from tfbridge.kernels.symbol_names import substituted, symbols_in


def _equal(a: Any, b: Any) -> bool:
    """JAX's `==` says False where it cannot tell, but its other comparisons raise."""
    return bool(a >= b and a <= b)


# Where JAX's symbols need more than the Python operator that NumPy applies to objects.
_SYMBOLIC: dict[str, Callable[..., Any]] = {
    "tf.Equal": _equal,
    "tf.NotEqual": lambda a, b: not _equal(a, b),
    "tf.Maximum": jax.core.max_dim,
    "tf.Minimum": jax.core.min_dim,
    "tf.Relu": lambda size: jax.core.max_dim(size, 0),
}
_ARITHMETIC = traits.family("BroadcastArgs Cast FloorDiv FloorMod Mul Neg Sub")
# The operands in which an op's NumPy kernel can work on symbols.
_MAY_HOLD_SYMBOLS = {
    **traits.MOVES_ELEMENTS,
    **dict.fromkeys(_ARITHMETIC | traits.ADDITION | traits.COMPARISON, slice(None)),
    **dict.fromkeys(traits.family("Prod Sum"), slice(1)),
    "tf.SelectV2": slice(1, None),
}
_OPERATORS: dict[object, Callable[..., Any]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Pow: operator.pow,
    ast.USub: operator.neg,
    "floordiv": operator.floordiv,
    "mod": operator.mod,
    "max": jax.core.max_dim,
    "min": jax.core.min_dim,
}


def size_with(size: Any, value_of: Callable[[str], Any]) -> Any:
    """The size with other values for its symbols. JAX's own parser would not divide them out."""

    def worked_out(node: ast.expr) -> Any:
        if isinstance(node, ast.BinOp):
            return _OPERATORS[type(node.op)](worked_out(node.left), worked_out(node.right))
        if isinstance(node, ast.UnaryOp):
            return _OPERATORS[type(node.op)](worked_out(node.operand))
        if isinstance(node, ast.Call):
            return _OPERATORS[ast.unparse(node.func)](*map(worked_out, node.args))
        return value_of(node.id[1:]) if isinstance(node, ast.Name) else ast.literal_eval(node)

    escaped = {name: f"_{name}" for name in symbols_in([size])}  # One may be a keyword of Python.
    text = substituted(str(size), escaped).replace("^", "**")
    return worked_out(ast.parse(text, mode="eval").body)


def has_symbols(array: Array, type: Type) -> bool:
    return bool(array.dtype == object and type.dtype != object)


def measure(op: Operation, operands: Sequence[Any]) -> list[Array] | None:
    """The results of an op that reads only shapes, which are known even of tracers."""
    results = _on_objects(op, operands) if op.name in traits.SHAPE_QUERY else None
    return None if results is None else _settled(op, results)


def evaluate(op: Operation, operands: Sequence[Array]) -> list[Array] | None:
    """None leaves the op to its kernel, and the sizes to run time."""
    try:
        results = _evaluate(op, operands)
    except (Invalid, InconclusiveDimensionOperation, ValueError, IndexError, ArithmeticError):
        return None
    return None if results is None else _settled(op, results)


def _evaluate(op: Operation, operands: Sequence[Array]) -> list[Any] | None:
    if function := _SYMBOLIC.get(op.name):
        return [np.frompyfunc(function, len(operands), 1)(*operands)]
    extreme = _SYMBOLIC.get(traits.COMBINER.get(op.name, ""))
    if extreme and operands[0].ndim == operands[1].size == 1:
        found = functools.reduce(extreme, operands[0])
        return [np.full((1,) * tf.attribute(op, "keep_dims"), found, object)]
    if op.name == "tf.Cast" and op.result.type.dtype not in (np.int32, np.int64):
        return None
    symbolic = {number for number, operand in enumerate(operands) if operand.dtype == object}
    allowed = range(len(operands))[_MAY_HOLD_SYMBOLS.get(op.name, slice(0))]
    return _on_objects(op, operands) if symbolic.issubset(allowed) else None


def _on_objects(op: Operation, operands: Sequence[Any]) -> list[Any] | None:
    """Runs the NumPy kernel for a twin of the op whose results are arrays of objects."""
    if (kernel := find_numpy_kernel(op)) is None:
        return None
    block, objects = Block(), [TensorType(None, tf.string)] * len(op.results)
    arguments = [block.add_argument(each) for each in op.operand_types]
    twin = Builder.at_end(block).create(op.name, arguments, objects, dict(op.attributes))
    return as_results(kernel.plan(twin, None, [None] * len(operands))(*operands))


def _settled(op: Operation, results: Sequence[Any]) -> list[Array]:
    """A result in which no symbol is left becomes a plain array."""
    arrays = [np.asarray(each, object) for each in results]
    return [
        array if any(map(jax.export.is_symbolic_dim, array.flat)) else array.astype(type.dtype)
        for array, type in zip(arrays, op.result_types, strict=True)
    ]

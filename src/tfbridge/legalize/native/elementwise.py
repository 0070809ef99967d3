"""Arithmetic, comparison, logic and casts."""

from collections.abc import Callable
from functools import reduce
from typing import Any

import numpy as np

from tfbridge.dialects.stablehlo.builder import Declined, HloBuilder
from tfbridge.dialects.tf import dimensions
from tfbridge.dialects.tf.calling import Invalid
from tfbridge.dialects.tf.counterparts import COMPARISONS, MNEMONICS
from tfbridge.ir import ComplexType, Value, i1, numeric_type
from tfbridge.legalize.native import lowering
from tfbridge.legalize.native.operands import kind_of, require, widened

# The ops that are one HLO op, by the kinds of element for which the two agree.
_UNARY = {
    "b": "LogicalNot",
    "f": "Ceil Cos Erf Erfc Exp Expm1 Floor Log Log1p Round Rsqrt Sigmoid Sin Sqrt Tanh",
    "if": "Abs Neg",
}
_BINARY = {
    "b": "LogicalAnd LogicalOr",
    "f": "Div Pow RealDiv",
    "iuf": "Add AddV2 Maximum Minimum Mul Sub",
}


def _unary(mnemonic: str, kinds: str) -> Callable[..., Value]:
    name = f"chlo.{mnemonic}" if mnemonic in ("erf", "erfc") else f"stablehlo.{mnemonic}"

    def lower(b: HloBuilder, x: Value) -> Value:
        require(kinds, x)
        return b.value(name, [x], x.type)

    return lower


def _binary(mnemonic: str, kinds: str) -> Callable[..., Value]:
    def lower(b: HloBuilder, x: Value, y: Value) -> Value:
        require(kinds, x, y)
        return b.binary(mnemonic, x, y)

    return lower


def _comparison(direction: str) -> Callable[..., Value]:
    def lower(b: HloBuilder, x: Value, y: Value) -> Value:
        require("biuf", x, y)
        return b.compare(direction, x, y)

    return lower


for _make, _table in ((_unary, _UNARY), (_binary, _BINARY)):
    for _kinds, _op_types in _table.items():
        for _op_type in _op_types.split():
            lowering(_op_type, any_shape=True)(_make(MNEMONICS[_op_type], _kinds))
for _direction, _op_type in COMPARISONS.items():
    lowering(_op_type, any_shape=True)(_comparison(_direction))


@lowering("Square", any_shape=True)
def square(b: HloBuilder, x: Value) -> Value:
    require("iuf", x)
    return b.multiply(x, x)


@lowering("SquaredDifference", any_shape=True)
def squared_difference(b: HloBuilder, x: Value, y: Value) -> Value:
    require("iuf", x, y)
    return square(b, b.subtract(x, y))


@lowering("Reciprocal", any_shape=True)
def reciprocal(b: HloBuilder, x: Value) -> Value:
    require("f", x)
    return b.divide(1, x)


@lowering("AddN")
def add_n(b: HloBuilder, terms: list[Value]) -> Value:
    require("iuf", *terms)
    if len({term.type for term in terms}) > 1:
        raise Invalid("needs operands of one shape")
    return b.convert(reduce(b.add, [widened(b, term) for term in terms]), terms[0].type.element)


@lowering("Cast", any_shape=True)
def cast(b: HloBuilder, x: Value, *, DstT: np.dtype[Any]) -> Value:
    if kind_of(x) == "?" or DstT.kind == "O" or isinstance(numeric_type(DstT), ComplexType):
        raise Declined(f"has no native lowering from {x.type.element} to {DstT}")
    if kind_of(x) == "f" and DstT.kind in "iu":
        raise Declined("has no native lowering from floats to integers")
    target = numeric_type(DstT)
    return b.compare("NE", x, 0) if target is i1 else b.convert(x, target)


@lowering("Select")
def select(b: HloBuilder, condition: Value, x: Value, y: Value) -> Value:
    """A vector as the condition chooses whole rows."""
    shape = x.type.dims
    if y.type is not x.type or condition.type.dims not in ((), shape[:1], shape):
        raise Invalid(f"cannot choose between {x.type} and {y.type} by {condition.type}")
    return b.select(b.broadcast(condition, shape, range(len(condition.type.dims))), x, y)


@lowering("SelectV2")
def select_v2(b: HloBuilder, condition: Value, x: Value, y: Value) -> Value:
    merged = dimensions.broadcast(condition.type.shape, x.type.shape, y.type.shape)
    shape = x.type.with_shape(merged).dims
    return b.select(b.broadcast(condition, shape), b.broadcast(x, shape), b.broadcast(y, shape))

"""Arithmetic, comparison, logic and casts."""

from collections.abc import Callable
from functools import reduce
from typing import Any

import numpy as np

from tfbridge.dialects.stablehlo.builder import Declined, HloBuilder
from tfbridge.dialects.tf import dimensions
from tfbridge.dialects.tf.calling import Invalid
from tfbridge.ir import ComplexType, Value, i1, numeric_type
from tfbridge.legalize.native import lowering
from tfbridge.legalize.native.operands import kind_of, require, widened

# The op, what it becomes, and the kinds of element for which the two agree.
_UNARY = [
    ("Abs", "stablehlo.abs", "if"),
    ("Ceil", "stablehlo.ceil", "f"),
    ("Cos", "stablehlo.cosine", "f"),
    ("Erf", "chlo.erf", "f"),
    ("Erfc", "chlo.erfc", "f"),
    ("Exp", "stablehlo.exponential", "f"),
    ("Expm1", "stablehlo.exponential_minus_one", "f"),
    ("Floor", "stablehlo.floor", "f"),
    ("Log", "stablehlo.log", "f"),
    ("Log1p", "stablehlo.log_plus_one", "f"),
    ("LogicalNot", "stablehlo.not", "b"),
    ("Neg", "stablehlo.negate", "if"),
    ("Round", "stablehlo.round_nearest_even", "f"),
    ("Rsqrt", "stablehlo.rsqrt", "f"),
    ("Sigmoid", "stablehlo.logistic", "f"),
    ("Sin", "stablehlo.sine", "f"),
    ("Sqrt", "stablehlo.sqrt", "f"),
    ("Tanh", "stablehlo.tanh", "f"),
]
_BINARY = [
    ("Add", "add", "iuf"),
    ("AddV2", "add", "iuf"),
    ("Div", "divide", "f"),
    ("LogicalAnd", "and", "b"),
    ("LogicalOr", "or", "b"),
    ("Maximum", "maximum", "iuf"),
    ("Minimum", "minimum", "iuf"),
    ("Mul", "multiply", "iuf"),
    ("Pow", "power", "f"),
    ("RealDiv", "divide", "f"),
    ("Sub", "subtract", "iuf"),
]
_COMPARISONS = {
    "Equal": "EQ",
    "Greater": "GT",
    "GreaterEqual": "GE",
    "Less": "LT",
    "LessEqual": "LE",
    "NotEqual": "NE",
}


def _unary(name: str, kinds: str) -> Callable[..., Value]:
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


for _op_type, _target, _kinds in _UNARY:
    lowering(_op_type, any_shape=True)(_unary(_target, _kinds))
for _op_type, _target, _kinds in _BINARY:
    lowering(_op_type, any_shape=True)(_binary(_target, _kinds))
for _op_type, _target in _COMPARISONS.items():
    lowering(_op_type, any_shape=True)(_comparison(_target))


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

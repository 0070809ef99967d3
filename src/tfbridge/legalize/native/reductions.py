"""Reductions, and softmax."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from tfbridge.dialects.stablehlo.builder import HloBuilder
from tfbridge.dialects.tf.calling import Const
from tfbridge.ir import Value
from tfbridge.kernels.common.operands import axis_in, distinct_axes
from tfbridge.legalize.native import lowering
from tfbridge.legalize.native.operands import kind_of, require, widened


def lowest(x: Value) -> Any:
    return -math.inf if kind_of(x) == "f" else np.iinfo(x.type.dtype).min


def highest(x: Value) -> Any:
    return math.inf if kind_of(x) == "f" else np.iinfo(x.type.dtype).max


# The op, what combines two elements, its identity, and the kinds of element it is for.
_REDUCTIONS: list[tuple[str, str, Callable[[Value], Any], str]] = [
    ("All", "and", lambda _: True, "b"),
    ("Any", "or", lambda _: False, "b"),
    ("Max", "maximum", lowest, "iuf"),
    ("Min", "minimum", highest, "iuf"),
    ("Prod", "multiply", lambda _: 1, "iuf"),
    ("Sum", "add", lambda _: 0, "iuf"),
]


def _like(b: HloBuilder, reduced: Value, x: Value, axes: Sequence[int], keep_dims: bool) -> Value:
    if keep_dims:
        reduced = b.reshape(reduced, (1 if at in axes else s for at, s in enumerate(x.type.dims)))
    return b.convert(reduced, x.type.element)


def _reduction(mnemonic: str, identity: Callable[[Value], Any], kinds: str) -> Callable[..., Value]:
    def lower(b: HloBuilder, x: Value, axes: Const, *, keep_dims: bool) -> Value:
        require(kinds, x)
        along = distinct_axes(axes, len(x.type.dims))
        return _like(b, b.reduce(mnemonic, widened(b, x), identity(x), along), x, along, keep_dims)

    return lower


for _op_type, _mnemonic, _identity, _kinds in _REDUCTIONS:
    lowering(_op_type)(_reduction(_mnemonic, _identity, _kinds))


@lowering("Mean")
def mean(b: HloBuilder, x: Value, axes: Const, *, keep_dims: bool) -> Value:
    require("f", x)
    along = distinct_axes(axes, len(x.type.dims))
    count = math.prod(x.type.dims[axis] for axis in along)
    return _like(b, b.divide(b.reduce("add", widened(b, x), 0, along), count), x, along, keep_dims)


def _over_last_axis(b: HloBuilder, mnemonic: str, x: Value, identity: float) -> Value:
    last = axis_in(-1, len(x.type.dims))
    return _like(b, b.reduce(mnemonic, x, identity, [last]), x, [last], keep_dims=True)


def _shifted(b: HloBuilder, logits: Value) -> Value:
    """So that the largest is 0, and no exponential overflows."""
    require("f", logits)
    wide = widened(b, logits)
    return b.subtract(wide, _over_last_axis(b, "maximum", wide, -math.inf))


@lowering("Softmax")
def softmax(b: HloBuilder, logits: Value) -> Value:
    powers = b.unary("exponential", _shifted(b, logits))
    return b.convert(b.divide(powers, _over_last_axis(b, "add", powers, 0)), logits.type.element)


@lowering("LogSoftmax")
def log_softmax(b: HloBuilder, logits: Value) -> Value:
    shifted = _shifted(b, logits)
    total = _over_last_axis(b, "add", b.unary("exponential", shifted), 0)
    return b.convert(b.subtract(shifted, b.unary("log", total)), logits.type.element)

"""Elementwise functions of several operands: arithmetic, comparison, bits and selection."""

import functools
import math
from typing import Any

import numpy as np

from tfbridge.dialects.tf import Invalid
from tfbridge.dialects.tf.ops.selection import selected_shape
from tfbridge.ir import Array, Operation
from tfbridge.kernels.common.arithmetic import shift_count, truncated_quotient
from tfbridge.kernels.common.expectations import expect_one_shape, expect_shape_in
from tfbridge.kernels.common.operands import on_numbers, widened
from tfbridge.kernels.numpy.elementwise.casts import complex_of
from tfbridge.kernels.numpy.elementwise.mapping import (
    Formula,
    elementwise,
    in_float64,
    mapping,
    on_strings_too,
)
from tfbridge.kernels.numpy.state.variants import add_variants
from tfbridge.kernels.numpy_registry import Known, Runner, numpy_kernel


def _dividing(formula: Formula) -> Formula:
    def divide(x: Array, y: Array) -> Any:
        result = formula(x, y)
        if np.count_nonzero(y) != y.size and x.size:
            raise Invalid("divides an integer by zero")
        return result

    return divide


truncating_divide = _dividing(truncated_quotient)


def _floor_mod(x: Array, y: Array) -> Any:
    rest = np.fmod(x, y)
    return np.where((rest != 0) & ((rest < 0) != (y < 0)), rest + y, rest)


def _integer_power(x: Array, y: Array) -> Any:
    if x.size and (least := y.min(initial=0)) < 0:
        raise Invalid(f"raises an integer to the negative power {least}")
    return np.power(x, y)


def _squared_difference(x: Array, y: Array) -> Any:
    difference = x - y
    difference *= difference.conj() if x.dtype.kind == "c" else difference
    return difference


_FORMULAS: dict[str, Formula] = {
    "Atan2": np.arctan2,
    "BitwiseAnd": np.bitwise_and,
    "BitwiseOr": np.bitwise_or,
    "BitwiseXor": np.bitwise_xor,
    "Greater": np.greater,
    "GreaterEqual": np.greater_equal,
    "LeftShift": lambda x, y: x << shift_count(y),
    "Less": np.less,
    "LessEqual": np.less_equal,
    "LogicalAnd": np.logical_and,
    "LogicalOr": np.logical_or,
    "Maximum": np.maximum,
    "Minimum": np.minimum,
    "Mul": np.multiply,
    "MulNoNan": lambda x, y: np.where(y == 0, 0, x * y),
    "RightShift": lambda x, y: x >> shift_count(y),
    "SquaredDifference": _squared_difference,
    "Sub": np.subtract,
    "Xdivy": lambda x, y: np.where(x == 0, 0, x / y),
    "Xlog1py": lambda x, y: np.where(x == 0, 0, x * np.log1p(y)),
    "Xlogy": lambda x, y: np.where(x == 0, 0, x * np.log(y)),
}
for _name, _formula in _FORMULAS.items():
    elementwise(_name, _formula)
elementwise("Add AddV2", np.add, when=on_strings_too)
elementwise("SelectV2", np.where, widens=False, when=on_strings_too)
elementwise("Div RealDiv", np.divide, on_integers=truncating_divide)
elementwise("Mod TruncateMod", np.fmod, on_integers=_dividing(np.fmod))
elementwise("FloorMod", _floor_mod, on_integers=_dividing(np.remainder))
elementwise("NextAfter", np.nextafter, widens=False)
elementwise(
    "DivNoNan",
    lambda x, y: np.where(y == 0, 0, x / y),
    on_complex=lambda x, y: np.where((y == 0) | (x * y.conj() == 0), 0, x / y),
)
# These round the quotient to the operands' type first, as TensorFlow's kernels do.
elementwise(
    "FloorDiv", lambda x, y: np.floor(x / y), on_integers=_dividing(np.floor_divide), widens=False
)
elementwise(
    "TruncateDiv", lambda x, y: np.trunc(x / y), on_integers=truncating_divide, widens=False
)


_POWERS: dict[float, Formula] = {2: lambda x, _: x * x, 3: lambda x, _: x * x * x}


@numpy_kernel("Pow", when=on_numbers)
def power(op: Operation, known: Known) -> Runner:
    if op.result.type.dtype.kind in "iu":
        return mapping(op, _integer_power)
    exponent = known[1].item() if known[1] is not None and not known[1].ndim else math.nan
    return mapping(op, _POWERS.get(exponent) or in_float64(np.power))


@numpy_kernel("ApproximateEqual", when=on_numbers)
def approximate_equal(op: Operation, known: Known, *, tolerance: float) -> Runner:
    return mapping(
        op,
        lambda x, y: (gap := np.abs(x - y)) <= np.array(tolerance).astype(gap.dtype),
        widens=False,
    )


@numpy_kernel("Equal", "NotEqual", when=on_strings_too)
def equality(op: Operation, known: Known, *, incompatible_shape_error: bool) -> Runner:
    is_negated = op.name == "tf.NotEqual"
    compare = mapping(op, np.not_equal if is_negated else np.equal)

    def lenient(x: Array, y: Array) -> Any:
        pairs = zip(x.shape[::-1], y.shape[::-1], strict=False)
        fits = all(a == b or 1 in (a, b) for a, b in pairs)
        return compare(x, y) if fits else np.array(is_negated)

    return compare if incompatible_shape_error else lenient


@numpy_kernel("AddN", "AccumulateNV2", ignores=["shape"], when=on_strings_too)
def add_n(inputs: list[Array]) -> Array:
    expect_one_shape(inputs)
    if inputs[0].dtype.hasobject or len(inputs) == 1:
        return functools.reduce(add_variants, inputs)
    total: Array = widened(inputs[0]) + widened(inputs[1])
    for each in inputs[2:]:
        total += widened(each)
    return total


@numpy_kernel("ClipByValue", when=on_numbers)
def clip_by_value(x: Array, low: Array, high: Array) -> Any:
    """A NaN in `x` stays, and one in a bound does not bind."""
    expect_shape_in(low, "clip_value_min", (), x.shape)
    expect_shape_in(high, "clip_value_max", (), x.shape)
    if x.dtype.kind == "c":
        real = clip_by_value(x.real, low.real, high.real)
        return complex_of(real, clip_by_value(x.imag, low.imag, high.imag))
    if np.count_nonzero(low != low) or np.count_nonzero(high != high):
        x = np.where(high < x, high, x)
        return np.where(x < low, low, x)
    is_ordered = not low.ndim and not high.ndim and low <= high
    return x.clip(low, high) if is_ordered else np.maximum(np.minimum(x, high), low)


@numpy_kernel("Select")
def select(condition: Array, then: Array, otherwise: Array) -> Array:
    """A vector condition chooses whole rows."""
    if not condition.shape == then.shape == otherwise.shape:
        selected_shape(condition.shape, then.shape, otherwise.shape)
        condition = condition.reshape(condition.shape + (1,) * (then.ndim - condition.ndim))
    return np.where(condition, then, otherwise)

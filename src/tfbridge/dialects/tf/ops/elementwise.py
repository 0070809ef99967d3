"""Shape rules and evaluators of the ops that work on each element alone."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from tfbridge.dialects.tf import traits
from tfbridge.dialects.tf.arguments import attribute
from tfbridge.dialects.tf.calling import Invalid
from tfbridge.dialects.tf.dimensions import broadcast, common_shape
from tfbridge.dialects.tf.evaluation import evaluator
from tfbridge.dialects.tf.inference import Known, shape_rule
from tfbridge.dialects.tf.op_defs import tf_names
from tfbridge.dialects.tf.ops.common_rules import shape_of_operand
from tfbridge.ir import Array, Operation, Shape

shape_rule(*traits.UNARY, "tf.ClipByValue")(shape_of_operand(0))


@shape_rule(*traits.SAME_SHAPES, "tf.Cross")
def _one_shape(op: Operation, known: Known) -> Shape:
    return common_shape((type.shape for type in op.operand_types), "each operand")


@shape_rule(*traits.BROADCASTING - traits.EQUALITY)
def broadcast_shape(op: Operation, known: Known | None = None) -> Shape:
    return broadcast(*[operand.type.shape for operand in op.operands])


@shape_rule(*traits.EQUALITY)
def _equality_shape(op: Operation, known: Known) -> Shape:
    if attribute(op, "incompatible_shape_error"):
        return broadcast_shape(op)
    # Shapes that do not broadcast give one scalar, so the rank is open while they may not.
    x, y = (type.shape for type in op.operand_types)
    if x is None or y is None:
        return None
    pairs = list(zip(reversed(x), reversed(y), strict=False))
    if any(None in pair and 1 not in pair for pair in pairs):
        return None
    return broadcast(x, y) if all(a == b or 1 in (a, b) for a, b in pairs) else ()


def is_half(dtype: np.dtype[Any]) -> bool:
    return dtype.itemsize == 2 and dtype.name in ("float16", "bfloat16")


def widened(x: Array) -> Array:
    """TensorFlow computes with 16-bit floats in 32 bits, and rounds once."""
    return x.astype(np.float32) if is_half(x.dtype) else x


def per_element(function: Callable[..., Any], *operands: Array) -> Array:
    """Applies a function once for all the elements that repeat, so that splats stay cheap."""
    try:
        if not any(0 in each.strides for each in operands):
            return np.asarray(function(*operands))
        shape = np.broadcast_shapes(*[each.shape for each in operands])
        return np.broadcast_to(function(*map(_without_repeats, operands)), shape)
    except (TypeError, AttributeError):  # NumPy asks objects for a method of the function's name.
        raise Invalid("does not take operands of these types") from None


def _without_repeats(x: Array) -> Array:
    return x[(*[slice(None if stride else 1) for stride in x.strides], ...)]


def _in_own_type(function: Callable[..., Any]) -> Callable[..., Array]:
    def compute(*operands: Array) -> Array:
        return np.asarray(function(*map(widened, operands)), operands[0].dtype)

    return lambda *operands: per_element(compute, *operands)


def _precisely(function: Callable[..., Any]) -> Callable[..., Any]:
    """NumPy's 32-bit versions are off by a digit or two, and differ between processors."""
    return lambda *xs: function(*[x.astype(np.float64) if x.dtype.kind == "f" else x for x in xs])


def _is_integer(x: Array) -> bool:
    return x.dtype.kind in "iu"


def _divisor(y: Array) -> Array:
    if _is_integer(y) and not y.all():
        raise Invalid("divides an integer by zero")
    return y


def divide(x: Array, y: Array) -> Any:
    """Integers round towards zero."""
    return (x - np.fmod(x, _divisor(y))) // y if _is_integer(x) else x / y


def _floor_divide(x: Array, y: Array) -> Any:
    return x // _divisor(y) if _is_integer(x) else np.floor(widened(np.asarray(x / y)))


def _truncate_divide(x: Array, y: Array) -> Any:
    return divide(x, y) if _is_integer(x) else np.trunc(widened(np.asarray(x / y)))


def _floor_mod(x: Array, y: Array) -> Any:
    rest = np.fmod(x, _divisor(y))
    return np.where((rest != 0) & ((rest < 0) != (y < 0)), rest + y, rest)


def _reciprocal(x: Array) -> Any:
    if _is_integer(x):
        raise Invalid("has no kernel for integers")
    return 1 / x


def _round(x: Array) -> Any:
    return x if _is_integer(x) else np.rint(x)


def _squared_difference(x: Array, y: Array) -> Any:
    difference = np.subtract(x, y)
    return difference * (np.conj(difference) if x.dtype.kind == "c" else difference)


def _complex(real: Array, imag: Array) -> Array:
    parts = np.stack(np.broadcast_arrays(real, imag), axis=-1)  # real + 1j * inf would be NaN.
    return parts.view(np.result_type(real, np.complex64))[..., 0]


def _shift_count(y: Array) -> Any:
    return np.clip(y, 0, 8 * y.dtype.itemsize - 1)


# These round to the operands' type at each step, as TensorFlow's kernels do.
_DIRECT: dict[str, Callable[..., Any]] = {
    "Abs": np.abs,
    "BitwiseAnd": np.bitwise_and,
    "BitwiseOr": np.bitwise_or,
    "BitwiseXor": np.bitwise_xor,
    "FloorDiv": _floor_divide,
    "Complex": _complex,
    "Greater": np.greater,
    "GreaterEqual": np.greater_equal,
    "Invert": np.invert,
    "IsFinite": np.isfinite,
    "IsInf": np.isinf,
    "IsNan": np.isnan,
    "LeftShift": lambda x, y: x << _shift_count(y),
    "Less": np.less,
    "LessEqual": np.less_equal,
    "LogicalAnd": np.logical_and,
    "LogicalNot": np.logical_not,
    "LogicalOr": np.logical_or,
    "Neg": np.negative,
    "RightShift": lambda x, y: x >> _shift_count(y),
    "SelectV2": np.where,
    "SquaredDifference": _squared_difference,
    "TruncateDiv": _truncate_divide,
}
_WIDENED: dict[str, Callable[..., Any]] = {
    "Add AddV2": np.add,
    "Ceil": np.ceil,
    "Cos": _precisely(np.cos),
    "Div RealDiv": divide,
    "Exp": _precisely(np.exp),
    "Expm1": _precisely(np.expm1),
    "Floor": np.floor,
    "FloorMod": _floor_mod,
    "Inv Reciprocal": _reciprocal,
    "Log": _precisely(np.log),
    "Log1p": _precisely(np.log1p),
    "Maximum": np.maximum,
    "Minimum": np.minimum,
    "Mod TruncateMod": lambda x, y: np.fmod(x, _divisor(y)),
    "Mul": np.multiply,
    "Pow": _precisely(np.power),
    "Relu": lambda x: np.maximum(x, 0),
    "Relu6": lambda x: np.clip(x, 0, 6),
    "Rint Round": _round,
    "Rsqrt": lambda x: 1 / np.sqrt(x),
    "Sign": np.sign,
    "Sin": _precisely(np.sin),
    "Sqrt": np.sqrt,
    "Square": np.square,
    "Sub": np.subtract,
    "Tanh": _precisely(np.tanh),
}
for _words, _function in _DIRECT.items():
    evaluator(*tf_names(_words))(functools.partial(per_element, _function))
for _words, _function in _WIDENED.items():
    evaluator(*tf_names(_words))(_in_own_type(_function))


# Operands that do not broadcast raise here, so the attribute never decides a folded result.
@evaluator("tf.Equal", ignores=["incompatible_shape_error"])
def _equal(x: Array, y: Array) -> Array:
    return per_element(np.equal, x, y)


@evaluator("tf.NotEqual", ignores=["incompatible_shape_error"])
def _not_equal(x: Array, y: Array) -> Array:
    return per_element(np.not_equal, x, y)


@evaluator("tf.AddN")
def _add_n(inputs: list[Array]) -> Array:
    if len({each.shape for each in inputs}) != 1:
        raise Invalid("needs operands of one shape")
    return functools.reduce(functools.partial(per_element, np.add), inputs)


@evaluator("tf.LeakyRelu")
def _leaky_relu(features: Array, *, alpha: float) -> Array:
    return per_element(lambda x: np.where(x > 0, x, x * np.asarray(alpha, x.dtype)), features)


@evaluator("tf.ClipByValue")
def _clip_by_value(t: Array, low: Array, high: Array) -> Array:
    if t.dtype.kind == "c" or not {low.shape, high.shape} <= {(), t.shape}:
        raise Invalid("needs real bounds that are scalars or have the shape of the input")
    return per_element(lambda x, a, b: np.maximum(np.minimum(x, b), a), t, low, high)

"""Algebraic simplifications of the elementwise ops."""

import re

import numpy as np

from tfbridge.dialects.tf import traits
from tfbridge.dialects.tf.arguments import attribute
from tfbridge.dialects.tf.evaluation import constant_array
from tfbridge.dialects.tf.forwarding import GRADIENT_MARK
from tfbridge.dialects.tf.ops.declarations import verify_broadcast
from tfbridge.dialects.tf.replacing import (
    derive,
    if_substitutable,
    in_place_of,
    inexact_canonicalizer,
)
from tfbridge.dialects.tf.types import string, without_ref
from tfbridge.ir import (
    Array,
    ComplexType,
    DenseElements,
    FloatType,
    IntegerType,
    Operation,
    Rewrite,
    Rewriter,
    TensorType,
    Value,
    canonicalizer,
    constant_attribute,
    f32,
    folder,
    i32,
    verifier,
)

# The right operand that changes nothing.
_NEUTRAL = {"tf.AddV2": 0, "tf.Sub": 0, "tf.Mul": 1, "tf.Div": 1, "tf.RealDiv": 1, "tf.Pow": 1}
_OPPOSITES = {
    "tf.Equal": "tf.NotEqual",
    "tf.NotEqual": "tf.Equal",
    "tf.Greater": "tf.LessEqual",
    "tf.GreaterEqual": "tf.Less",
    "tf.Less": "tf.GreaterEqual",
    "tf.LessEqual": "tf.Greater",
}


def _is_real(value: Value) -> bool:
    return isinstance(value.type.element, (FloatType, IntegerType))


def _is_integer(value: Value) -> bool:
    return isinstance(value.type.element, IntegerType)


def _is_all(value: Value, number: float) -> bool:
    """Whether it is a constant that has elements, each equal to `number`."""
    array = constant_array(value)
    if array is None or not array.size or array.dtype == object or array.flat[0] != number:
        return False
    return not any(array.strides) or bool(np.all(array == number))


def _cannot_broadcast(constant: Value, other: Value) -> bool:
    """Whether an elementwise op of the two surely has the shape of `other`."""
    small, large = constant.type.shape, other.type.shape
    if small is None or len(small) > len(large or ()):
        return False
    pairs = zip(reversed(small), reversed(large or ()), strict=False)
    return all(size == 1 or (size is not None and size == wanted) for size, wanted in pairs)


def _is_uniform_operand(constant: Value, number: float, other: Value) -> bool:
    return _is_all(constant, number) and _cannot_broadcast(constant, other)


@folder(*_NEUTRAL)
def _fold_neutral_operand(op: Operation) -> Value | None:
    is_exact = op.name != "tf.AddV2" or _is_integer(op.result)  # -0.0 + 0.0 is 0.0.
    return _without_neutral_operand(op) if is_exact else None


@inexact_canonicalizer("tf.AddV2")
def _without_neutral_operand(op: Operation, _: Rewriter | None = None) -> Value | None:
    x, y = op.operands
    if not _is_real(op.result):
        return None
    for kept, neutral in ((x, y), (y, x)) if op.spec.commutative else ((x, y),):
        if kept.type is op.result.type and _is_uniform_operand(neutral, _NEUTRAL[op.name], kept):
            return kept
    return None


@folder("tf.Pow")
def _fold_zeroth_power(op: Operation) -> DenseElements | None:
    type = op.result.type
    is_one = type.is_static and _is_real(op.result) and _is_all(op.operands[1], 0)
    return DenseElements(1, type) if is_one else None


@folder("tf.AddN")
def _fold_zero_terms(op: Operation) -> Value | None:
    return _only_term(op) if len(op.operands) == 1 or _is_integer(op.result) else None


@inexact_canonicalizer("tf.AddN")
def _only_term(op: Operation, _: Rewriter | None = None) -> Value | None:
    terms = op.operands
    if op.result.type.is_static and _is_real(op.result):
        terms = [term for term in terms if not _is_all(term, 0)] or terms[:1]
    return if_substitutable(op, terms[0]) if len(terms) == 1 else None


@folder("tf.LeakyRelu")
def _fold_full_leak(op: Operation) -> Value | None:
    (x,) = op.operands
    return x if attribute(op, "alpha") == 1 and x.type is op.result.type else None


@folder("tf.LogicalAnd")
def _fold_and_false(op: Operation) -> DenseElements | None:
    is_false = any(each.type is op.result.type and _is_all(each, 0) for each in op.operands)
    return DenseElements(False, op.result.type) if is_false and op.result.type.is_static else None


@canonicalizer("tf.Add")
def _upgrade_add(op: Operation, b: Rewriter) -> Rewrite:
    if without_ref(op.result.type.element) is string:
        return b.decline("AddV2 does not join strings")
    return in_place_of(op, b, "tf.AddV2", op.operands)


@canonicalizer("tf.AddV2")
def _add_negated(op: Operation, b: Rewriter) -> Rewrite:
    x, y = op.operands
    for term, other in ((x, y), (y, x)):
        if negation := term.defined_by("tf.Neg"):
            return in_place_of(op, b, "tf.Sub", [other, *negation.operands])
    return None


@canonicalizer("tf.Sub")
def _subtract_negated(op: Operation, b: Rewriter) -> Rewrite:
    x, y = op.operands
    negation = y.defined_by("tf.Neg")
    return in_place_of(op, b, "tf.AddV2", [x, *negation.operands]) if negation else None


@canonicalizer("tf.Square")
def _square_difference(op: Operation, b: Rewriter) -> Rewrite:
    if (difference := op.operands[0].defined_by("tf.Sub")) is None:
        return None
    element = op.result.type.element
    if isinstance(element, ComplexType):
        return b.decline("SquaredDifference multiplies by the conjugate")
    if not isinstance(element, FloatType) and element.dtype not in (np.int32, np.int64):
        return b.decline("SquaredDifference does not take this type")
    return in_place_of(op, b, "tf.SquaredDifference", difference.operands)


@inexact_canonicalizer("tf.Div", "tf.RealDiv", "tf.TruncateDiv", "tf.Xdivy")
def _divide_by_root(op: Operation, b: Rewriter) -> Rewrite:
    x, y = op.operands
    if (root := y.defined_by("tf.Sqrt")) is None:
        return None
    inverse = derive(b, op, "tf.Rsqrt", root.operands, [y.type]).result
    if op.name == "tf.Xdivy":
        return in_place_of(op, b, "tf.MulNoNan", [inverse, x])
    return in_place_of(op, b, "tf.Mul", [x, inverse])


@inexact_canonicalizer("tf.RealDiv")
def _divide_by_constant(op: Operation, b: Rewriter) -> Rewrite:
    x, y = op.operands
    is_constant = y.defined_by("tf.Const") and isinstance(constant_attribute(y), DenseElements)
    if not is_constant or y.type.element is not f32:
        return None
    return in_place_of(op, b, "tf.Mul", [x, b.value("tf.Reciprocal", [y], y.type)])


def _has_zero(array: Array) -> bool:
    return not np.all(array if any(array.strides) else array.flat[:1])


@canonicalizer("tf.DivNoNan", "tf.MulNoNan")
def _drop_zero_guard(op: Operation, b: Rewriter) -> Rewrite:
    y, type = op.operands[1], op.result.type
    if not y.defined_by("tf.Const") or (array := constant_array(y)) is None:
        return None
    if not _has_zero(array):
        return in_place_of(op, b, op.name.removesuffix("NoNan"), op.operands)
    if not _is_all(y, 0) or not type.is_static:
        return None
    return y if y.type is type else b.value("tf.Const", (), type, value=DenseElements(0, type))


@inexact_canonicalizer("tf.Log")
def _merge_into_logarithm(op: Operation, b: Rewriter) -> Rewrite:
    (x,) = op.operands
    if softmax := x.defined_by("tf.Softmax"):
        return in_place_of(op, b, "tf.LogSoftmax", softmax.operands)
    if addition := x.defined_by("tf.AddV2"):
        term, one = addition.operands
        if one.defined_by("tf.Const") and one.type is TensorType((), f32) and _is_all(one, 1):
            return in_place_of(op, b, "tf.Log1p", [term])
    return None


def _is_int32_on_gpu(op: Operation) -> bool:
    device = op.attributes.get("device")
    on_gpu = isinstance(device, str) and re.search(r"(?i)(^|[/:])gpu(:|$)", device) is not None
    return on_gpu and op.result.type.element is i32


@canonicalizer("tf.Maximum")
def _maximum_to_relu(op: Operation, b: Rewriter) -> Rewrite:
    x, y = op.operands
    if not _is_uniform_operand(y, 0, x):
        return None
    if GRADIENT_MARK in op.attributes:
        return b.decline("Relu has another gradient at 0")
    if _is_int32_on_gpu(op):
        return b.decline("TensorFlow has no such Relu kernel")
    return in_place_of(op, b, "tf.Relu", [x])


@canonicalizer("tf.Relu")
def _relu_of_minimum(op: Operation, b: Rewriter) -> Rewrite:
    if (minimum := op.operands[0].defined_by("tf.Minimum")) is None:
        return None
    if GRADIENT_MARK in minimum.attributes:
        return b.decline("Relu6 has another gradient at 6")
    x, y = minimum.operands
    return in_place_of(op, b, "tf.Relu6", [x]) if _is_uniform_operand(y, 6, x) else None


@canonicalizer("tf.LogicalNot")
def _negate_exact_comparison(op: Operation, b: Rewriter) -> Rewrite:
    test = op.operands[0].defined_by(*_OPPOSITES)
    if test and test.name not in traits.EQUALITY and not _is_integer(test.operands[0]):
        return b.decline("NaN fails both comparisons")
    return _negate_comparison(op, b)


@inexact_canonicalizer("tf.LogicalNot")
def _negate_comparison(op: Operation, b: Rewriter) -> Rewrite:
    if (test := op.operands[0].defined_by(*_OPPOSITES)) is None:
        return None
    attributes = {}
    if test.name in traits.EQUALITY:
        attributes["incompatible_shape_error"] = attribute(test, "incompatible_shape_error")
    return in_place_of(op, b, _OPPOSITES[test.name], test.operands, **attributes)


@verifier(*traits.EQUALITY)
def _verify_equality(op: Operation) -> None:
    if attribute(op, "incompatible_shape_error"):
        verify_broadcast(op)


@canonicalizer(*traits.EQUALITY)
def _require_broadcast(op: Operation, b: Rewriter) -> Rewrite:
    """Shapes that do not broadcast give a scalar, so any other result shows that they do."""
    rank = op.result.type.rank
    if attribute(op, "incompatible_shape_error") or rank is None:
        return None
    if rank == 0 and any(type.rank != 0 for type in op.operand_types):
        return None
    return in_place_of(op, b, op.name, op.operands, incompatible_shape_error=True)

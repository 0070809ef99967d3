"""`tf.Const`, and the folding of any op whose operands are constant."""

from collections.abc import Iterable
from functools import cache

import numpy as np

from tfbridge.dialects.tf import traits
from tfbridge.dialects.tf.calling import Invalid
from tfbridge.dialects.tf.dimensions import broadcast, checks
from tfbridge.dialects.tf.evaluation import Evaluate, constant_array, evaluate_with_numpy
from tfbridge.dialects.tf.inference import Known, infer_types, shape_rule
from tfbridge.dialects.tf.op_defs import op_def
from tfbridge.dialects.tf.types import HandleType, RefType, compatible
from tfbridge.ir import (
    Attribute,
    DenseElements,
    FloatType,
    IntegerType,
    Operation,
    Shape,
    TensorType,
    Type,
    folder,
)
from tfbridge.ir.types import shapes_compatible

# TensorFlow's limits, in bits. Results may be small, or at most twice as large as the operands.
_SMALL_RESULTS = 1 << 16
_LARGEST_OPERANDS = 1 << 30
_GROWTH = 2


@checks("tf.Const")
def _verify_const(op: Operation) -> None:
    value = op.attributes["value"]
    if isinstance(value, DenseElements) and value.type is not op.result.type:
        if not compatible(value.type.element, op.result.type.element):
            raise Invalid(f"holds a {value.type}, but has the result {op.result.type}")
        broadcast(value.type.shape, op.result.type.shape)  # tf-opt asks for no more than this.


@shape_rule("tf.Const")
def _const_shape(op: Operation, known: Known) -> Shape:
    value = op.attributes["value"]
    return value.type.shape if isinstance(value, DenseElements) else op.result.type.shape


@cache
def _may_fold(name: str) -> bool:
    definition = op_def(name)
    if definition is None or definition.stateful or definition.has_trait("NoConstantFold"):
        return False
    # An op that TensorFlow's dialect does not declare has no trait to say that it is random.
    is_random = name in traits.STATELESS_RANDOM and definition.declaration is None
    return not is_random and not definition.takes_functions


@folder("tf.*")
def fold_constants(
    op: Operation, evaluate: Evaluate = evaluate_with_numpy
) -> list[Attribute] | None:
    """The results of an op whose operands are constant, unless they are too large to keep."""
    if not op.spec.pure or not op.results or op.regions or not _may_fold(op.name):
        return None
    types = op.result_types
    if all(map(_is_empty_and_numeric, types)):
        return [DenseElements(np.zeros(type.dims, type.dtype), type) for type in types]
    operands = []
    for operand in op.operands:
        if (array := constant_array(operand)) is None:
            return None
        operands.append(array)
    if not all(map(_can_be_constant, types)):
        return None
    sized = [v.type.with_shape(array.shape) for v, array in zip(op.operands, operands, strict=True)]
    if not _is_worth_folding(op, _bits(sized)) or (results := evaluate(op, operands)) is None:
        return None
    pairs = list(zip(results, types, strict=True))
    if not all(shapes_compatible(array.shape, type.shape) for array, type in pairs):
        return None
    return [DenseElements(array, type.with_shape(array.shape)) for array, type in pairs]


def _is_empty_and_numeric(type: Type) -> bool:
    return type.is_static and 0 in type.dims and isinstance(type.element, (IntegerType, FloatType))


def _can_be_constant(type: Type) -> bool:
    return isinstance(type, TensorType) and not isinstance(type.element, (HandleType, RefType))


def _bits(types: Iterable[Type]) -> int:
    return sum(
        type.size * getattr(type.element, "width", 8 * type.dtype.itemsize)
        for type in types
        if type.is_static
    )


def _is_worth_folding(op: Operation, operand_bits: int) -> bool:
    if operand_bits > _LARGEST_OPERANDS:
        return False
    if all(type.is_static for type in op.result_types):
        return _bits(op.result_types) <= max(_SMALL_RESULTS, _GROWTH * operand_bits)
    try:  # Folding is how such a result gets its shape, so only a huge one is refused.
        return _bits(infer_types(op) or ()) <= _LARGEST_OPERANDS
    except Invalid:
        return False

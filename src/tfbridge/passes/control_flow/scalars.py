"""Scalars as tensors of rank 0, and the `arith` and `tensor` ops as `tf` ops."""

from collections.abc import Callable

import numpy as np

from tfbridge.dialects import arith, func, tensor, tf
from tfbridge.dialects.tf import build, calls, constant
from tfbridge.dialects.tf.counterparts import COMPARISONS
from tfbridge.dialects.tf.types import element_of
from tfbridge.ir import (
    Builder,
    FloatType,
    Hook,
    IntegerType,
    Operation,
    TensorType,
    Type,
    Value,
    i1,
    i64,
)
from tfbridge.ir.types import index

_converter = Hook[Callable[[Builder, Operation], Value]]()

_ON_NUMBERS = {
    "arith.addf": "AddV2",
    "arith.subf": "Sub",
    "arith.mulf": "Mul",
    "arith.divf": "RealDiv",
    "arith.addi": "AddV2",
    "arith.subi": "Sub",
    "arith.muli": "Mul",
    "arith.andi": "BitwiseAnd",
    "arith.ori": "BitwiseOr",
    "arith.xori": "BitwiseXor",
}
_ON_BITS = {"arith.muli": "LogicalAnd", "arith.andi": "LogicalAnd", "arith.ori": "LogicalOr"}
"""The other operations on one bit are all exclusive or."""
_WIDTHS = (1, 8, 16, 32, 64)


def scalars_to_tensors(function: Operation) -> None:
    """It leaves `scf` ops with operands that they cannot take."""
    for op in (function, *function.walk()):
        for value in op.defined_values:
            value.type = _as_tensor(op, value.type)
    for op in function.walk(*_converter.names()):
        b, convert = Builder.before(op), _converter.get(op.name)
        assert convert is not None
        op.replace([calls.cast(b, convert(b, op), op.result.type)])
    func.refresh_type(function)


def _as_tensor(op: Operation, type: Type) -> Type:
    element = i64 if type.element is index else type.element
    is_odd = isinstance(element, IntegerType) and element.width not in _WIDTHS
    if is_odd and op.spec.dialect == "arith":
        raise op.error(f"computes with {element}, which TensorFlow does not have")
    if isinstance(type, TensorType):
        return type.with_element(element)
    return TensorType((), element) if isinstance(element, (IntegerType, FloatType)) else type


@_converter(arith.CONSTANT)
def _constant(b: Builder, op: Operation) -> Value:
    if (array := arith.constant_array(op.result)) is None:
        return b.value("tf.Const", (), op.result.type, value=op.attributes["value"])
    return constant(b, array, op.result.type.element)


@_converter(*_ON_NUMBERS)
def _binary(b: Builder, op: Operation) -> Value:
    is_bit = op.result.type.element is i1
    name = _ON_BITS.get(op.name, "NotEqual") if is_bit else _ON_NUMBERS[op.name]
    return build(b, name, *op.operands)


def _signed(b: Builder, value: Value) -> Value:
    """As a signed number, a set bit is -1."""
    is_bit = value.type.element is i1
    return build(b, "Neg", build(b, "Cast", value, DstT=i64)) if is_bit else value


@_converter(arith.CMPI)
def _compare(b: Builder, op: Operation) -> Value:
    predicate = arith.PREDICATES[op.attributes["predicate"]]
    operands = [_signed(b, each) for each in op.operands]
    if predicate.startswith("u"):
        operands = [build(b, "Cast", each, DstT=element_of(np.uint64)) for each in operands]
    return build(b, COMPARISONS[predicate[-2:].upper()], *operands)


@_converter(arith.INDEX_CAST)
def _index_cast(b: Builder, op: Operation) -> Value:
    source, element = _signed(b, op.operands[0]), op.result.type.element
    if element is i1:
        source = build(b, "BitwiseAnd", source, constant(b, 1, i64))
    return build(b, "Cast", source, DstT=element)


@_converter(tensor.CAST)
def _cast(b: Builder, op: Operation) -> Value:
    return op.operands[0]


@_converter(tensor.EXTRACT)
def _extract(b: Builder, op: Operation) -> Value:
    source, *indices = op.operands
    return build(b, "GatherNd", source, build(b, "Pack", indices)) if indices else source


@_converter(tensor.DIM)
def _dimension(b: Builder, op: Operation) -> Value:
    sizes = build(b, "Shape", op.operands[0], out_type=i64)
    return build(b, "GatherV2", sizes, op.operands[1], constant(b, 0))


@_converter(tensor.FROM_ELEMENTS)
def _from_elements(b: Builder, op: Operation) -> Value:
    type = op.result.type
    if not op.operands:
        return constant(b, np.empty(type.dims, type.dtype), type.element)
    return tf.reshape(b, build(b, "Pack", op.operands), type.dims)

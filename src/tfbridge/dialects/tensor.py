"""Casts of shapes, and the way between tensors and scalars."""

import numpy as np

from tfbridge.dialects import arith
from tfbridge.ir import (
    Attribute,
    Dialect,
    FloatType,
    IntegerType,
    Operation,
    Parser,
    Printer,
    Rewrite,
    Rewriter,
    TensorType,
    Type,
    Value,
    canonicalizer,
    constant_attribute,
    constant_builder,
    folder,
    op_parser,
    op_printer,
    result_names,
    verifier,
)
from tfbridge.ir.types import index, refine_shape, shapes_compatible

CAST, EXTRACT, DIM = "tensor.cast", "tensor.extract", "tensor.dim"
FROM_ELEMENTS = "tensor.from_elements"
_RESULT_NAMES = {CAST: "cast", EXTRACT: "extracted", DIM: "dim", FROM_ELEMENTS: "from_elements"}

dialect = Dialect("tensor")
dialect.declare("cast", operands=1, results=1, pure=True)
dialect.declare("dim", operands=2, results=1, pure=True)
dialect.declare("extract", "from_elements", results=1, pure=True)

constant_builder("tensor.*")(arith.build_constant)
result_names("tensor.*")(lambda op: {0: _RESULT_NAMES[op.name]})
op_parser(CAST)(arith.parse_cast)
op_printer(CAST)(arith.print_cast)


def _is_number(type: Type) -> bool:
    return type is index or isinstance(type, (IntegerType, FloatType))


def _source_type(op: Operation) -> Type:
    if not op.operands or not isinstance(op.operands[0].type, TensorType):
        raise op.error("needs a tensor as its first operand")
    return op.operands[0].type


@verifier(CAST)
def _verify_cast(op: Operation) -> None:
    source, result = _source_type(op), op.result.type
    same_kind = isinstance(result, TensorType) and source.element is result.element
    if not (same_kind and shapes_compatible(source.shape, result.shape)):
        raise op.error(f"cannot cast {source} to {result}, as no tensor has both types")


@folder(CAST)
def _fold_cast(op: Operation) -> Value | None:
    return op.operands[0] if op.operands[0].type is op.result.type else None


@canonicalizer(CAST)
def _join_casts(op: Operation, b: Rewriter) -> Rewrite:
    if (inner := op.operands[0].defined_by(CAST)) is None:
        return None
    first, middle, last = (each.type.shape for each in (*inner.operands, inner.result, op.result))
    if not shapes_compatible(first, last):
        return b.decline("the casts can never both succeed")
    ends = refine_shape(first, last)
    if refine_shape(ends, middle) != ends:
        return b.decline("the first cast checks more than the second")
    return b.value(CAST, inner.operands, op.result.type)


@canonicalizer(EXTRACT, DIM)
def _look_through_cast(op: Operation, b: Rewriter) -> Rewrite:
    cast = op.operands[0].defined_by(CAST)
    if cast is None or cast.operands[0].type.shape is None:
        return None
    op.set_operand(0, cast.operands[0])
    return True


@op_parser(EXTRACT)
def _parse_extract(p: Parser, name: str) -> Operation:
    source, indices = p.use(), p.delimited("[", p.use, "]")
    attributes = p.optional_dictionary()
    p.expect(":")
    type = p.type()
    operands = p.resolve_all([source, *indices], [type, *[index] * len(indices)])
    return Operation(name, operands, [type.element], attributes)


@op_printer(EXTRACT)
def _print_extract(p: Printer, op: Operation) -> None:
    source, *indices = op.operands
    p.write(f" {p.name(source)}[{p.names(indices)}]{p.dictionary(op.attributes)} : {source.type}")


@verifier(EXTRACT)
def _verify_extract(op: Operation) -> None:
    source = _source_type(op)
    if source.rank is None or op.operand_types[1:] != [index] * source.rank:
        raise op.error(f"needs a known rank, and an index for each dimension of {source}")
    if op.result.type is not source.element:
        raise op.error(f"gives {source.element}, not {op.result.type}")


@folder(EXTRACT)
def _fold_extract(op: Operation) -> Value | Attribute | None:
    source, *indices = op.operands
    position = tuple(n for n in map(constant_attribute, indices) if n is not None)
    if not source.type.is_static or len(position) != len(indices):
        return None
    if not all(0 <= n < size for n, size in zip(position, source.type.dims, strict=True)):
        return None
    if packed := source.defined_by(FROM_ELEMENTS):
        return packed.operands[np.ravel_multi_index(position, source.type.dims) if position else 0]
    values = arith.constant_array(source)
    if values is None or not _is_number(op.result.type):
        return None
    return arith.to_attribute(values[position], op.result.type)


@op_parser(FROM_ELEMENTS)
def _parse_from_elements(p: Parser, name: str) -> Operation:
    uses, attributes = p.uses(), p.optional_dictionary()
    p.expect(":")
    type = p.type()
    return Operation(name, [p.resolve(use, type.element) for use in uses], [type], attributes)


@op_printer(FROM_ELEMENTS)
def _print_from_elements(p: Printer, op: Operation) -> None:
    p.write(f" {p.names(op.operands)}{p.dictionary(op.attributes)} : {op.result.type}")


@verifier(FROM_ELEMENTS)
def _verify_from_elements(op: Operation) -> None:
    type = op.result.type
    fits = isinstance(type, TensorType) and type.is_static and type.size == len(op.operands)
    if not fits or any(each is not type.element for each in op.operand_types):
        raise op.error(f"needs a static shape, and an operand for each element of {type}")


@folder(FROM_ELEMENTS)
def _fold_from_elements(op: Operation) -> Attribute | None:
    elements, type = [constant_attribute(each) for each in op.operands], op.result.type
    if None in elements or not _is_number(type.element):
        return None
    return arith.to_attribute(np.array(elements).astype(type.dtype).reshape(type.dims), type)


@op_parser(DIM)
def _parse_dim(p: Parser, name: str) -> Operation:
    attributes, uses = p.optional_dictionary(), p.uses()
    p.expect(":")
    return Operation(name, p.resolve_all(uses, [p.type(), index]), [index], attributes)


@op_printer(DIM)
def _print_dim(p: Printer, op: Operation) -> None:
    p.write(f"{p.dictionary(op.attributes)} {p.names(op.operands)} : {op.operands[0].type}")


@verifier(DIM)
def _verify_dim(op: Operation) -> None:
    if _source_type(op).rank == 0:
        raise op.error("asks for a dimension of a scalar")
    if op.operands[1].type is not index or op.result.type is not index:
        raise op.error("takes and gives an index")


@folder(DIM)
def _fold_dim(op: Operation) -> Attribute | None:
    shape, axis = op.operands[0].type.shape or (), constant_attribute(op.operands[1])
    if axis is None or not 0 <= axis < len(shape) or shape[axis] is None:
        return None
    return arith.to_attribute(shape[axis], index)

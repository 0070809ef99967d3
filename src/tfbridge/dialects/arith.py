"""Constants, and the arithmetic on scalars and tensors that lowered control flow needs."""

import re
from collections.abc import Callable
from typing import Any

import numpy as np

from tfbridge.ir import (
    Array,
    Attribute,
    Builder,
    DenseElements,
    Dialect,
    FloatAttr,
    FloatType,
    IntAttr,
    IntegerType,
    Operation,
    Parser,
    Printer,
    Type,
    Value,
    constant_attribute,
    constant_builder,
    f32,
    folder,
    i1,
    i64,
    op_parser,
    op_printer,
    result_names,
    verifier,
)
from tfbridge.ir.types import ShapedType, index

CONSTANT, CMPI, INDEX_CAST = "arith.constant", "arith.cmpi", "arith.index_cast"

_Binary = Callable[[Array, Array], Array]
_FLOAT_OPS: dict[str, _Binary] = {
    "arith.addf": np.add,
    "arith.subf": np.subtract,
    "arith.mulf": np.multiply,
    "arith.divf": np.divide,
}
_INTEGER_OPS: dict[str, _Binary] = {
    "arith.addi": np.add,
    "arith.subi": np.subtract,
    "arith.muli": np.multiply,
    "arith.andi": np.bitwise_and,
    "arith.ori": np.bitwise_or,
    "arith.xori": np.bitwise_xor,
}
_BINARY_OPS = _FLOAT_OPS | _INTEGER_OPS
_COMPARISONS: dict[str, _Binary] = {
    "eq": np.equal,
    "ne": np.not_equal,
    "lt": np.less,
    "le": np.less_equal,
    "gt": np.greater,
    "ge": np.greater_equal,
}
PREDICATES = ("eq", "ne", "slt", "sle", "sgt", "sge", "ult", "ule", "ugt", "uge")
"""`arith.cmpi` stores a position in this list."""

dialect = Dialect("arith", opaque_parameters=True)
dialect.declare("constant", operands=0, results=1, properties="value", pure=True, constant=True)
dialect.declare("cmpi", operands=2, results=1, properties="predicate", pure=True)
dialect.declare("index_cast", operands=1, results=1, pure=True)
for _name in _BINARY_OPS:
    dialect.declare(
        _name.removeprefix("arith."),
        operands=2,
        results=1,
        properties="fastmath overflowFlags",
        pure=True,
        commutative=not re.search("sub|div", _name),
    )


def type_of(value: Attribute) -> Type | None:
    """The type of a number or of a constant tensor."""
    implied: dict[type, Type] = {bool: i1, int: i64, float: f32}
    return implied.get(type(value)) or getattr(value, "type", None)


def to_attribute(values: Any, type: Type) -> Attribute:
    """The constant of this type, which may be a scalar's, that holds `values`."""
    if isinstance(type, ShapedType):
        return DenseElements(values, type)
    number = np.asarray(values).astype(type.dtype).item()
    if type in (i1, i64, f32):
        return number
    return FloatAttr(number, type) if isinstance(type, FloatType) else IntAttr(number, type)


def constant(b: Builder, values: Any, type: Type) -> Value:
    return b.value(CONSTANT, (), type, value=to_attribute(values, type))


def constant_array(value: Value) -> Array | None:
    """What a constant scalar or tensor holds."""
    known = constant_attribute(value)
    if isinstance(known, DenseElements):
        return known.array
    return np.asarray(known).astype(value.type.dtype) if isinstance(known, (int, float)) else None


@constant_builder("arith.*")
def build_constant(b: Builder, value: Attribute, type: Type) -> Value | None:
    return b.value(CONSTANT, (), type, value=value) if type_of(value) is type else None


@op_parser(CONSTANT)
def _parse_constant(p: Parser, name: str) -> Operation:
    attributes, start = p.optional_dictionary(), p.position
    value = p.attribute()
    if (type := type_of(value)) is None:
        raise p.error("expected a number or a constant tensor", at=start)
    return Operation(name, (), [type], attributes | {"value": value})


@op_printer(CONSTANT)
def _print_constant(p: Printer, op: Operation) -> None:
    p.write(f"{p.dictionary(op.attributes, ['value'])} {p.attribute(op.attributes['value'])}")


@result_names(CONSTANT)
def _name_constant(op: Operation) -> dict[int, str]:
    value, type = op.attributes.get("value"), op.result.type
    if not isinstance(value, int):
        return {0: "cst"}
    if type is i1:
        return {0: "true" if value else "false"}
    return {0: f"c{int(value)}" if type is index else f"c{int(value)}_{type}"}


@verifier(CONSTANT)
def _verify_constant(op: Operation) -> None:
    type = op.result.type
    if type_of(op.attributes.get("value")) is not type:
        raise op.error(f"needs a value of its result's type, {type}")
    if isinstance(type, IntegerType) and type.sign != "i":
        raise op.error(f"cannot make a scalar of {type}, as its integers have no sign")


def _is_integer(type: Type) -> bool:
    return type.element is index or isinstance(type.element, IntegerType)


def _truth_type(type: Type) -> Type:
    return type.with_element(i1) if isinstance(type, ShapedType) else i1


@op_parser(*_BINARY_OPS, CMPI)
def _parse_binary(p: Parser, name: str) -> Operation:
    attributes = {}
    if name == CMPI:
        if p.peek_identifier() not in PREDICATES:
            raise p.expected(f"one of {', '.join(PREDICATES)}")
        attributes["predicate"] = PREDICATES.index(p.identifier())
        p.expect(",")
    uses = p.uses()
    attributes |= p.optional_dictionary()
    p.expect(":")
    type = p.type()
    result = _truth_type(type) if name == CMPI else type
    return Operation(name, p.resolve_all(uses, [type, type]), [result], attributes)


@op_printer(*_BINARY_OPS, CMPI)
def _print_binary(p: Printer, op: Operation) -> None:
    if op.name == CMPI:
        p.write(f" {PREDICATES[op.attributes['predicate']]},")
    unset = [name for name, value in op.attributes.items() if str(value).endswith("<none>")]
    attributes = p.dictionary(op.attributes, ["predicate", *unset])
    p.write(f" {p.names(op.operands)}{attributes} : {op.operands[0].type}")


@verifier(*_BINARY_OPS, CMPI)
def _verify_binary(op: Operation) -> None:
    left, right = op.operand_types
    if left is not right:
        raise op.error(f"needs operands of one type, but has {left} and {right}")
    if not (isinstance(left.element, FloatType) if op.name in _FLOAT_OPS else _is_integer(left)):
        raise op.error(f"does not compute with {left.element}")
    wanted = _truth_type(left) if op.name == CMPI else left
    if op.result.type is not wanted:
        raise op.error(f"gives {wanted}, not {op.result.type}")
    if op.name == CMPI and op.attributes.get("predicate") not in range(len(PREDICATES)):
        raise op.error(f"needs a predicate from 0 to {len(PREDICATES) - 1}")


def _wrapped(values: Array, type: Type) -> Array:
    """As two's complement numbers of the type's width."""
    spare = 64 - min(getattr(type.element, "width", 64), 64)
    return (values.astype(np.int64) << spare) >> spare


@folder(*_BINARY_OPS, CMPI)
def _fold_binary(op: Operation) -> Attribute | None:
    left, right = map(constant_array, op.operands)
    type, result = op.operands[0].type, op.result.type
    if left is None or right is None or getattr(type.element, "width", 0) > 64:
        return None
    if isinstance(result, ShapedType) and not result.is_static:
        return None
    with np.errstate(all="ignore"):
        if op.name in _FLOAT_OPS:
            return to_attribute(_FLOAT_OPS[op.name](left, right), result)
        left, right = _wrapped(left, type), _wrapped(right, type)
        if op.name != CMPI:
            return to_attribute(_wrapped(_INTEGER_OPS[op.name](left, right), type), result)
    predicate = PREDICATES[op.attributes["predicate"]]
    if predicate.startswith("u"):
        left, right = left.astype(np.uint64), right.astype(np.uint64)
    return to_attribute(_COMPARISONS[predicate[-2:]](left, right), result)


@op_parser(INDEX_CAST)
def parse_cast(p: Parser, name: str) -> Operation:
    """`%x {attributes} : type to type`"""
    use, attributes = p.use(), p.optional_dictionary()
    p.expect(":")
    source = p.resolve(use, p.type())
    p.expect_keyword("to")
    return Operation(name, [source], [p.type()], attributes)


@op_printer(INDEX_CAST)
def print_cast(p: Printer, op: Operation) -> None:
    source = op.operands[0]
    p.write(f" {p.name(source)}{p.dictionary(op.attributes)} : {source.type} to {op.result.type}")


@verifier(INDEX_CAST)
def _verify_index_cast(op: Operation) -> None:
    source, result = op.operands[0].type, op.result.type
    one_index = (source.element is index) != (result.element is index)
    if not (one_index and _is_integer(source) and _is_integer(result)):
        raise op.error(f"casts between index and an integer, not from {source} to {result}")
    if source.shape != result.shape:
        raise op.error(f"cannot change the shape, as from {source} to {result}")


@folder(INDEX_CAST)
def _fold_index_cast(op: Operation) -> Attribute | None:
    values, result = constant_array(op.operands[0]), op.result.type
    if values is None or (isinstance(result, ShapedType) and not result.is_static):
        return None
    return to_attribute(_wrapped(_wrapped(values, op.operands[0].type), result), result)

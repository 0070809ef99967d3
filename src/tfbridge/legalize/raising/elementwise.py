"""Elementwise ops."""

import numpy as np

from tfbridge.dialects import tf
from tfbridge.dialects.tf.counterparts import BINARY, COMPARISONS, LOGICAL, UNARY
from tfbridge.ir import ComplexType, IntegerType, Operation, Value, f32, f64, i1, i32, i64
from tfbridge.legalize.raising.builder import Raised, Raiser, rule
from tfbridge.legalize.raising.reading import (
    COMMUTATIVE,
    broadcasts_as_numpy,
    keyword,
    mnemonic,
    producer,
)

_SHIFTS = ("shift_left", "shift_right_arithmetic", "shift_right_logical")


def combine(b: Raiser, name: str, x: Value, y: Value) -> Value:
    """The op for a binary mnemonic that takes and gives one type."""
    return b.op(LOGICAL[name] if x.type.element is i1 else BINARY[name], x, y)


@rule("constant")
def constant(b: Raiser, op: Operation) -> Raised:
    return (
        tf.constant(b, op.attributes["value"]) if tf.constant_array(op.result) is not None else None
    )


@rule("abs", "real", "imag")
def part_of_complex(b: Raiser, op: Operation, x: Value) -> Raised:
    if isinstance(x.type.element, ComplexType):
        name = {"abs": "ComplexAbs", "real": "Real", "imag": "Imag"}[mnemonic(op)]
        return b.op(name, x, Tout=x.type.element.part)
    if mnemonic(op) == "imag":
        return b.op("ZerosLike", x)
    return x if mnemonic(op) == "real" else None


@rule("negate")
def negate_unsigned(b: Raiser, op: Operation, x: Value) -> Raised:
    return b.op("Sub", b.const(0, x.type.element), x) if x.type.dtype.kind == "u" else None


@rule(*UNARY)
def unary(b: Raiser, op: Operation, x: Value) -> Raised:
    return b.op(UNARY[mnemonic(op)], x)


@rule("cbrt")
def cube_root(b: Raiser, op: Operation, x: Value) -> Raised:
    return b.op("Mul", b.op("Sign", x), b.op("Pow", b.op("Abs", x), b.const(1 / 3, x.type.element)))


@rule("not")
def invert(b: Raiser, op: Operation, x: Value) -> Raised:
    if x.type.element is i1:
        return b.op("LogicalNot", x)
    return b.op("BitwiseXor", x, b.const(~np.zeros((), x.type.dtype), x.type.element))


@rule("popcnt")
def count_ones(b: Raiser, op: Operation, x: Value) -> Raised:
    return b.cast(b.op("PopulationCount", x), x.type.element)


@rule("convert")
def convert(b: Raiser, op: Operation, x: Value) -> Raised:
    return b.cast(x, op.result.type.element)


@rule("bitcast_convert")
def bitcast(b: Raiser, op: Operation, x: Value) -> Raised:
    return b.value("tf.Bitcast", [x], op.result.type)


def _implicit(operands: list[Value]) -> list[Value]:
    """Leaves out one broadcast that TensorFlow does by itself. The other operands set the shape."""
    for number, operand in enumerate(operands):
        if (spread := producer(operand, "broadcast_in_dim")) and broadcasts_as_numpy(spread):
            return [*operands[:number], spread.operands[0], *operands[number + 1 :]]
    return operands


def _binary_operands(op: Operation) -> list[Value] | None:
    if op.spec.dialect != "chlo":
        return _implicit(list(op.operands))
    return list(op.operands) if broadcasts_as_numpy(op) else None


@rule(*BINARY, *(f"broadcast_{name}" for name in BINARY))
def binary(b: Raiser, op: Operation, *_: Value) -> Raised:
    if (operands := _binary_operands(op)) is None:
        return None
    (x, y), name = operands, mnemonic(op).removeprefix("broadcast_")
    element = x.type.element
    if name in COMMUTATIVE and tf.constant_array(x) is not None and tf.constant_array(y) is None:
        x, y = y, x
    if name == "complex":
        return b.op("Complex", x, y, Tout=op.result.type.element)
    if name == "remainder" and element not in (i32, i64, f32, f64):
        return _narrow_remainder(b, x, y) if b.plain else None
    if name in _SHIFTS and isinstance(element, IntegerType):
        return _shift(b, name, x, y, element)
    return combine(b, name, x, y)


def _narrow_remainder(b: Raiser, x: Value, y: Value) -> Value:
    element = x.type.element
    if isinstance(element, IntegerType) and element.is_unsigned:
        return b.op("FloorMod", x, y)
    wide = i32 if isinstance(element, IntegerType) else f32
    return b.cast(b.op("Mod", b.cast(x, wide), b.cast(y, wide)), element)


def _shift(b: Raiser, name: str, x: Value, count: Value, element: IntegerType) -> Value:
    """TensorFlow chooses the kind of right shift by the type, and clamps the count."""
    is_arithmetic = name == "shift_right_arithmetic"
    if not b.plain and (name == "shift_left" or is_arithmetic != element.is_unsigned):
        return combine(b, name, x, count)
    unsigned = IntegerType(element.width, "ui")
    working = IntegerType(element.width) if is_arithmetic else unsigned
    count, last = b.cast(count, unsigned), b.const(element.width - 1, unsigned)
    limited = b.op("Minimum", count, last)
    shifted = combine(b, name, b.cast(x, working), b.cast(limited, working))
    if not is_arithmetic:
        shifted = b.op("SelectV2", b.op("Greater", count, last), b.const(0, working), shifted)
    return b.cast(shifted, element)


@rule("compare", "broadcast_compare")
def compare(b: Raiser, op: Operation, *_: Value) -> Raised:
    if (operands := _binary_operands(op)) is None or keyword(op, "compare_type") == "TOTALORDER":
        return None
    name = COMPARISONS[keyword(op, "comparison_direction")]
    if operands[0].type.element is i1 and name not in ("Equal", "NotEqual"):
        operands = [b.cast(each, i32) for each in operands]
    return b.op(name, *operands)


@rule("select", "broadcast_select")
def select(b: Raiser, op: Operation, *operands: Value) -> Raised:
    if op.spec.dialect == "chlo":
        return b.op("SelectV2", *operands)
    lean = _implicit(list(operands))
    return b.op("Select" if lean == list(operands) else "SelectV2", *lean)


@rule("clamp")
def clamp(b: Raiser, op: Operation, low: Value, x: Value, high: Value) -> Raised:
    return combine(b, "minimum", combine(b, "maximum", x, low), high)

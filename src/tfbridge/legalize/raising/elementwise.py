"""Elementwise ops, and the expressions by which JAX rounds and takes floored quotients."""

import numpy as np

from tfbridge.dialects import tf
from tfbridge.ir import ComplexType, IntegerType, Operation, Value, f32, f64, i1, i32, i64
from tfbridge.legalize.raising.builder import Raised, Raiser, idiom, rule
from tfbridge.legalize.raising.reading import (
    COMMUTATIVE,
    Tree,
    constant_of,
    integers,
    keyword,
    match,
    mnemonic,
    producer,
    unspread,
)


def _table(text: str) -> dict[str, str]:
    return dict(pair.split(":") for pair in text.split())


UNARY = _table("""
    ceil:Ceil cosine:Cos exponential:Exp exponential_minus_one:Expm1 floor:Floor is_finite:IsFinite
    log:Log log_plus_one:Log1p logistic:Sigmoid negate:Neg round_nearest_even:Round rsqrt:Rsqrt
    sign:Sign sine:Sin sqrt:Sqrt tan:Tan tanh:Tanh abs:Abs acos:Acos acosh:Acosh asin:Asin
    asinh:Asinh atan:Atan atanh:Atanh conj:Conj cosh:Cosh digamma:Digamma erf:Erf erfc:Erfc
    erf_inv:Erfinv is_inf:IsInf lgamma:Lgamma sinh:Sinh square:Square bessel_i1e:BesselI1e
""")
_BINARY = _table("""
    add:AddV2 atan2:Atan2 divide:Div maximum:Maximum minimum:Minimum multiply:Mul power:Pow
    subtract:Sub and:BitwiseAnd or:BitwiseOr xor:BitwiseXor shift_left:LeftShift remainder:Mod
    shift_right_arithmetic:RightShift shift_right_logical:RightShift complex:Complex
    next_after:NextAfter polygamma:Polygamma zeta:Zeta
""")
_LOGICAL = _table("""
    and:LogicalAnd multiply:LogicalAnd minimum:LogicalAnd or:LogicalOr add:LogicalOr
    maximum:LogicalOr xor:NotEqual
""")
_COMPARISONS = _table("EQ:Equal NE:NotEqual GT:Greater GE:GreaterEqual LT:Less LE:LessEqual")

_FLOOR: Tree = ("floor", "x")
_FRACTION: Tree = ("subtract", "x", _FLOOR)
_IS_ODD: Tree = ("EQ", ("subtract", _FLOOR, ("multiply", ("floor", ("multiply", "x", 0.5)), 2)), 1)
_ROUNDS_UP: Tree = ("or", ("GT", _FRACTION, 0.5), ("and", ("EQ", _FRACTION, 0.5), _IS_ODD))
_REST: Tree = ("remainder", "x", "y")


def _is_positive(value: Value) -> bool:
    array = constant_of(unspread(value))
    return array is not None and bool((array > 0).all())


def combine(b: Raiser, name: str, x: Value, y: Value) -> Value:
    """The op for a binary mnemonic that takes and gives one type."""
    return b.op(_LOGICAL[name] if x.type.element is i1 else _BINARY[name], x, y)


@rule("constant")
def constant(b: Raiser, op: Operation) -> Raised:
    return tf.constant(b, op.attributes["value"]) if constant_of(op.result) is not None else None


@idiom("select")
def round_to_even(b: Raiser, op: Operation, *_: Value) -> Raised:
    found = match(op.result, ("select", _ROUNDS_UP, ("add", _FLOOR, 1), _FLOOR))
    return b.op("Round", found["x"]) if found else None


@idiom("select")
def floored_remainder(b: Raiser, op: Operation, *_: Value) -> Raised:
    def under(signs_differ: Tree) -> dict[str, Value] | None:
        adjusts: Tree = ("and", signs_differ, ("NE", _REST, 0))
        return match(op.result, ("select", adjusts, ("add", _REST, "y"), _REST))

    if found := under(("NE", ("LT", _REST, 0), ("LT", "y", 0))):
        return b.op("FloorMod", found["x"], found["y"])
    if (found := under(("LT", _REST, 0))) and _is_positive(divisor := found["y"]):
        copy = b.const(constant_of(divisor), divisor.type.element) if _is_const(divisor) else None
        return b.op("FloorMod", found["x"], copy or divisor)
    return None


def _is_const(value: Value) -> bool:
    return constant_of(value) is not None


@idiom("round_nearest_afz")
def floored_quotient(b: Raiser, op: Operation, x: Value) -> Raised:
    def under(sign: Tree, quotient: Tree) -> dict[str, Value] | None:
        adjusts: Tree = ("and", ("NE", _REST, 0), ("NE", sign, ("sign", _REST)))
        return match(x, ("select", adjusts, ("add", quotient, -1), quotient))

    whole: Tree = ("subtract", "x", _REST)
    found = under(("sign", "y"), ("divide", whole, "y"))
    if not found:
        found = under(1, ("divide", whole, "y")) or under(1, ("multiply", whole, "reciprocal"))
        if not found or not _is_positive(found["y"]):
            return None
    if "reciprocal" in found:
        divisor, reciprocal = constant_of(found["y"]), constant_of(found["reciprocal"])
        if divisor is None or reciprocal is None or (divisor * reciprocal != 1).any():
            return None
    return None if b.plain else b.op("FloorDiv", found["x"], found["y"])


@rule("round_nearest_afz")
def round_away_from_zero(b: Raiser, op: Operation, x: Value) -> Raised:
    size = b.op("Abs", x)
    whole = b.op("Floor", size)
    up = b.op("GreaterEqual", b.op("Sub", size, whole), b.const(0.5, x.type.element))
    return b.op("Mul", b.op("Sign", x), b.op("AddV2", whole, b.cast(up, x.type.element)))


@idiom("floor")
def floor_of_quotient(b: Raiser, op: Operation, x: Value) -> Raised:
    quotient = producer(x, "divide", "broadcast_divide")
    if b.plain or quotient is None or not _broadcasts_as_numpy(quotient):
        return None
    return b.op("FloorDiv", *quotient.operands)


@rule("abs", "real", "imag")
def part_of_complex(b: Raiser, op: Operation, x: Value) -> Raised:
    if isinstance(x.type.element, ComplexType):
        name = {"abs": "ComplexAbs", "real": "Real", "imag": "Imag"}[mnemonic(op)]
        return b.op(name, x, Tout=x.type.element.part)
    if mnemonic(op) == "imag":
        return b.op("ZerosLike", x)
    return x if mnemonic(op) == "real" else None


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


def _broadcasts_as_numpy(op: Operation) -> bool:
    if not (mapped := integers(op, "broadcast_dimensions")):
        return True
    rank = op.result.type.rank or 0
    return mapped == list(range(rank - len(mapped), rank))


def _implicit(operands: list[Value]) -> list[Value]:
    """Leaves out one broadcast that TensorFlow does by itself. The other operands set the shape."""
    for number, operand in enumerate(operands):
        if (spread := producer(operand, "broadcast_in_dim")) and _broadcasts_as_numpy(spread):
            return [*operands[:number], spread.operands[0], *operands[number + 1 :]]
    return operands


def _binary_operands(op: Operation) -> list[Value] | None:
    if op.spec.dialect != "chlo":
        return _implicit(list(op.operands))
    return list(op.operands) if _broadcasts_as_numpy(op) else None


@rule(*_BINARY, *(f"broadcast_{name}" for name in _BINARY))
def binary(b: Raiser, op: Operation, *_: Value) -> Raised:
    if (operands := _binary_operands(op)) is None:
        return None
    (x, y), name = operands, mnemonic(op).removeprefix("broadcast_")
    element = x.type.element
    if name in COMMUTATIVE and _is_const(x) and not _is_const(y):
        x, y = y, x
    if name == "complex":
        return b.op("Complex", x, y, Tout=op.result.type.element)
    if name == "remainder" and element not in (i32, i64, f32, f64):
        return _narrow_remainder(b, x, y) if b.plain else None
    if name.startswith("shift") and isinstance(element, IntegerType):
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
    name = _COMPARISONS[keyword(op, "comparison_direction")]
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
    return b.op("Minimum", b.op("Maximum", x, low), high)

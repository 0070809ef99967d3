"""Rounding, and the expressions by which JAX rounds and takes floored quotients."""

from tfbridge.dialects import tf
from tfbridge.ir import Operation, Value
from tfbridge.legalize.raising.builder import Raised, Raiser, idiom, rule
from tfbridge.legalize.raising.matching import Tree, match
from tfbridge.legalize.raising.reading import broadcasts_as_numpy, producer, unspread

_FLOOR: Tree = ("floor", "x")
_FRACTION: Tree = ("subtract", "x", _FLOOR)
_IS_ODD: Tree = ("EQ", ("subtract", _FLOOR, ("multiply", ("floor", ("multiply", "x", 0.5)), 2)), 1)
_ROUNDS_UP: Tree = ("or", ("GT", _FRACTION, 0.5), ("and", ("EQ", _FRACTION, 0.5), _IS_ODD))
_REST: Tree = ("remainder", "x", "y")


def _is_positive(value: Value) -> bool:
    array = tf.constant_array(unspread(value))
    return array is not None and bool((array > 0).all())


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
        if (array := tf.constant_array(divisor)) is not None:
            divisor = b.const(array, divisor.type.element)
        return b.op("FloorMod", found["x"], divisor)
    return None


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
        divisor, reciprocal = tf.constant_array(found["y"]), tf.constant_array(found["reciprocal"])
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
    if b.plain or quotient is None or not broadcasts_as_numpy(quotient):
        return None
    return b.op("FloorDiv", *quotient.operands)

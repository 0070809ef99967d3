"""Patterns that turn an elementwise op on each of many parts into one op on the whole."""

from collections.abc import Iterator, Sequence

from tfbridge.dialects.tf.arguments import attribute
from tfbridge.dialects.tf.building import constant
from tfbridge.dialects.tf.dimensions import CONSTANTS, known_int
from tfbridge.dialects.tf.op_defs import has_trait
from tfbridge.dialects.tf.replacing import derive, in_place_of
from tfbridge.ir import FloatType, Operation, Rewrite, Rewriter, Value, canonicalizer

# The right operand that changes nothing. Adding 0 would turn -0.0 into 0.0.
_NEUTRAL = {"tf.Sub": 0, "tf.Mul": 1, "tf.RealDiv": 1}


def _kind(ops: Iterator[Operation | None], trait: str) -> str | None:
    """The name that all the ops share, if it has the trait. It stops at the first that differs."""
    first = next(ops, None)
    if first is None or not has_trait(first.name, trait):
        return None
    return first.name if all(op and op.name == first.name for op in ops) else None


@canonicalizer("tf.Unpack")
def _apply_before_unpack(op: Operation, b: Rewriter) -> Rewrite:
    if (name := _kind((user for part in op.results for user in part.users), "CwiseUnary")) is None:
        return None
    users, (x,) = op.users, op.operands
    if any(user.result.type is not user.operands[0].type for user in users):
        return b.decline("a user changes the type")
    whole = derive(b, op, name, [x], [x.type])
    parts = derive(b, op, "tf.Unpack", whole.results, axis=attribute(op, "axis"))
    for user in users:
        user.replace(user.operands[:])
    return parts.results


@canonicalizer("tf.ConcatV2")
def _apply_binary_after_concat(op: Operation, b: Rewriter) -> Rewrite:
    """`concat(x * a, y * b)` is `concat(x, y) * [a, b]`, for columns and scalars."""
    *parts, axis_operand = op.operands
    axis = known_int(CONSTANTS, axis_operand)
    name = _kind((part.op for part in parts[:1]), "CwiseBinary")
    if name is None or axis is None or op.result.type.rank != axis + 1 or axis < 0:
        return None
    makers = [part.defined_by(name) for part in parts]
    if 2 * makers.count(None) >= len(parts):
        return b.decline("too few of the parts share the op")
    if (side := _scalar_side(parts, makers, axis)) is None:
        return None
    element, neutral = op.result.type.element, None
    if None in makers:
        is_exact = name in _NEUTRAL and (side == 1 or name == "tf.Mul")
        if not is_exact or not isinstance(element, FloatType):
            return b.decline("no scalar leaves the other parts as they are")
        neutral = constant(b, _NEUTRAL[name], element)
    scalars = [maker.operands[side] if maker else neutral for maker in makers]

    def join(number: int) -> Value:
        if number == side:
            vector = op.result.type.with_shape([len(parts)])
            return derive(b, op, "tf.Pack", filter(None, scalars), [vector], axis=0).result
        along = constant(b, axis, axis_operand.type.element)
        return in_place_of(op, b, "tf.ConcatV2", [*_tensors(parts, makers, side), along])

    return in_place_of(op, b, name, [join(0), join(1)])


def _tensors(parts: Sequence[Value], makers: Sequence[Operation | None], side: int) -> list[Value]:
    """The operands opposite the scalars."""
    pairs = zip(parts, makers, strict=True)
    return [maker.operands[1 - side] if maker else part for part, maker in pairs]


def _scalar_side(
    parts: Sequence[Value], makers: Sequence[Operation | None], axis: int
) -> int | None:
    """Which operand is always a scalar, while the other has size 1 in `axis`, its last."""
    for side in (1, 0):
        shapes = [tensor.type.shape or () for tensor in _tensors(parts, makers, side)]
        are_scalars = all(maker.operands[side].type.rank == 0 for maker in makers if maker)
        if are_scalars and all(shape[axis:] == (1,) for shape in shapes):
            return side
    return None


@canonicalizer("tf.ConcatV2")
def _apply_unary_after_concat(op: Operation, b: Rewriter) -> Rewrite:
    *parts, axis = op.operands
    makers = [part.op for part in parts]
    if (name := _kind(iter(makers), "CwiseUnary")) is None:
        return None
    whole = derive(b, op, "tf.ConcatV2", [*(maker.operands[0] for maker in makers if maker), axis])
    return in_place_of(op, b, name, whole.results)

"""Keeping XLA from the algebra that holds for real numbers, but not for a machine's."""

from collections.abc import Iterator

from tfbridge.dialects import tf
from tfbridge.dialects.tf import traits
from tfbridge.dialects.tf.building import barrier
from tfbridge.dialects.tf.traits import family
from tfbridge.ir import Builder, Operation, function_pass
from tfbridge.kernels.common.operands import is_float_type

_SQUARES = family("Mul Pow Square SquaredDifference")
_SUMS, _PRODUCTS = traits.ADDITION | family("Sub"), family("Div Mul RealDiv")
_DIVISIONS = family("Div Inv RealDiv Reciprocal")
_EXP = family("Exp")
_SEEN_THROUGH = traits.RESHAPE | traits.IDENTITY | family("BroadcastTo Transpose")
# XLA takes these to be 0 or more, if their operands seem so, though they may be NaN.
_SEEM_NON_NEGATIVE = _SQUARES | family("Abs Exp Maximum Minimum Relu Relu6 Select SelectV2")
# For an op on floats, the producers that XLA would merge it with, and so hide an overflow or a NaN.
_MERGED_WITH = {
    **dict.fromkeys(family("GreaterEqual LessEqual"), _SEEM_NON_NEGATIVE),
    **dict.fromkeys(_DIVISIONS, _DIVISIONS | _EXP),
    "tf.Log": _EXP | family("Pow"),
    "tf.Mul": _EXP,
    "tf.Pow": _SQUARES | _EXP,
    "tf.Sqrt": _SQUARES,
}


@function_pass("tfbridge-fence-simplifications")
def fence_simplifications(function: Operation) -> None:
    """Puts an optimization barrier between ops that XLA would merge into a different value.

    XLA takes an integer's square or magnitude never to wrap, `abs(x) >= 0` to hold for NaN,
    `log(exp(x))` never to overflow, `x * mask` to be 0 for infinite `x`, and `(x + a) + b` to be
    `x + (a + b)`. On the CPU it drops the barriers before it fuses, so they cost nothing.
    """
    for op in function.walk(*_SQUARES, "tf.Abs"):
        is_scaling = op.name == "tf.Mul" and _has_constant(op)
        if op.result.type.dtype.kind == "i" and not is_scaling:
            users = op.users
            op.result.replace_uses(barrier(Builder.after(op), op.result), users.__contains__)
    for op in function.walk(*_MERGED_WITH, *_SUMS):
        if is_float_type(op.operands[0].type.dtype):
            for number in list(_merged_operands(op)):
                op.set_operand(number, barrier(Builder.before(op), op.operands[number]))


def _merged_operands(op: Operation) -> Iterator[int]:
    for number, operand in enumerate(op.operands):
        while (producer := operand.op) and producer.name in _SEEN_THROUGH:
            operand = producer.operands[operand.index]
        if producer and (producer.name in _MERGED_WITH.get(op.name, ()) or _merges(op, producer)):
            yield number


def _merges(op: Operation, producer: Operation) -> bool:
    if producer.name == "tf.Cast":
        return op.name == "tf.Mul" and producer.operands[0].type.dtype == bool
    is_chain = any({op.name, producer.name} <= each for each in (_SUMS, _PRODUCTS))
    return is_chain and _has_constant(op) and _has_constant(producer)


def _has_constant(op: Operation) -> bool:
    return any(tf.constant_array(each) is not None for each in op.operands)

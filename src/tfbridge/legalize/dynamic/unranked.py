"""Ops on tensors of unknown rank. StableHLO has no such tensors, so only CHLO can say these."""

from collections.abc import Sequence

from tfbridge.dialects.stablehlo.builder import Declined, HloBuilder
from tfbridge.ir import Operation, Value
from tfbridge.legalize.dynamic import dynamic_lowering
from tfbridge.legalize.native.operands import kind_of
from tfbridge.legalize.structure import most_precise

# The op, what it becomes, and the kinds of element for which the two agree.
_CHLO = {
    f"tf.{name}": (f"chlo.{mnemonic}", kinds)
    for name, mnemonic, kinds in [
        ("Acos", "acos", "f"),
        ("Acosh", "acosh", "f"),
        ("Asin", "asin", "f"),
        ("Asinh", "asinh", "f"),
        ("Atan", "atan", "f"),
        ("Atan2", "broadcast_atan2", "f"),
        ("Atanh", "atanh", "f"),
        ("BitwiseAnd", "broadcast_and", "iu"),
        ("BitwiseOr", "broadcast_or", "iu"),
        ("BitwiseXor", "broadcast_xor", "iu"),
        ("Complex", "broadcast_complex", "f"),
        ("Conj", "conj", "c"),
        ("Cosh", "cosh", "f"),
        ("Digamma", "digamma", "f"),
        ("Div", "broadcast_divide", "iu"),
        ("FloorDiv", "broadcast_divide", "u"),
        ("FloorMod", "broadcast_remainder", "u"),
        ("IsInf", "is_inf", "f"),
        ("Lgamma", "lgamma", "f"),
        ("Mod", "broadcast_remainder", "iuf"),
        ("NextAfter", "broadcast_next_after", "f"),
        ("Polygamma", "broadcast_polygamma", "f"),
        ("Sinh", "sinh", "f"),
        ("Tan", "tan", "f"),
        ("Zeta", "broadcast_zeta", "f"),
    ]
}


@dynamic_lowering(*_CHLO)
def _to_chlo(b: HloBuilder, op: Operation) -> Sequence[Value]:
    (name, kinds), operands = _CHLO[op.name], list(map(most_precise, op.operands))
    kind = "c" if operands[0].type.dtype.kind == "c" else kind_of(operands[0])
    if kind not in kinds or all(x.type.rank is not None for x in operands):
        raise Declined("needs operands of known rank")
    return [b.value(name, operands, op.result.type)]

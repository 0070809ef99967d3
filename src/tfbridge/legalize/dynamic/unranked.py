"""Ops on tensors of unknown rank. StableHLO has no such tensors, so only CHLO can say these."""

from collections.abc import Sequence

from tfbridge.dialects.stablehlo.builder import Declined, HloBuilder
from tfbridge.dialects.tf import traits
from tfbridge.dialects.tf.counterparts import MNEMONICS
from tfbridge.ir import Operation, Value
from tfbridge.legalize.dynamic import dynamic_lowering
from tfbridge.legalize.native.operands import kind_of

# The ops that are one CHLO op, by the kinds of element for which the two agree.
_FAMILIES = {
    "c": "Conj",
    "f": """Acos Acosh Asin Asinh Atan Atan2 Atanh Complex Cosh Digamma IsInf Lgamma NextAfter
        Polygamma Sinh Tan Zeta""",
    "iu": "BitwiseAnd BitwiseOr BitwiseXor Div",
    "iuf": "Mod",
    "u": "FloorDiv FloorMod",
}
_KINDS = {name: kinds for kinds, names in _FAMILIES.items() for name in traits.family(names)}


@dynamic_lowering(*_KINDS)
def _to_chlo(b: HloBuilder, op: Operation, *operands: Value) -> Sequence[Value]:
    kind = "c" if operands[0].type.dtype.kind == "c" else kind_of(operands[0])
    if kind not in _KINDS[op.name] or all(x.type.rank is not None for x in operands):
        raise Declined("needs operands of known rank")
    prefix = "chlo.broadcast_" if len(operands) > 1 else "chlo."
    return [b.value(prefix + MNEMONICS[op.spec.mnemonic], operands, op.result.type)]

"""Lowering of CHLO's implicit broadcasts, which StableHLO does not have."""

from tfbridge.dialects.stablehlo.builder import HloBuilder
from tfbridge.ir import OpaqueAttribute, Operation, function_pass
from tfbridge.legalize.dynamic.sizes import broadcast_together

_PREFIX = "chlo.broadcast_"
_BINARY = "add and compare divide maximum minimum multiply or power subtract xor"
_NAMES = [_PREFIX + mnemonic for mnemonic in _BINARY.split()]


@function_pass("tfbridge-expand-broadcasts")
def expand_broadcasts(function: Operation) -> None:
    """Spells out the broadcasts of CHLO's binary ops, where ranks are known."""
    for op in function.walk(*_NAMES):
        if any(type.rank is None for type in (*op.operand_types, op.result.type)):
            continue
        b, type = HloBuilder.before(op), op.result.type
        attributes = {
            name: OpaqueAttribute(str(value).replace("#chlo", "#stablehlo"))
            for name, value in op.attributes.items()
            if name in ("comparison_direction", "compare_type")
        }
        stated = op.attributes.get("broadcast_dimensions")
        if all(each.is_static for each in (*op.operand_types, type)):
            operands = [
                b.broadcast(x, type.dims, stated if x.type.rank != type.rank else None)
                for x in op.operands
            ]
        elif stated is None:
            operands = broadcast_together(b, op.operands)
        else:
            continue
        op.replace([b.hlo(op.name.removeprefix(_PREFIX), operands, type, **attributes)])

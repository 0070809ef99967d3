"""Branches and loops whose values have open sizes."""

from collections.abc import Sequence
from functools import reduce

from tfbridge.dialects.stablehlo.builder import Declined, HloBuilder
from tfbridge.dialects.tf import calls
from tfbridge.dialects.tf.types import relax_shape
from tfbridge.ir import Operation, Type, Value
from tfbridge.legalize.structure import most_precise, stored_type, structural_lowering


def lower_with_open_types(b: HloBuilder, op: Operation) -> Sequence[Value]:
    """StableHLO wants one type for all that flows into a result, so each takes the loosest."""
    is_loop = op.name == calls.WHILE_REGION
    ends = [region.entry.terminator for region in op.regions]
    givers = [op, ends[1]] if is_loop else ends
    for number in range(len(op.results)):
        arguments = [region.entry.arguments[number] for region in op.regions if is_loop]
        given = [most_precise(giver.operands[number]) for giver in givers]
        type = _loosest([stored_type(each.type) for each in (*given, *arguments)])
        for giver, value in zip(givers, given, strict=True):
            giver.set_operand(number, _converted(HloBuilder.before(giver), value, type))
        for argument in arguments:
            if argument.type.shape != type.shape:
                raise Declined(f"takes {argument.type} in a region, but carries {type}")
    lower = structural_lowering.get(op.name)
    assert lower is not None
    return lower(b, op)


def _loosest(types: Sequence[Type]) -> Type:
    if (shape := reduce(relax_shape, (type.shape for type in types))) is None:
        raise Declined(f"needs one known rank among {', '.join(map(str, dict.fromkeys(types)))}")
    return types[0].with_shape(shape)


def _converted(b: HloBuilder, x: Value, type: Type) -> Value:
    return x if x.type is type else b.hlo("convert", [x], type)

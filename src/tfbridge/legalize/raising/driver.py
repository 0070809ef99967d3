"""Applying the rules. They all see the original ops, which are replaced only at the end."""

from collections.abc import Iterator, Sequence

from tfbridge.dialects import func, tf
from tfbridge.ir import Operation, Value, erase_dead_ops
from tfbridge.ir.loading import import_submodules
from tfbridge.legalize.raising.builder import Raiser, idiom, rule
from tfbridge.legalize.raising.reading import CONTROL_FLOW, is_hlo, mnemonic

# What a rule trips over in an op whose attributes do not fit its operands.
_MALFORMED = (LookupError, ValueError, TypeError)


def raise_module(module: Operation, strict: bool) -> None:
    import_submodules(__name__.rpartition(".")[0])
    raised, plain_functions = [], []
    for function in module.walk(func.FUNC):
        ops = list(_candidates(function))
        plain = strict or any(op.spec.dialect == "stablehlo" for op in ops)
        raised += [(op, _raised(op, plain)) for op in ops]
        if plain and ops:
            plain_functions.append(function)
    for op, values in reversed(raised):
        if values is not None:
            op.replace(values)
    for function in plain_functions:
        erase_dead_ops(function)
        if strict and (left := next(_candidates(function), None)):
            target = left.attributes.get("call_target_name")
            what = f"calls '{target}', which has" if target else "has, in this form,"
            raise left.error(f"{what} no counterpart among TensorFlow's ops")


def _candidates(holder: Operation) -> Iterator[Operation]:
    """The bodies of reductions and the like belong to their op."""
    for op in [op for block in holder.blocks for op in block]:
        if is_hlo(op) and not op.spec.terminator:
            yield op
        if op.regions and (not is_hlo(op) or mnemonic(op) in CONTROL_FLOW):
            yield from _candidates(op)


def _raised(op: Operation, plain: bool) -> Sequence[Value] | None:
    types = [*op.operand_types, *op.result_types]
    if any(type.rank is not None and type.dtype == object for type in types):
        return None  # Quantized.
    for function in (*idiom.all(mnemonic(op)), *rule.all(mnemonic(op))):
        b = Raiser(op, plain)
        try:
            outcome = function(b, op, *op.operands)
        except _MALFORMED as fault:
            raise op.error("has attributes or operands that do not fit together") from fault
        if outcome is not None and (not plain or all(map(_takes_its_types, b.created))):
            values = [outcome] if isinstance(outcome, Value) else outcome
            for value, result in zip(values, op.results, strict=True):
                if value.op in b.created:
                    value.type = result.type
            return values
        for unused in reversed(b.created):
            unused.erase()
    return None


def _takes_its_types(op: Operation) -> bool:
    """Whether TensorFlow defines the op for operands of these types."""
    if (definition := tf.op_def(op.name)) is None:
        return True
    names = {each.type_attr for each in definition.inputs if each.type_attr and not each.is_list}
    limits = ((name, definition.attrs[name].allowed) for name in names)
    return all(not allowed or tf.attribute(op, name) in allowed for name, allowed in limits)

"""Staging: the split of a function into what depends on weights alone, and the rest."""

import hashlib
from collections.abc import Iterable

from tfbridge.analysis.weights import DERIVED, PREPARE, WEIGHT, FixedValues
from tfbridge.dialects import func
from tfbridge.dialects.tf import traits
from tfbridge.dialects.tf.names import MAIN
from tfbridge.ir import (
    Builder,
    Operation,
    Value,
    erase_dead_ops,
    lookup_symbol,
    module_pass,
    spell_attribute,
)

# Enough elements to fill up the last panel of any packed weights.
_MOST_PADDING = 1 << 22


@module_pass("tfbridge-split-preparation")
def split_preparation(module: Operation) -> None:
    """Moves the work on `@main`'s weights into `@prepare`, whose results become arguments.

    That work then runs when the weights change, and not on every call.
    """
    if (main := lookup_symbol(module, MAIN)) is None:
        return
    attributes = func.argument_attributes(main)
    names: dict[Value, str] = {
        v: attributes[v.index][WEIGHT] for v in main.body.arguments if WEIGHT in attributes[v.index]
    }
    moved, formulas = _movable_ops(main, names)
    derived = [r for op in moved for r in op.results if any(u not in moved for u in r.users)]
    if not derived:
        return
    prepare = func.new_function(PREPARE, [weight.type for weight in names], location=main.location)
    func.set_argument_attributes(prepare, [{WEIGHT: name} for name in names.values()])
    copies: dict[Value, Value] = dict(zip(names, prepare.body.arguments, strict=True))
    b = Builder.at_end(prepare.body)
    for op in moved:
        for operand in op.operands:
            if operand not in copies and operand.op is not None:
                b.clone(operand.op, copies)
        b.clone(op, copies)
    b.create(func.RETURN, [copies[value] for value in derived])
    func.refresh_type(prepare)
    marks = [{DERIVED: formulas[value]} for value in derived]
    func.set_result_attributes(prepare, marks)
    module.body.append(prepare)

    func.set_argument_attributes(main, [*attributes, *marks])
    for value in derived:
        value.replace_uses(main.body.add_argument(value.type))
    func.refresh_type(main)
    erase_dead_ops(main)


def _movable_ops(
    main: Operation, names: dict[Value, str]
) -> tuple[dict[Operation, None], dict[Value, str]]:
    fixed, moved = FixedValues(main), dict[Operation, None]()
    formulas = {weight: _digest([name, weight.type.text]) for weight, name in names.items()}
    for op in main.walk():
        if not any(operand in formulas for operand in op.operands) or not op.results:
            continue
        ready = all(v in formulas or (v.op is not None and v.op.spec.constant) for v in op.operands)
        if ready and op.results[0] in fixed and _is_worth_storing(op):
            moved[op] = None
            parts = [formulas.get(v) or _spell_constant(v) for v in op.operands]
            for result in op.results:
                own = [op.name, spell_attribute(op.attributes), str(result.index), result.type.text]
                formulas[result] = _digest([*own, *parts])
    return moved, formulas


def _is_worth_storing(op: Operation) -> bool:
    """Not a broadcast, which XLA does for nothing; nor a gather, whose indices may be invalid."""
    types = (*op.operand_types, *op.result_types)
    if op.name in traits.GATHER or not all(type.is_static for type in types):
        return False
    growth = sum(t.size for t in op.result_types) - sum(t.size for t in op.operand_types)
    return growth <= (_MOST_PADDING if op.name == "tf.Pad" else 0)


def _spell_constant(value: Value) -> str:
    assert value.op is not None
    return spell_attribute(value.op.attributes["value"])


def _digest(parts: Iterable[str]) -> str:
    return hashlib.blake2b(repr(list(parts)).encode(), digest_size=16).hexdigest()

"""Changing what calls, conditionals and loops pass to their functions and regions."""

from collections import Counter
from collections.abc import Collection, Sequence

from tfbridge.dialects import func
from tfbridge.dialects.tf import calls
from tfbridge.ir import (
    Attribute,
    Block,
    Operation,
    SymbolRef,
    Value,
    insert_symbol,
    symbol_name,
    symbol_uses,
)
from tfbridge.ir.symbols import map_references

FUNCTIONAL = (*calls.PLAIN_CALLS, *calls.FUNCTIONAL_CONTROL_FLOW)


def functions_of(op: Operation) -> list[Operation]:
    """Of one of `FUNCTIONAL`: the callee, the branches, or the condition and the body."""
    if op.name in calls.CALLS:
        found = [calls.function_of(op, calls.CALLS[op.name])]
    else:
        is_loop = op.name in calls.WHILES
        found = list(calls.loop_functions(op) if is_loop else calls.branch_functions(op))
    for function in found:
        if len(function.regions[0].blocks) != 1:
            raise function.error("must be one block, for its state to be rewritten")
    return found


def receivers(op: Operation, number: int) -> list[Value]:
    """The function arguments that get this operand of `op`."""
    if op.name not in (*FUNCTIONAL, "tf.BatchFunction"):
        return []
    position = number - (op.name in calls.CONDITIONALS)
    functions = filter(func.has_body, calls.called_functions(op))
    return [function.body.arguments[position] for function in functions] if position >= 0 else []


def set_functions(op: Operation, functions: Sequence[Operation]) -> None:
    """The converse of `functions_of`."""
    names = iter(map(symbol_name, functions))

    def renamed(attribute: Attribute) -> Attribute:
        return map_references(attribute, lambda _: SymbolRef(next(names)))

    keys = ("cond", "body", "then_branch", "else_branch", "branches")
    for key in (calls.CALLS[op.name],) if op.name in calls.CALLS else keys:
        if key in op.attributes:
            op.attributes[key] = renamed(op.attributes[key])


class Copier:
    """Copies the functions that several ops share, so that one op can change its own."""

    def __init__(self, module: Operation) -> None:
        self._module = module
        self._uses = Counter(reference.name for _, reference in symbol_uses(module))

    def copy(self, function: Operation, suffix: str = "") -> Operation:
        copy = function.clone()
        copy.attributes["sym_name"] += suffix
        copy.attributes["sym_visibility"] = "private"
        insert_symbol(self._module, copy)
        self._uses.update(reference.name for _, reference in symbol_uses(copy))
        return copy

    def own_functions(self, op: Operation) -> list[Operation]:
        owned = []
        for function in functions_of(op):
            if self._uses[name := symbol_name(function)] > 1:
                self._uses[name] -= 1
                function = self.copy(function)
                self._uses[symbol_name(function)] = 1
            owned.append(function)
        set_functions(op, owned)
        return owned


def without(values: Sequence[Value], numbers: Collection[int]) -> list[Value]:
    return [value for number, value in enumerate(values) if number not in numbers]


def drop_operands(op: Operation, numbers: Collection[int]) -> None:
    op.set_operands(without(op.operands, numbers))


def drop_results(op: Operation, numbers: Collection[int]) -> None:
    op.set_results(without(op.results, numbers))
    op.attributes.pop("output_shapes", None)


def drop_arguments(block: Block, numbers: Collection[int]) -> None:
    holder = block.parent_op
    if holder is not None and holder.name == func.FUNC:
        if isinstance(shapes := holder.attributes.get("tf._input_shapes"), tuple):
            kept = (shape for number, shape in enumerate(shapes) if number not in numbers)
            holder.attributes["tf._input_shapes"] = tuple(kept)
        func.erase_arguments(holder, numbers)
    else:
        block.set_arguments([each for each in block.arguments if each.index not in numbers])


def drop_returned(block: Block, numbers: Collection[int]) -> None:
    holder = block.parent_op
    if holder is not None and holder.name == func.FUNC:
        func.erase_results(holder, numbers)
    else:
        drop_operands(block.terminator, numbers)


def yield_only_predicate(loop: Operation) -> None:
    """The condition of a WhileRegion may also yield its arguments, which says nothing."""
    end = loop.body.terminator
    end.set_operands(end.operands[:1])

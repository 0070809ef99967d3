"""Inlining of `tfg` control flow; `region_to_functional.py` is its inverse."""

from collections.abc import Sequence

from tfbridge.dialects import tfg
from tfbridge.dialects.func.signatures import argument_attributes, result_attributes
from tfbridge.dialects.tfg.functions import IN_SIGNATURE
from tfbridge.ir import Block, Operation, Region, Value, i1, module_pass, symbol_name
from tfbridge.ir.text.scanner import MAX_NESTING

_NEEDS_A_FUNCTION = ("generic", "gradient", "_tpu_replicate", "_xla_compile_id")
_DEEPEST = MAX_NESTING // 2
"""Of regions. The parser's limit also counts the types and attributes inside them."""


@module_pass("tfg-functional-to-region")
def functional_to_region(module: Operation) -> None:
    """Gives If, Case, While and For copies of their functions as regions.

    An op stays as it is if one of its functions is missing, generic or recursive, has a gradient,
    or is marked for compilation. The regions remember the attributes of the functions.
    """
    pending = list(module.walk(*tfg.FUNCTIONAL_OPS))[::-1]
    while pending:
        op = pending.pop()
        if (functions := _inlinable_functions(op)) is not None:
            pending += _convert(op, functions).walk(*tfg.FUNCTIONAL_OPS)


def _inlinable_functions(op: Operation) -> list[Operation] | None:
    form, inputs = tfg.FUNCTIONAL_OPS[op.name], tfg.data(op.operands)
    if any(value.type is tfg.opaque_tensor or not tfg.control_of(value) for value in inputs):
        return None
    if form is tfg.IF and inputs[0].type.element is not i1:
        return None
    carried = [value.type for value in inputs[len(form.leading) :]]
    if form.is_loop and len(carried) != len(tfg.data(op.results)):
        return None
    functions, running = [], _enclosing_functions(op)
    for callee in form.gather(op, form.functions):
        function = None if callee.name in running else tfg.find_function(op, callee.name)
        if function is None or any(key in function.attributes for key in _NEEDS_A_FUNCTION):
            return None
        functions.append(function)
    depth = len(list(op.ancestors())) + max(map(_depth, functions), default=0)
    return functions if depth <= _DEEPEST else None


def _depth(op: Operation) -> int:
    inner = (node for region in op.regions for node in region.entry if node.regions)
    return 1 + max(map(_depth, inner), default=0)


def _enclosing_functions(op: Operation) -> set[str | None]:
    """The function that holds `op`, and those that the regions round it once were."""
    names: set[str | None] = set()
    for holder in op.ancestors():
        if holder.name == tfg.FUNC:
            names.add(symbol_name(holder))
        elif form := tfg.REGION_OPS.get(holder.name):
            kept = form.gather(holder, form.preserved)
            for region, preserved in zip(holder.regions, kept, strict=True):
                if preserved and op.parent is region.entry:
                    names.add(preserved.function_name)
        op = holder
    return names


def _convert(op: Operation, functions: Sequence[Operation]) -> Operation:
    form = tfg.FUNCTIONAL_OPS[op.name]
    inputs, steering = tfg.data(op.operands), len(form.leading)
    passed = inputs[:1] + inputs[steering:] if form is tfg.FOR else inputs[steering:]
    regions = [_region(op, number, function, passed) for number, function in enumerate(functions)]
    spent = {*form.functions, *form.signature}
    attributes = {key: value for key, value in op.attributes.items() if key not in spent}
    callees = form.gather(op, form.functions)
    attributes |= form.scatter(form.call_attributes, [dict(each.attributes) for each in callees])
    attributes |= form.scatter(form.preserved, [_preserved(each, form) for each in functions])
    operands = op.operands if form.is_loop else [inputs[0], *tfg.controls(op.operands)]
    types = op.result_types[:-1]
    new = tfg.new_op(f"{op.name}Region", operands, types, attributes, regions, op.location)
    op.replace(op.block.insert(new, op).results)
    return new


def _preserved(function: Operation, form: tfg.Form) -> tfg.RegionAttr:
    return tfg.RegionAttr(
        {key: value for key, value in function.attributes.items() if key not in IN_SIGNATURE},
        tuple(argument_attributes(function)[::2]) if form.is_loop else (),
        tuple(result_attributes(function)),
    )


def _region(op: Operation, number: int, function: Operation, passed: Sequence[Value]) -> Region:
    form, body = tfg.FUNCTIONAL_OPS[op.name], function.regions[0].clone().entry
    block = tfg.loop_block([v.type for v in passed], op.location) if form.is_loop else Block()
    region = Region(block)
    inputs = tfg.data(block.arguments) if form.is_loop else passed
    for value, argument, token in zip(
        inputs, body.arguments[::2], body.arguments[1::2], strict=True
    ):
        its_control = tfg.control_of(value)
        assert its_control is not None
        argument.replace_uses(value)
        token.replace_uses(its_control)
    end, suffix = body.terminator, op.attributes.get(tfg.NAME)
    for node in body.without_terminator:
        block.append(node)
        if suffix and (name := node.attributes.get(tfg.NAME)):
            node.attributes[tfg.NAME] = f"{name}_tfg_inlined_{suffix}_{number}"
    if form is tfg.WHILE and number == 0:
        answer, *tokens = end.operands
        block.append(tfg.new_op(tfg.CONDITION, [answer, *inputs, *tokens], location=end.location))
    else:
        block.append(tfg.new_op(tfg.YIELD, end.operands, location=end.location))
    end.erase()
    return region

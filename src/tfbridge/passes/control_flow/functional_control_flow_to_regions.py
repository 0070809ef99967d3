"""Conversion from functional control flow to regions, which most passes expect."""

from collections.abc import Sequence

from tfbridge.dialects import func
from tfbridge.dialects.tf import calls
from tfbridge.ir import (
    Attribute,
    Block,
    Builder,
    Operation,
    Region,
    Value,
    module_pass,
    symbol_name,
)


@module_pass("tf-functional-control-flow-to-regions")
def functional_control_flow_to_regions(
    module: Operation, *, allow_passthrough_args: bool = False
) -> None:
    """Turns If, Case, While and GeneratorDataset into ops whose regions call their functions.

    With `allow-passthrough-args`, a loop's condition also yields its arguments, for the body.
    """
    for op in module.walk(*calls.FUNCTIONAL_CONTROL_FLOW, calls.GENERATOR):
        if op.name in calls.WHILES:
            converted = _convert_loop(op, allow_passthrough_args)
        elif op.name == calls.GENERATOR:
            converted = _convert_generator(op)
        else:
            converted = _convert_conditional(op)
        calls.copy_placement(op, converted)


def _convert_conditional(op: Operation) -> Operation:
    functions = calls.branch_functions(op)
    regions = [_calling_region(op, function, op.operands[1:]) for function in functions]
    attributes: dict[str, Attribute] = {"is_stateless": calls.is_stateless(op)}
    name, selector = calls.CASE_REGION, op.operands[0]
    if op.name in calls.IFS:
        name, selector = calls.IF_REGION, _as_predicate(op, selector)
        attributes["_then_func_name"], attributes["_else_func_name"] = map(symbol_name, functions)
    return op.replace_with(name, [selector], attributes, regions)


def _convert_loop(op: Operation, pass_through: bool) -> Operation:
    condition, body = (_calling_region(op, function) for function in calls.loop_functions(op))
    end = condition.entry.terminator
    forwarded = condition.entry.arguments if pass_through else []
    end.set_operands([_as_predicate(end, end.operands[0]), *forwarded])
    attributes = calls.loop_attributes(op)
    return op.replace_with(calls.WHILE_REGION, op.operands, attributes, [condition, body])


def _convert_generator(op: Operation) -> Operation:
    regions = [
        _calling_region(op, calls.function_of(op, name)) for name in calls.GENERATOR_FUNCTIONS
    ]
    attributes = calls.stored_attributes(op, *calls.GENERATOR_ATTRIBUTES)
    return op.replace_with(calls.GENERATOR_REGION, op.operands, attributes, regions)


def _calling_region(
    op: Operation, function: Operation, arguments: Sequence[Value] | None = None
) -> Region:
    """With no `arguments`, the region takes those of the function as its own."""
    block = Block()
    if arguments is None:
        inputs = func.function_type(function).inputs
        arguments = [block.add_argument(type, op.location) for type in inputs]
    b = Builder.at_end(block, op.location)
    b.create(calls.YIELD, calls.build_call(b, function, arguments).results)
    return Region(block)


def _as_predicate(user: Operation, value: Value) -> Value:
    if value.type is calls.PREDICATE:
        return value
    converted = Builder.before(user).create("tf.ToBool", [value], [calls.PREDICATE])
    calls.copy_placement(user, converted)
    return converted.result

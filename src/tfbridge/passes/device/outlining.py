"""Turning the body of a cluster or a launch into a function."""

from tfbridge.dialects import func
from tfbridge.ir import Builder, Operation, SymbolRef, Value, insert_symbol

FUNCTION_NAME = "_cluster_outlined_function_name"
"""On a cluster or a launch: what to call its function."""


def outline(op: Operation, call_name: str) -> Operation:
    """Replaces `op` by a `call_name` with its attributes, which passes what the body captured."""
    name = op.attributes.get(FUNCTION_NAME, "_func")
    if not isinstance(name, str) or not name:
        raise op.error(f"needs a name as its attribute {FUNCTION_NAME}")
    function, captured = body_as_function(op, name)
    attributes = {key: value for key, value in op.attributes.items() if key != FUNCTION_NAME}
    attributes["func"] = SymbolRef(insert_symbol(op, function))
    call = Builder.before(op).create(call_name, captured, op.result_types, attributes)
    op.replace(call.results)
    return call


def body_as_function(op: Operation, name: str) -> tuple[Operation, list[Value]]:
    """Moves the body into a detached private function, which takes the values it captured."""
    captured = op.regions[0].captured_values()
    types = [value.type for value in captured]
    function = func.new_function(name, types, private=True, location=op.location)
    b = Builder.at_end(function.body, op.location)
    b.create(func.RETURN, b.inline_block(op.body))
    arguments = dict(zip(captured, function.body.arguments, strict=True))
    for value, argument in arguments.items():
        argument.location = value.location
    for inner in function.walk():
        inner.remap_operands(arguments)
    func.refresh_type(function)
    return function, captured

"""Turning the body of a cluster or a launch into a function."""

from tfbridge.ir import Operation, SymbolRef, insert_symbol
from tfbridge.passes.outlining import region_as_function

FUNCTION_NAME = "_cluster_outlined_function_name"
"""On a cluster or a launch: what to call its function."""


def outline(op: Operation, call_name: str) -> None:
    """Replaces `op` by a `call_name` with its attributes, which passes what the body captured."""
    name = op.attributes.get(FUNCTION_NAME, "_func")
    if not isinstance(name, str) or not name:
        raise op.error(f"needs a name as its attribute {FUNCTION_NAME}")
    captured = op.regions[0].captured_values()
    function = region_as_function(op.regions[0], name, captured)
    attributes = {key: value for key, value in op.attributes.items() if key != FUNCTION_NAME}
    attributes["func"] = SymbolRef(insert_symbol(op, function))
    op.replace_with(call_name, captured, attributes)

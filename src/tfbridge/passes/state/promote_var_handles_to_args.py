"""Closure conversion for variables: a function is given those that it looked up by name."""

from tfbridge.dialects import func, tf_saved_model
from tfbridge.dialects.tf.names import ANONYMOUS
from tfbridge.dialects.tf.variables import HANDLE, RESOURCE_NAME, qualified_name
from tfbridge.ir import (
    UNIT,
    Operation,
    Value,
    function_pass,
    lookup_symbol,
    symbol_table,
    symbol_uses,
)
from tfbridge.passes.signatures import check_one_block


@function_pass("tf-promote-var-handles-to-args")
def promote_var_handles_to_args(function: Operation) -> None:
    """Makes each variable an argument of its function, named by `tf.resource_name`.

    A function that the module calls keeps its handles, since its callers give it no more. A
    SavedModel whose exported function gains such an argument is under construction again.
    """
    module, given = symbol_table(function), len(function.body.arguments)
    if any(function.walk(HANDLE)) and _is_called(function, module):
        return
    promote_handles(function)
    if len(function.body.arguments) > given and tf_saved_model.is_exported(function):
        module.attributes[tf_saved_model.UNDER_CONSTRUCTION] = UNIT


def promote_handles(function: Operation) -> None:
    check_one_block(function)
    attributes, by_name = list(func.argument_attributes(function)), dict[str, Value]()
    for op in function.walk(HANDLE):
        name = variable_name(op)
        if name != ANONYMOUS and op.attributes.get("_is_initialized", True):
            if name not in by_name:
                by_name[name] = function.body.add_argument(op.result.type, op.location)
                attributes.append({RESOURCE_NAME: name})
            op.replace([by_name[name]])
    func.set_argument_attributes(function, attributes)
    func.refresh_type(function)


def variable_name(handle: Operation) -> str:
    name: str = handle.attributes["shared_name"]
    return (
        name if name == ANONYMOUS else qualified_name(handle.attributes.get("container", ""), name)
    )


def _is_called(function: Operation, module: Operation) -> bool:
    return any(
        lookup_symbol(user, reference) is function
        for user, reference in symbol_uses(module)
        if user.name != tf_saved_model.SESSION_INITIALIZER
    )

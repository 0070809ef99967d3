"""Closure conversion for variables: a function is given those that it looked up by name."""

from tfbridge.dialects import func
from tfbridge.dialects.tf.variables import HANDLE, RESOURCE_NAME
from tfbridge.ir import Operation, Value, function_pass


@function_pass("tf-promote-var-handles-to-args")
def promote_var_handles_to_args(function: Operation) -> None:
    """Makes each variable an argument of its function, named by `tf.resource_name`."""
    check_one_block(function)
    attributes, by_name = list(func.argument_attributes(function)), dict[str, Value]()
    for op in function.walk(HANDLE):
        if op.attributes.get("_is_initialized", True):
            if (name := op.attributes["shared_name"]) not in by_name:
                by_name[name] = function.body.add_argument(op.result.type, op.location)
                attributes.append({RESOURCE_NAME: name})
            op.replace([by_name[name]])
    func.set_argument_attributes(function, attributes)
    func.refresh_type(function)


def check_one_block(function: Operation) -> None:
    if len(function.regions[0].blocks) > 1 or function.body.terminator.name != func.RETURN:
        raise function.error("must be one block that ends in func.return")

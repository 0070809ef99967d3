from collections.abc import Sequence

from tfbridge.dialects import func, tf
from tfbridge.ir import Operation, Value, module_pass, symbol_name


@module_pass("tf-promote-resources-to-args")
def promote_resources_to_args(module: Operation, *, functions: Sequence[str] = ()) -> None:
    """Replaces reads and writes of variables by tensor arguments and results.

    It works on `@main`, or on the `functions` named. An argument whose variable is written says
    in `tf.aliasing_output` which result holds the new value.
    """
    for function in func.functions(module):
        if symbol_name(function) in (functions or ("main",)):
            _promote(function)


def _promote(function: Operation) -> None:
    if len(function.regions[0].blocks) > 1 or function.body.terminator.name != func.RETURN:
        raise function.error("must be one block that ends in func.return")
    block, attributes = function.body, [dict(a) for a in func.argument_attributes(function)]
    given, by_name = len(attributes), dict[str, Value]()
    for op in function.walk("tf.VarHandleOp"):
        if op.attributes.get("_is_initialized", True):
            if (name := op.attributes["shared_name"]) not in by_name:
                by_name[name] = block.add_argument(op.result.type)
                attributes.append({"tf.resource_name": name})
            op.replace([by_name[name]])
    current: dict[Value, Value] = {}
    for argument in block.arguments:
        if tf.is_resource(argument.type):
            if (held := tf.subtype(argument.type)) is None:
                raise function.error(f"does not say what its resource {argument.index} holds")
            for user in argument.users:
                if user.name not in ("tf.ReadVariableOp", "tf.AssignVariableOp"):
                    raise user.error("uses a variable in a way that cannot be promoted")
                if user.name == "tf.AssignVariableOp" and user.parent is not block:
                    raise user.error("writes a variable inside a region")
            argument.type, current[argument] = held, argument
    variables, written = list(current), set()
    for op in function.walk("tf.ReadVariableOp", "tf.AssignVariableOp"):
        if (variable := op.operands[0]) in current and op.results:
            op.replace([current[variable]])
        elif variable in current:
            current[variable] = op.operands[1]
            written.add(variable)
            op.erase()
    func.set_argument_attributes(function, attributes)
    for variable in filter(written.__contains__, variables):
        is_read = variable.use_count or variable.index < given or current[variable] is variable
        if is_read:
            attributes[variable.index]["tf.aliasing_output"] = len(block.terminator.operands)
        func.add_result(function, current[variable], {} if is_read else attributes[variable.index])
    func.set_argument_attributes(function, attributes)
    func.erase_arguments(
        function, [v.index for v in variables if v.index >= given and not v.use_count]
    )

"""Conversion of a function with state to a pure one, as XLA needs it."""

from collections.abc import Sequence

from tfbridge.dialects import func, tf
from tfbridge.dialects.tf import calls
from tfbridge.dialects.tf.names import ALIASING_OUTPUT, MAIN
from tfbridge.dialects.tf.variables import ASSIGN, HANDLE, READ, RESOURCE_NAME
from tfbridge.ir import Operation, Value, error_at, module_pass, symbol_name
from tfbridge.passes.signatures import check_not_exported
from tfbridge.passes.state.promote_var_handles_to_args import promote_handles, variable_name
from tfbridge.passes.state.variables.lifting import Lifter
from tfbridge.passes.state.variables.usage import Usage, run_accesses, usage_in

_DISSOLVED_BY = {
    "tf_executor": "tf-executor-to-functional-conversion",
    "tf_device": "tfbridge-raise",
    "scf": "tfbridge-raise",
}


@module_pass("tf-promote-resources-to-args")
def promote_resources_to_args(
    module: Operation, *, functions: Sequence[str] = (), strict: bool = False
) -> None:
    """Replaces reads and writes of variables by tensor arguments and results.

    It works on `@main`, or on the `functions` named, after lifting the accesses out of their
    control flow. An argument whose variable is written says in `tf.aliasing_output` which result
    holds the new value. With `strict`, an assignment may change a variable's shape.
    """
    lifter = Lifter(module, keeps_shapes=not strict)
    for function in func.functions(module):
        if symbol_name(function) in (functions or (MAIN,)):
            given = len(function.body.arguments)
            promote_handles(function)
            if any(tf.is_resource(each.type) for each in function.body.arguments):
                check_not_exported(function)
                _refuse_look_ups_in_callees(function)
            lifter.lift_inside(function)
            _promote(function, given, strict)


def _refuse_look_ups_in_callees(function: Operation) -> None:
    """Their accesses would no longer be ordered with those of the function."""
    names = {each.get(RESOURCE_NAME) for each in func.argument_attributes(function)}
    for op in calls.reached_ops([function], {function}):
        if op.name == HANDLE and variable_name(op) in names and not function.contains(op):
            caller = symbol_name(function)
            raise op.error(
                f"looks up '{variable_name(op)}', which its caller @{caller} uses too",
                "run tf-functional-control-flow-to-regions and inline first",
            )


def _promote(function: Operation, given: int, strict: bool) -> None:
    block, usages = function.body, usage_in(function.body)
    arguments = [dict(each) for each in func.argument_attributes(function)]
    results, unread = list(func.result_attributes(function)), []
    for argument in block.arguments:
        if not tf.is_resource(argument.type):
            continue
        usage = usages.get(argument, Usage())
        if (held := tf.subtype(argument.type)) is None:
            raise function.error(f"does not say what its resource argument {argument.index} holds")
        if usage.escapes:
            raise _stray_use(function, argument, argument.index >= given, strict)
        is_kept = usage.reads_initial_value or argument.index < given
        writes, argument.type = usage.writes, held
        last = run_accesses(usage.accesses, argument) or argument
        if writes:
            if is_kept:
                arguments[argument.index][ALIASING_OUTPUT] = len(results)
            results.append({} if is_kept else arguments[argument.index])
            block.terminator.append_operand(last)
        if not is_kept:
            unread.append(argument.index)
    func.set_argument_attributes(function, arguments)
    func.set_result_attributes(function, results)
    func.refresh_type(function)
    func.erase_arguments(function, unread)


def _stray_use(function: Operation, handle: Value, is_promoted: bool, strict: bool) -> Exception:
    strays = [user for user in handle.users if user.name not in (READ, ASSIGN)]
    user = strays[0] if strays else next(u for u in handle.users if u.parent is not function.body)
    holder = user.parent_op
    if holder is not None and (earlier := _DISSOLVED_BY.get(holder.spec.dialect)):
        message = f"uses a variable inside '{holder.name}', out of which it cannot be lifted"
        return user.error(message, f"run {earlier} first")
    if strict:
        return user.error("uses a variable in a way that cannot be compiled")
    return error_at(
        handle.location if is_promoted else function.location,
        f"a variable that is given to '{user.name}' cannot become an argument",
        "only reads and assignments may use it; run tf-device-decompose-resource-ops first",
    )

from tfbridge.dialects import tf
from tfbridge.dialects.tf import calls
from tfbridge.ir import Builder, Operation, Value, function_pass
from tfbridge.passes.state.variables.accesses import (
    ASSIGN,
    HANDLE,
    IS_INITIALIZED,
    LOCAL,
    READ,
    assign,
    handle_type,
    local_variable,
    named_variable,
    read,
)
from tfbridge.passes.state.variables.handles import forward_handles

INITIALIZED = "tfbridge/initialized/"
"""Followed by a variable's name: a variable, kept by the runtime, that says if that has a value."""


@function_pass("tfbridge-settle-variables")
def settle_variables(function: Operation) -> None:
    """Gives each variable one handle, and spells out what TensorFlow checks as it runs.

    A variable may change its shape, unless an assignment validates it. Whether one is initialized
    becomes the value of another variable.
    """
    b, by_name = Builder.at_start(function.body), dict[str, Value]()
    for op in function.walk(HANDLE):
        if (name := op.attributes["shared_name"]) in by_name:
            op.replace([by_name[name]])
            continue
        by_name[name] = op.result
        if op is b.anchor:
            b.anchor = op.next
        b.insert(op)
    forward_handles(function)
    for op in function.walk(HANDLE, LOCAL):
        _free_shape(op.result)
        if any(user.name == IS_INITIALIZED for user in op.users):
            _track_initialization(op)


def _free_shape(handle: Value) -> None:
    if (held := tf.subtype(handle.type)) is None:
        return
    handle.type = handle_type(held.with_shape(None))
    for user in handle.users:
        if user.name == ASSIGN and user.attributes.pop("validate_shape", False):
            shape = tf.ShapeAttr(held.shape)
            checked = tf.build(Builder.before(user), "EnsureShape", user.operands[1], shape=shape)
            user.set_operand(1, checked)
        elif user.name == READ:
            user.result.type = user.result.type.with_shape(None)


def _track_initialization(variable: Operation) -> None:
    b = Builder.after(variable)
    if variable.name == LOCAL:
        at_first = tf.constant(b, False)
    else:
        name = INITIALIZED + variable.attributes["shared_name"]
        at_first = read(b, named_variable(b, name, calls.PREDICATE))
    assign(b, flag := local_variable(b, calls.PREDICATE), at_first)
    for user in variable.users:
        b = Builder.before(user)
        if user.name == ASSIGN:
            assign(b, flag, tf.constant(b, True))
        elif user.name == IS_INITIALIZED:
            user.replace([read(b, flag)])

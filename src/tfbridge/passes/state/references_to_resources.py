"""The upgrade of TF1 variables that `load` uses, which covers writes too."""

from tfbridge.dialects import func, tf, tf_executor
from tfbridge.dialects.tf import calls, traits
from tfbridge.dialects.tf.types import without_ref
from tfbridge.dialects.tf.variables import (
    ASSIGN,
    IS_INITIALIZED,
    READ,
    local_variable,
    named_variable,
    read,
)
from tfbridge.ir import Builder, Operation, Value, function_pass
from tfbridge.passes.partial import convert_or_keep
from tfbridge.passes.state.variables.handles import forward_handles

_READS = ("tf.Identity", "tf.DestroyTemporaryVariable")
# Any other op has a counterpart whose name starts with Resource.
_COUNTERPARTS = {
    "tf.Assign": ASSIGN,
    "tf.AssignAdd": "tf.AssignAddVariableOp",
    "tf.AssignSub": "tf.AssignSubVariableOp",
    "tf.IsVariableInitialized": IS_INITIALIZED,
}


@function_pass("tfbridge-references-to-resources")
def references_to_resources(function: Operation, *, allow_partial_conversion: bool = False) -> None:
    """Turns the reference variables of TensorFlow 1, and the ops on them, into resource ones.

    An op that takes a reference as a plain tensor reads the variable when it runs. Calls must be
    inlined, and control flow must have regions. With `allow-partial-conversion`, a function keeps
    its references if it has a graph, or one that cannot be traced to its variable.
    """
    if next(function.walk(*traits.REFERENCE_VARIABLE), None) is None:
        return
    if not allow_partial_conversion:
        _convert_function(function)
    elif not any(function.walk(tf_executor.GRAPH)):
        convert_or_keep(function, _convert_function)


def _convert_function(function: Operation) -> None:
    for op in function.walk():
        if op.name == "tf.RefIdentity" or _counterpart(op):
            _bypass_result(op)
    forward_handles(function, tf.is_reference)
    for op in function.walk(*traits.REFERENCE_VARIABLE):
        replace_reference(op.result, _handle_for(op))
        op.erase()
    for op in function.walk():
        if _counterpart(op):
            raise op.error("needs a variable that is known at compile time, and is not fed")
        if op.regions or op.name == "tf.Cast":
            for value in op.defined_values:
                value.type = without_ref(value.type)
    func.refresh_type(function)


def replace_reference(reference: Value, handle: Value) -> None:
    """Gives `handle` to the ops that work on a variable, and its value to all others."""
    # Updates go last: converting one replaces it, with any other use that it makes of `reference`.
    for user, number in sorted(reference.uses, key=lambda use: _takes_reference(*use)):
        b = Builder.before(user)
        if user.name in _READS:
            user.replace([b.value(READ, [handle], without_ref(user.result.type))])
        elif _takes_reference(user, number):
            user.set_operand(number, handle)
            waiting = (n for n, type in enumerate(user.operand_types) if tf.is_reference(type))
            if not any(_takes_reference(user, n) for n in waiting):
                _convert(b, user)
        else:
            user.set_operand(number, read(b, handle))


def _takes_reference(op: Operation, number: int) -> bool:
    definition = tf.op_def(op.name) if _counterpart(op) else None
    return definition is not None and definition.inputs[number].is_ref


def _counterpart(op: Operation) -> str | None:
    definition = tf.op_def(op.name)
    if definition is None or not definition.inputs or not definition.inputs[0].is_ref:
        return None
    name = _COUNTERPARTS.get(op.name, f"tf.Resource{definition.name}")
    return name if tf.op_def(name) else None


def _bypass_result(op: Operation) -> None:
    if op.results and tf.is_reference(op.results[0].type):
        op.results[0].replace_uses(op.operands[0])
    if op.name == "tf.RefIdentity":
        op.replace(op.operands)


def _handle_for(variable: Operation) -> Value:
    b, shape = Builder.before(variable), tf.attribute(variable, "shape").shape
    if variable.name == "tf.Variable" and not shape:
        shape = None  # This old op cannot tell a scalar from an unknown shape.
    held = without_ref(variable.result.type).with_shape(shape)
    if variable.name == "tf.TemporaryVariable":
        return local_variable(b, held)
    name = tf.attribute(variable, "shared_name") or variable.location.node_name
    if not name:
        raise variable.error("has no name: it needs the attribute shared_name")
    return named_variable(b, name, held)


def _convert(b: Builder, op: Operation) -> None:
    name = _counterpart(op)
    definition = tf.op_def(name or "")
    assert name is not None and definition is not None
    attributes = calls.stored_attributes(op, *definition.attrs)
    if name == ASSIGN:
        attributes = {}
        if tf.attribute(op, "validate_shape") and (held := tf.subtype(op.operands[0].type)):
            shape = tf.ShapeAttr(held.shape)
            op.set_operand(1, tf.build(b, "EnsureShape", op.operands[1], shape=shape))
    values = [result for result in op.results if not tf.is_reference(result.type)]
    made = b.create(name, op.operands, [value.type for value in values], attributes)
    for old, new in zip(values, made.results, strict=True):
        old.replace_uses(new)
    op.erase()

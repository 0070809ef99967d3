"""Gradients round a write to a variable."""

from tfbridge.dialects import tf
from tfbridge.dialects.tf.custom_gradients import WRITTEN_VARIABLE
from tfbridge.dialects.tf.forwarding import GRADIENT_MARK, invariant_source
from tfbridge.dialects.tf.variables import ASSIGN, HANDLE
from tfbridge.ir import UNIT, Builder, Operation, Value, function_pass


@function_pass("tfbridge-mark-variable-writes")
def mark_variable_writes(function: Operation) -> None:
    """Stops the gradient of each value that is assigned to a variable, and names the variable.

    In TensorFlow the gradient of a read goes to the variable, never to what was written to it.
    """
    for op in function.walk(ASSIGN):
        handle, value = op.operands
        if (variable := _variable_of(handle)) and tf.has_gradient(value.type):
            marks = {GRADIENT_MARK: UNIT, WRITTEN_VARIABLE: variable.attributes["shared_name"]}
            stop = Builder.before(op).create("tf.StopGradient", [value], [value.type], marks)
            op.set_operand(1, stop.result)


def _variable_of(handle: Value) -> Operation | None:
    """None for the local variables that hold a TensorArray or a stack."""
    while (handle.op is None or handle.op.regions) and (source := invariant_source(handle)):
        handle = source
    return handle.defined_by(HANDLE)

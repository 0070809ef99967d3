"""TensorFlow 1's `Select`, for the general tier."""

from tfbridge.dialects import tfbridge
from tfbridge.ir import Builder, Operation, f32, function_pass
from tfbridge.passes.cpu.estimates import is_in_loop, loads_microkernels


@function_pass("tfbridge-form-selects")
def form_selects(function: Operation) -> None:
    """Gives each `tf.Select` of floats in a loop to a microkernel, so that a tape can hold it.

    It cannot join a fusion, since it must refuse shapes that would broadcast.
    """
    for op in function.walk("tf.Select") if loads_microkernels(function) else ():
        condition, *choices = op.operands
        if op.result.type.element is f32 and op.result.type.rank and is_in_loop(op):
            b, operands = Builder.before(op), [*choices, condition]
            op.replace([b.value(tfbridge.SELECT, operands, op.result.type, source=op.name)])

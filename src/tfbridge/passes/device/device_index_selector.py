"""Resolution of the functions that have an implementation for each type of device."""

from tfbridge.dialects import arith, tf
from tfbridge.ir import Builder, Operation, TensorType, function_pass, i32


@function_pass("tf-device-index-selector")
def device_index_selector(function: Operation) -> None:
    """Makes a Case that chooses by DeviceIndex take the branch that is for no device in particular.

    The branches of such a Case are implementations of one function. Where the index has any other
    use, it stays.
    """
    for op in function.walk("tf.DeviceIndex"):
        uses = op.result.uses
        if all(user.name in ("tf.Case", "tf.CaseRegion") and not number for user, number in uses):
            default = len(tf.attribute(op, "device_names"))
            op.replace([arith.constant(Builder.before(op), default, TensorType((), i32))])

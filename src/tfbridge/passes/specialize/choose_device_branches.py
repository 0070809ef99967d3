"""Resolution of the functions that have an implementation for each device, for `load`."""

from tfbridge.dialects import tf
from tfbridge.ir import Builder, Operation, function_pass


@function_pass("tfbridge-choose-device-branches")
def choose_device_branches(function: Operation) -> None:
    """Answers each DeviceIndex as the CPU does, whose results are the reference on any device."""
    for op in function.walk("tf.DeviceIndex"):
        names = [*tf.attribute(op, "device_names"), "CPU"]
        op.replace([tf.constant(Builder.before(op), names.index("CPU"))])

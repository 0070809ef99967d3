"""Conversion of placement from attributes to regions, which rewrites cannot lose."""

from tfbridge.dialects import tf_device
from tfbridge.dialects.tf.devices import device_of
from tfbridge.ir import Operation, function_pass


@function_pass("tf-device-attribute-to-launch")
def device_attribute_to_launch(function: Operation) -> None:
    """Puts each `tf` op that names a device in a launch on it, and drops the attribute."""
    for op in function.walk():
        if op.spec.dialect == "tf" and device_of(op) and not op.spec.terminator:
            tf_device.wrap_in_launch(op, op.attributes.pop("device"))

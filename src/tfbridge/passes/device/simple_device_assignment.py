"""The simplest placer: one device for all that has none."""

from tfbridge.ir import Operation, function_pass


@function_pass("tf-simple-device-assignment")
def simple_device_assignment(function: Operation, *, default_device: str = "cpu") -> None:
    """Puts each `tf` op that has no device, and any op whose device is empty, on a default one."""
    for op in function.walk():
        device = op.attributes.get("device")
        if device == "" or (device is None and op.spec.dialect == "tf"):
            op.attributes["device"] = default_device

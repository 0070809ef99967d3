"""Placement of constants, so that none has to travel between devices."""

from tfbridge.ir import Builder, Operation, module_pass


@module_pass("constant-op-device-assignment")
def constant_op_device_assignment(module: Operation) -> None:
    """Copies each constant that has no device to every device that uses it."""
    for constant in module.walk("tf.Const"):
        if "device" not in constant.attributes:
            _copy_to_users(constant)


def _copy_to_users(constant: Operation) -> None:
    copies: dict[str, Operation] = {}
    for user, number in reversed(constant.result.uses):
        if isinstance(device := user.attributes.get("device"), str):
            if device not in copies:
                copies[device] = Builder.before(constant).clone(constant)
                copies[device].attributes["device"] = device
            user.set_operand(number, copies[device].result)
    constant.erase_if_unused()

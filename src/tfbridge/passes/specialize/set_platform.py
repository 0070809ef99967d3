"""Specialization of carried StableHLO modules to one platform."""

from tfbridge.errors import Error
from tfbridge.ir import Operation, module_pass

_PLATFORMS = ("cpu", "gpu", "tpu")


@module_pass("tfbridge-set-platform")
def set_platform(module: Operation, *, platform: str = "cpu") -> None:
    """Tells each XlaCallModule where it will run, since it may carry code for several platforms."""
    if platform not in _PLATFORMS:
        raise Error(f"platform is one of {', '.join(_PLATFORMS)}, not '{platform}'")
    for op in module.walk("tf.XlaCallModule"):
        op.attributes["_target_platform"] = platform

"""Outlining of launches; the counterpart of `cluster_outlining.py`."""

from tfbridge.dialects import tf_device
from tfbridge.errors import Error
from tfbridge.ir import Operation, module_pass
from tfbridge.passes.device.outlining import outline


@module_pass("tf-device-launch-outlining")
def device_launch_outlining(module: Operation, *, globally_unique_func_names: bool = True) -> None:
    """Makes a function of the body of each launch, and calls it with a `launch_func`.

    Names are always unique in the module, so `globally-unique-func-names` cannot be turned off.
    """
    if not globally_unique_func_names:
        raise Error("globally-unique-func-names=false is not supported; drop the option")
    for launch in module.walk(tf_device.LAUNCH, post_order=True):
        outline(launch, tf_device.LAUNCH_FUNC)

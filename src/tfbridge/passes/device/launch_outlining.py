from tfbridge.dialects import tf_device
from tfbridge.ir import Operation, module_pass
from tfbridge.passes.device.outlining import outline


@module_pass("tf-device-launch-outlining")
def device_launch_outlining(module: Operation, *, globally_unique_func_names: bool = True) -> None:
    """Makes a function of the body of each launch, and calls it with a `launch_func`.

    Names are unique in the module whatever the option says, as they are in TensorFlow 2.22.
    """
    for launch in module.walk(tf_device.LAUNCH, post_order=True):
        outline(launch, tf_device.LAUNCH_FUNC)

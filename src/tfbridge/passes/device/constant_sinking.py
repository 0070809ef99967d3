"""Constant sinking, the step before clusters are outlined."""

from tfbridge.dialects import tf_device
from tfbridge.ir import Operation, function_pass
from tfbridge.passes.outlining import copy_constants_into


@function_pass("tf-device-constant-sinking")
def device_constant_sinking(function: Operation) -> None:
    """Copies each constant into the clusters that use it, where the compiler can see its value."""
    for cluster in function.walk(tf_device.CLUSTER, post_order=True):
        (region,) = cluster.regions
        constants = [value for value in region.captured_values() if value.defined_by("tf.Const")]
        copy_constants_into(region, constants)
        for value in constants:
            if value.op is not None and not value.use_count:
                value.op.erase()

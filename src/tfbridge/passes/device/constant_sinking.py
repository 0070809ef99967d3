from tfbridge.dialects import tf_device
from tfbridge.ir import Builder, Operation, function_pass


@function_pass("tf-device-constant-sinking")
def device_constant_sinking(function: Operation) -> None:
    """Copies each constant into the clusters that use it, where the compiler can see its value."""
    for cluster in function.walk(tf_device.CLUSTER, post_order=True):
        copies = {
            value: Builder.at_start(cluster.body).clone(constant).result
            for value in cluster.regions[0].captured_values()
            if (constant := value.defined_by("tf.Const"))
        }
        for op in cluster.walk():
            op.remap_operands(copies)
        for value in copies:
            if value.op is not None and not value.use_count:
                value.op.erase()

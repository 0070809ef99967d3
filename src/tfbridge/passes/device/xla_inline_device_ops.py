"""The inverse of cluster formation, once the passes on clusters have run."""

from tfbridge.dialects import tf_device
from tfbridge.dialects.tf_device.structure import inline_wrapper
from tfbridge.ir import Operation, module_pass


@module_pass("tf-xla-inline-device-ops")
def xla_inline_device_ops(module: Operation) -> None:
    """Replaces each `tf_device.cluster` by its body."""
    for cluster in module.walk(tf_device.CLUSTER, post_order=True):
        inline_wrapper(cluster)

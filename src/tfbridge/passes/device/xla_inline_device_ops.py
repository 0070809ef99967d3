from tfbridge.dialects import tf_device
from tfbridge.ir import Builder, Operation, module_pass


@module_pass("tf-xla-inline-device-ops")
def xla_inline_device_ops(module: Operation) -> None:
    """Replaces each `tf_device.cluster` by its body."""
    for cluster in module.walk(tf_device.CLUSTER, post_order=True):
        returned = len(cluster.body.terminator.operands)
        if returned != len(cluster.results):
            raise cluster.error(f"has {len(cluster.results)} results, but returns {returned}")
        cluster.replace(Builder.before(cluster).inline_block(cluster.body))

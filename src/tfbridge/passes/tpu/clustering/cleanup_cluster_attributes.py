"""Clean-up after cluster formation, and again after inlining."""

from tfbridge.analysis.tpu.markers import COMPILE_DEVICE_TYPE, REPLICATION_INFO
from tfbridge.dialects import tf_device
from tfbridge.dialects.tf.devices import device_of
from tfbridge.ir import Operation, module_pass
from tfbridge.passes.tpu.topology import logical_core


@module_pass("tf-tpu-cleanup-cluster-attributes")
def tpu_cleanup_cluster_attributes(module: Operation) -> None:
    """Drops from the ops in a cluster what the cluster says for them: placement and replication."""
    for cluster in module.walk(tf_device.CLUSTER):
        for op in cluster.walk():
            if op.name != tf_device.CLUSTER:
                drop_placement(op)
                op.attributes.pop("_class", None)


def drop_placement(op: Operation) -> None:
    """A logical core stays, since it decides the sharding."""
    op.attributes.pop(REPLICATION_INFO, None)
    op.attributes.pop(COMPILE_DEVICE_TYPE, None)
    if "device" not in op.spec.properties and logical_core(device_of(op)) is None:
        op.attributes.pop("device", None)

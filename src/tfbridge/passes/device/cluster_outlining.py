"""Outlining of clusters, whose functions the bridge then compiles."""

from tfbridge.dialects import tf_device
from tfbridge.ir import Operation, module_pass
from tfbridge.passes.device.outlining import outline


@module_pass("tf-device-cluster-outlining")
def device_cluster_outlining(module: Operation) -> None:
    """Makes a function of the body of each cluster, and calls it with a `cluster_func`."""
    for cluster in module.walk(tf_device.CLUSTER, post_order=True):
        outline(cluster, tf_device.CLUSTER_FUNC)

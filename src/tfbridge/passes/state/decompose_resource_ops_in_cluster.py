"""The bridge's decomposition of compound ops, which spares those outside clusters."""

from tfbridge.analysis.callees import functions_reached
from tfbridge.dialects import tf_device
from tfbridge.ir import Operation, module_pass
from tfbridge.passes.state.decompose_resource_ops import decompose_resource_ops


@module_pass("tf-device-decompose-resource-ops-in-cluster")
def decompose_resource_ops_in_cluster(module: Operation) -> None:
    """As tf-device-decompose-resource-ops, for clusters and the functions that they reach."""
    clusters = list(module.walk(tf_device.CLUSTER))
    for scope in (*clusters, *functions_reached(clusters)):
        decompose_resource_ops(scope)

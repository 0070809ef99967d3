"""The inverse of `outside_compiled_to_host_launch.py`."""

from functools import cache

from tfbridge.analysis.tpu.markers import OUTSIDE_COMPILATION
from tfbridge.dialects import tf_device
from tfbridge.dialects.tf.devices import device_of, module_devices
from tfbridge.dialects.tf_device.structure import inline_wrapper
from tfbridge.ir import Operation, module_pass
from tfbridge.passes.tpu.outside_compilation.marks import ops_run_by_clusters
from tfbridge.passes.tpu.topology import host_device


@module_pass("tf-device-host-launch-to-outside-compiled")
def host_launch_to_outside_compiled(module: Operation) -> None:
    """Dissolves the launches on a cluster's host, and tags their ops for outside compilation."""
    has_devices = bool(module_devices(module))
    host_of = cache(host_device)
    for cluster, launch in ops_run_by_clusters(module):
        if launch.name != tf_device.LAUNCH:
            continue
        has_host = has_devices or cluster.enclosing(tf_device.REPLICATE)
        if has_host and device_of(launch) == host_of(cluster):
            for op in launch.body.without_terminator:
                op.attributes[OUTSIDE_COMPILATION] = "from_launch"
            inline_wrapper(launch)

"""Protection of the marks for outside compilation from rewrites that would drop them."""

from functools import cache

from tfbridge.analysis.tpu.markers import OUTSIDE_COMPILATION
from tfbridge.dialects import tf_device
from tfbridge.ir import Operation, module_pass
from tfbridge.passes.tpu.outside_compilation.marks import is_marked, ops_run_by_clusters
from tfbridge.passes.tpu.topology import host_device


@module_pass("tf-outside-compiled-to-host-launch")
def outside_compiled_to_host_launch(module: Operation) -> None:
    """Puts each op that is tagged for outside compilation in a launch on its cluster's host."""
    host_of = cache(host_device)
    for cluster, op in ops_run_by_clusters(module):
        if is_marked(op):
            tf_device.wrap_in_launch(op, host_of(cluster))
            del op.attributes[OUTSIDE_COMPILATION]

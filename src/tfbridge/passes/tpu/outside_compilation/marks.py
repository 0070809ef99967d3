"""Which ops of a cluster belong to the host."""

from collections.abc import Iterator

from tfbridge.analysis.tpu.markers import OUTSIDE_COMPILATION
from tfbridge.dialects import tf_device
from tfbridge.dialects.tf import calls
from tfbridge.ir import Operation


def is_marked(op: Operation) -> bool:
    return OUTSIDE_COMPILATION in op.attributes


def is_for_host(op: Operation) -> bool:
    """Whether it is marked, or inside an op that is."""
    return is_marked(op) or any(map(is_marked, op.ancestors()))


def ops_run_by_clusters(module: Operation) -> Iterator[tuple[Operation, Operation]]:
    """Each (cluster, op), for the ops in a cluster and in the functions that it reaches."""
    seen: set[Operation] = set()
    for cluster in module.walk(tf_device.CLUSTER):
        for op in calls.reached_ops([cluster], seen):
            yield cluster, op

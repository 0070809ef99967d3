"""Which ops of a cluster belong to the host."""

from collections.abc import Iterator

from tfbridge.dialects import tf_device
from tfbridge.dialects.tf import calls
from tfbridge.ir import Operation, Value
from tfbridge.passes.tpu.markers import OUTSIDE_COMPILATION


def is_marked(op: Operation) -> bool:
    return OUTSIDE_COMPILATION in op.attributes


def is_for_host(op: Operation) -> bool:
    """Whether it is marked, or inside an op that is."""
    return is_marked(op) or any(map(is_marked, op.ancestors()))


def inputs_of(op: Operation) -> list[Value]:
    """Its operands, and then what its regions capture."""
    return [*op.operands, *(value for region in op.regions for value in region.captured_values())]


def producers_beside(op: Operation) -> list[Operation]:
    """The ops of its own block whose results it uses."""
    return [each.op for each in inputs_of(op) if each.op and each.op.parent is op.parent]


def ops_run_by_clusters(module: Operation) -> Iterator[tuple[Operation, Operation]]:
    """Each (cluster, op), for the ops in a cluster and in the functions that it reaches."""
    seen: set[Operation] = set()
    for cluster in module.walk(tf_device.CLUSTER):
        for op in calls.reached_ops([cluster], seen):
            yield cluster, op

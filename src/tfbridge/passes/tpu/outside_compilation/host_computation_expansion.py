"""Growth of the host's share of a cluster, before it is extracted."""

from tfbridge.analysis.producers import producers_beside
from tfbridge.analysis.tpu.markers import OUTSIDE_COMPILATION
from tfbridge.dialects import tf_device
from tfbridge.ir import Operation, function_pass
from tfbridge.passes.tpu.outside_compilation.marks import is_marked

_CHEAP = ("tf.Cast", "tf.Identity")


@function_pass("tf-tpu-host-computation-expansion")
def host_computation_expansion(function: Operation) -> None:
    """Sends the casts and identities at the head of a cluster to the host, if only it uses them.

    That saves a trip to the device and back.
    """
    for cluster in function.walk(tf_device.CLUSTER):
        head: dict[Operation, None] = {}
        for op in cluster.body:
            could_move = op.name in _CHEAP or is_marked(op)
            if could_move and all(each in head for each in producers_beside(op)):
                head[op] = None
        for op in reversed(head):
            if op.is_used and all(map(is_marked, op.users)):
                op.attributes.setdefault(OUTSIDE_COMPILATION, "")

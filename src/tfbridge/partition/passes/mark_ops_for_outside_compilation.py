"""Automatic outside compilation: the choice of what the host must run."""

from collections.abc import Callable

from tfbridge.analysis.producers import inputs_of
from tfbridge.analysis.tpu.markers import OUTSIDE_COMPILATION, SOFT_PLACEMENT
from tfbridge.dialects import tf_device
from tfbridge.dialects.tf import calls, traits
from tfbridge.dialects.tf.types import is_variant
from tfbridge.dialects.tf.variables import is_string
from tfbridge.ir import Operation, Value, module_pass
from tfbridge.partition.host_ops import ASSERT, NO_LOWERING, host_ops, is_final, xla_obstacle
from tfbridge.passes.tpu.outside_compilation.marks import is_for_host, is_marked

_REWRITTEN = {
    *calls.CALLS,
    *calls.FUNCTIONAL_CONTROL_FLOW,
    *traits.DEVICE_ONLY,
    "tf.AssignAddVariableOp",
    "tf.AssignSubVariableOp",
    "tf.VariableShape",
}


@module_pass("tf-mark-ops-for-outside-compilation")
def mark_ops_for_outside_compilation(module: Operation, *, strict: bool = False) -> None:
    """Tags the ops in a cluster that XLA cannot compile, so that they go to the host.

    Unless the cluster has `allow_soft_placement`, such an op is an error. A variant cannot travel
    between host and device, so the ops that share one with a host op are tagged too. With `strict`
    that also holds for strings, and an assertion stays on the device with its wording.
    """
    for cluster in module.walk(tf_device.CLUSTER):
        stranded = [op for op in cluster.walk(post_order=True) if not _compiles(op)]
        if strict:
            reasons = host_ops(cluster)
            stranded = [op for op in stranded if op in reasons and is_final(op, reasons[op])]
        if cluster.attributes.get(SOFT_PLACEMENT) is True:
            for number, op in enumerate(stranded):
                op.attributes[OUTSIDE_COMPILATION] = f"auto{number}"
        elif refused := next((op for op in stranded if not is_for_host(op)), None):
            raise refused.error(
                "cannot be compiled by XLA, but is in a cluster",
                f"mark it for outside compilation, or give the cluster {SOFT_PLACEMENT}",
            )
        _follow(cluster, lambda each: is_variant(each.type) or (strict and is_string(each)))
        for op in cluster.walk():
            if is_marked(op) and any(map(is_marked, op.ancestors())):
                del op.attributes[OUTSIDE_COMPILATION]


def _compiles(op: Operation) -> bool:
    """Some ops need no lowering, as a later pass turns them into others or into transfers."""
    if op.spec.dialect != "tf" or op.name == ASSERT:
        return True
    obstacle = xla_obstacle(op)
    return obstacle is None or (obstacle == NO_LOWERING and op.name in _REWRITTEN)


def _follow(cluster: Operation, stays: Callable[[Value], bool]) -> None:
    """Tags the ops that share a value with a host op, where that cannot travel."""
    pending = [op for op in cluster.walk() if is_marked(op)]
    while pending:
        op = pending.pop()
        producers = [each.op for each in inputs_of(op) if each.op and stays(each)]
        users = [user for each in op.results if stays(each) for user in each.users]
        for other in (*producers, *users):
            is_terminator = other is other.block.last
            if cluster.contains(other) and not is_terminator and not is_for_host(other):
                other.attributes[OUTSIDE_COMPILATION] = "auto"
                pending.append(other)

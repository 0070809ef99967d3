"""Automatic outside compilation: the choice of what the host must run."""

from tfbridge.analysis.producers import inputs_of
from tfbridge.dialects import tf_device
from tfbridge.dialects.tf import calls, traits
from tfbridge.dialects.tf.op_defs import tf_names
from tfbridge.dialects.tf.types import HandleType, is_variant, string, without_ref
from tfbridge.ir import Operation, Type, module_pass
from tfbridge.legalize.services import can_lower
from tfbridge.passes.tpu.markers import OUTSIDE_COMPILATION, SOFT_PLACEMENT
from tfbridge.passes.tpu.outside_compilation.marks import is_for_host, is_marked

# These need no lowering of their own: a pass turns them into other ops, or into transfers.
_REWRITTEN_NAMES = """
    ReadVariableOp AssignVariableOp AssignAddVariableOp AssignSubVariableOp VariableShape
    RecvTPUEmbeddingActivations SendTPUEmbeddingGradients XlaRecvTPUEmbeddingActivations
    XlaRecvTPUEmbeddingDeduplicationData XlaSendTPUEmbeddingGradients
    XlaHostCompute _XlaHostComputeMlir XlaSendToHost XlaRecvFromHost
    InfeedDequeueTuple OutfeedEnqueueTuple XlaSetBound XlaSetDynamicDimensionSize XlaSharding
    XlaSpmdFullToShardShape XlaSpmdShardToFullShape XlaCallModule
    CollectiveReduceV2 CollectiveAssignGroupV2
    BroadcastArgs BroadcastGradientArgs ConcatOffset Empty ListDiff Rank Range ToBool NoOp
"""
_REWRITTEN = {
    *tf_names(_REWRITTEN_NAMES),
    *traits.COLLECTIVE,
    *traits.CONTAINER,
    *calls.REGION_CONTROL_FLOW,
    calls.YIELD,
    *calls.FUNCTIONAL_CONTROL_FLOW,
    *calls.CALLS,
}


@module_pass("tf-mark-ops-for-outside-compilation")
def mark_ops_for_outside_compilation(module: Operation) -> None:
    """Tags the ops in a cluster that XLA cannot compile, so that they go to the host.

    Unless the cluster has `allow_soft_placement`, such an op is an error. A variant cannot travel
    between host and device, so the ops that share one with a host op are tagged too.
    """
    for cluster in module.walk(tf_device.CLUSTER):
        stranded = [op for op in cluster.walk(post_order=True) if not _compiles(op)]
        if cluster.attributes.get(SOFT_PLACEMENT) is True:
            for number, op in enumerate(stranded):
                op.attributes[OUTSIDE_COMPILATION] = f"auto{number}"
        elif refused := next((op for op in stranded if not is_for_host(op)), None):
            raise refused.error(
                "cannot be compiled by XLA, but is in a cluster",
                f"mark it for outside compilation, or give the cluster {SOFT_PLACEMENT}",
            )
        _follow_variants(cluster)
        for op in cluster.walk():
            if is_marked(op) and any(map(is_marked, op.ancestors())):
                del op.attributes[OUTSIDE_COMPILATION]


def _compiles(op: Operation) -> bool:
    if op.spec.dialect != "tf" or op.name == "tf.Assert":
        return True
    if any(map(_holds_strings, (*op.operand_types, *op.result_types))):
        return False
    return op.name in _REWRITTEN or can_lower(op.name)


def _holds_strings(type: Type) -> bool:
    element = without_ref(type.element)
    if isinstance(element, HandleType):
        return any(map(_holds_strings, element.subtypes))
    return element is string


def _follow_variants(cluster: Operation) -> None:
    pending = [op for op in cluster.walk() if is_marked(op)]
    while pending:
        op = pending.pop()
        producers = [each.op for each in inputs_of(op) if each.op and is_variant(each.type)]
        users = [user for each in op.results if is_variant(each.type) for user in each.users]
        for other in (*producers, *users):
            is_terminator = other is other.block.last
            if cluster.contains(other) and not is_terminator and not is_for_host(other):
                other.attributes[OUTSIDE_COMPILATION] = "auto"
                pending.append(other)

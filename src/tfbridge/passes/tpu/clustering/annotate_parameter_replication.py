"""Uniformity analysis for a cluster's arguments, recorded for XLA."""

from tfbridge.analysis.tpu.markers import MIRRORED_VARIABLES, SAME_ACROSS_REPLICAS
from tfbridge.dialects import func, tf_device
from tfbridge.dialects.tf import calls, traits
from tfbridge.dialects.tf.variables import READ
from tfbridge.ir import Operation, Value, module_pass
from tfbridge.ir.dominance import is_inside


@module_pass("tf-annotate-parameter-replication")
def annotate_parameter_replication(module: Operation) -> None:
    """Marks the arguments of a replicated cluster's function that are equal in all replicas.

    These come from outside the replicate, or from a mirrored variable.
    """
    for cluster in module.walk(tf_device.CLUSTER_FUNC):
        if (replicate := cluster.enclosing(tf_device.REPLICATE)) is None:
            continue
        numbers = set(replicate.attributes.get(MIRRORED_VARIABLES, ()))
        mirrored = {each for each in replicate.body.arguments if each.index in numbers}
        sources = map(_source, cluster.operands)
        are_same = (each in mirrored or not is_inside(each, replicate) or None for each in sources)
        func.mark_arguments(calls.function_of(cluster, "func"), SAME_ACROSS_REPLICAS, are_same)


def _source(value: Value) -> Value:
    while op := value.defined_by(READ, *traits.PLAIN_IDENTITY):
        value = op.operands[value.index]
    return value

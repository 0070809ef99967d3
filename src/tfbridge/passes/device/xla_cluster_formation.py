"""Clustering for the bridge without replicas, which `jit_compile` asks for."""

from tfbridge.analysis.tpu.markers import COMPILE_DEVICE_TYPE, SOFT_PLACEMENT
from tfbridge.dialects import func, tf_device
from tfbridge.dialects.tf import calls
from tfbridge.dialects.tf.names import ENTRY_FUNCTION, NO_INLINE
from tfbridge.ir import Builder, Operation, module_pass, symbol_name
from tfbridge.passes.device.outlining import FUNCTION_NAME

_ENTRY_MARKS = (ENTRY_FUNCTION, "tf_saved_model.initializer_type")


@module_pass("tf-xla-cluster-formation")
def xla_cluster_formation(module: Operation) -> None:
    """Puts each outermost call that must be compiled in a `tf_device.cluster`.

    It looks from the entry functions down. The callees of the partitioned calls that it passes on
    the way are marked not to be inlined.
    """
    pending = [f for f in func.functions(module) if any(m in f.attributes for m in _ENTRY_MARKS)]
    seen = set(pending)
    while pending:
        for op in pending.pop().walk():
            if op.enclosing(tf_device.CLUSTER):
                continue
            if op.name in calls.PARTITIONED_CALLS:
                callee = calls.function_of(op, "f")
                if COMPILE_DEVICE_TYPE in op.attributes:
                    _enclose(op, symbol_name(callee))
                    continue
                callee.attributes[NO_INLINE] = True
            reached = [each for each in calls.called_functions(op) if each not in seen]
            seen.update(reached)
            pending += reached


def _enclose(call: Operation, name: str) -> None:
    cluster = tf_device.wrap(Builder.before(call), tf_device.CLUSTER, [call], results=call.results)
    calls.copy_placement(call, cluster)
    cluster.attributes |= {FUNCTION_NAME: name, SOFT_PLACEMENT: True}

"""Splitting a function between the host and XLA."""

from tfbridge.compiler.annotations import bridged
from tfbridge.compiler.progress import announce
from tfbridge.compiler.running import run_passes
from tfbridge.dialects import func, tf_device
from tfbridge.dialects.tf.names import ENTRY_FUNCTION
from tfbridge.dialects.tf.variables import (
    ASSIGN,
    IS_INITIALIZED,
    LOCAL,
    READ,
)
from tfbridge.errors import plural
from tfbridge.ir import CompileError, Operation, Shape, error_at
from tfbridge.partition.binding_times import inferred_types
from tfbridge.partition.host_ops import (
    HOST_REASON,
    describe_ops,
    host_ops,
)
from tfbridge.partition.refusals import forbidden_reason
from tfbridge.passes.replicas.marks import REPLICAS

_PROMOTED = (READ, ASSIGN, IS_INITIALIZED, LOCAL, "tf.VariableShape")


def split(module: Operation, open_control_flow: bool) -> Operation:
    """Makes an imported module one for the executor, in which each cluster is a function."""
    announce("partitioning")
    func.main_of(module).attributes.setdefault(ENTRY_FUNCTION, {})
    pipeline = f"tfbridge-split-for-host{{open-control-flow={open_control_flow}}}, tfbridge-dce"
    run_passes(module, bridged(module, pipeline))
    for op in module.walk(tf_device.LAUNCH):
        if HOST_REASON in op.attributes and op.attributes.get(REPLICAS, 1) > 1:
            raise op.error(f"runs replicas, but {op.attributes[HOST_REASON]}")
    return module


def strictly_host_ops(module: Operation) -> dict[Operation, str]:
    """Of a split module: the ops that compiling it whole would not get rid of either."""
    return {
        op: forbidden_reason(op) or reason
        for function in func.functions(module)
        for op, reason in host_ops(function).items()
        if op.spec.dialect == "tf" and op.name not in _PROMOTED
    }


def cluster_shapes(module: Operation) -> dict[str, list[Shape]]:
    """Of a split module: what inference expects of each cluster's inputs, by its function."""
    types = inferred_types(module)
    return {
        call.attributes["func"].name: [types[each].shape for each in call.operands]
        for call in module.walk(tf_device.CLUSTER_FUNC)
    }


def refusal_of_host_ops(module: Operation) -> CompileError | None:
    """For an imported function that must do without the host."""
    found = strictly_host_ops(split(module, open_control_flow=False))
    if not found:
        return None
    message = f"XLA cannot compile {plural(len(found), 'op')}, and host fallback is off"
    return error_at(next(iter(found)).location, message, *describe_ops(found.items()))

"""Preparation of write-only variables for update in place."""

from collections import defaultdict

from tfbridge.analysis.tpu.dataflow import only_assignment
from tfbridge.dialects import func, tf_device
from tfbridge.dialects.tf import calls
from tfbridge.dialects.tf.variables import ASSIGN, READ
from tfbridge.ir import Builder, Operation, Value, module_pass
from tfbridge.ir.dominance import is_available


@module_pass("tf-tpu-resource-read-for-write")
def tpu_resource_read_for_write(module: Operation) -> None:
    """Passes a `cluster_func` the old value of each variable that it only overwrites.

    The write can then be merged with the execution, and reuse the variable's buffer.
    """
    for cluster in module.walk(tf_device.CLUSTER_FUNC):
        replicate = cluster.enclosing(tf_device.REPLICATE)
        inputs = (*cluster.operands, *(replicate.operands if replicate else ()))
        read = {op.operands[0] for value in inputs if (op := value.defined_by(READ))}
        written: dict[Value, list[Value]] = defaultdict(list)
        for assign in (user for user in cluster.users if user.name == ASSIGN):
            written[assign.operands[0]].append(assign.operands[1])
        for handle, (value, *others) in written.items():
            if others or handle in read or not is_available(handle, cluster):
                continue
            if only_assignment(value):
                cluster.append_operand(Builder.before(cluster).value(READ, [handle], value.type))
                func.add_argument(calls.function_of(cluster, "func"), value.type)

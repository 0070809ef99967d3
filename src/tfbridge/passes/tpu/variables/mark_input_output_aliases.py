"""Buffer donation for the variables that a cluster updates."""

from tfbridge.analysis.tpu.dataflow import only_assignment, outer_result
from tfbridge.dialects import func, tf_device
from tfbridge.dialects.tf import calls
from tfbridge.dialects.tf.names import ALIASING_OUTPUT
from tfbridge.dialects.tf.variables import READ
from tfbridge.ir import Operation, Value, module_pass


@module_pass("tf-device-mark-input-output-aliases")
def mark_input_output_aliases(module: Operation) -> None:
    """Marks each argument of a cluster's function whose variable one of its results replaces.

    XLA may then write that result into the argument's buffer.
    """
    for cluster in module.walk(tf_device.CLUSTER_FUNC):
        outputs = map(_aliases(cluster).get, range(len(cluster.operands)))
        func.mark_arguments(calls.function_of(cluster, "func"), ALIASING_OUTPUT, outputs)


def _aliases(cluster: Operation) -> dict[int, int]:
    """From operand to result. There are none if some variable is written or read twice."""
    outputs: dict[Value, int] = {}
    for result in cluster.results:
        assign = only_assignment(outer_result(result))
        if assign and outputs.setdefault(assign.operands[0], result.index) != result.index:
            return {}
    inputs: dict[Value, int] = {}
    for number, operand in enumerate(cluster.operands):
        read = operand.defined_by(READ)
        if read is None or operand.use_count != 1 or read.operands[0] not in outputs:
            continue
        if inputs.setdefault(read.operands[0], number) != number:
            return {}
    return {number: outputs[handle] for handle, number in inputs.items()}

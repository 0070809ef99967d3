"""Normalization of partitioning ops, so that the rest of the bridge meets one version."""

from tfbridge.analysis.tpu.dataflow import PARTITIONED_INPUT, PARTITIONED_OUTPUT
from tfbridge.dialects import tf
from tfbridge.ir import Operation, function_pass

_SUCCESSORS = {
    "tf.TPUPartitionedInput": PARTITIONED_INPUT,
    "tf.TPUPartitionedOutput": PARTITIONED_OUTPUT,
}


@function_pass("tf-tpu-partitioned-op-conversion")
def tpu_partitioned_op_conversion(function: Operation) -> None:
    """Replaces partitioned inputs and outputs that cut one dimension by their V2 forms."""
    for op in function.walk(*_SUCCESSORS):
        attributes = {**op.attributes, "partition_dims": _partition_dims(op)}
        attributes.pop("partition_dim", None)
        op.replace_with(_SUCCESSORS[op.name], op.operands, attributes)


def _partition_dims(op: Operation) -> tuple[int, ...]:
    axis, first = tf.attribute(op, "partition_dim"), op.operands[0].type
    if axis == -1:
        return ()
    rank = (tf.subtype(first) or first).rank
    if rank is None or not 0 <= axis < rank:
        raise op.error(f"cannot cut dimension {axis} of {first}", "its rank must be known")
    count = max(len(op.operands), len(op.results))
    return tuple(count if each == axis else 1 for each in range(rank))

from tfbridge.dialects import tf
from tfbridge.ir import Builder, Operation, function_pass


@function_pass("tf-device-decompose-resource-ops")
def decompose_resource_ops(function: Operation) -> None:
    """Spells out gathers on variables as a read and a gather."""
    for op in function.walk("tf.ResourceGather"):
        b, (handle, indices) = Builder.before(op), op.operands
        value = tf.build(b, "ReadVariableOp", handle, dtype=op.result.type.element)
        axis = tf.attribute(op, "batch_dims")
        op.replace([tf.build(b, "GatherV2", value, indices, tf.constant(b, axis), batch_dims=axis)])

"""Removal of TensorFlow Serving's request batching from a graph."""

from tfbridge.dialects.tf.building import partitioned_call
from tfbridge.ir import Builder, Operation, function_pass


@function_pass("tfbridge-call-batch-functions")
def call_batch_functions(function: Operation) -> None:
    """Calls each BatchFunction's function at once, where a server would wait for more requests."""
    for op in function.walk("tf.BatchFunction"):
        b, callee = Builder.before(op), op.attributes["f"]
        op.replace(partitioned_call(b, callee, op.operands, op.result_types, stateful=True).results)

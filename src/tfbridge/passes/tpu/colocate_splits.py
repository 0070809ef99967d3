"""A placement hint for the ops that shard a TPU program's inputs."""

from tfbridge.dialects import tf_executor
from tfbridge.dialects.tf.devices import device_of
from tfbridge.ir import Operation, function_pass

_COLOCATION = "_class"


@function_pass("tf-tpu-colocate-splits")
def tpu_colocate_splits(function: Operation) -> None:
    """Keeps a Split with no placement beside its input, so that only the pieces travel."""
    for split in function.walk("tf.Split"):
        if device_of(split) or _COLOCATION in split.attributes:
            continue
        for value in split.operands:
            producer = tf_executor.wrapped_op(value.op) if value.op else None
            if producer is not None and _COLOCATION in producer.attributes:
                split.attributes[_COLOCATION] = producer.attributes[_COLOCATION]
                break

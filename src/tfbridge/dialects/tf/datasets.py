"""What passes and the executor need to know of `tf.data` ops."""

from tfbridge.dialects.tf import constant_array, traits
from tfbridge.ir import Operation


def is_memory_cache(op: Operation) -> bool:
    """Whether it is a dataset's cache that is sure to name no file."""
    if op.name not in traits.DATASET_CACHE:
        return False
    filename = constant_array(op.operands[1])
    return filename is not None and filename.tolist() == b""

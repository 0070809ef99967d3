"""The limit on a tensor's size. A few bytes of graph can ask for terabytes."""

import math
from collections.abc import Sequence

from tfbridge.dialects.tf.calling import Invalid
from tfbridge.ir import Operation

MAX_TENSOR_BYTES = 1 << 38


def check_size(shape: Sequence[object], item_bytes: int) -> None:
    """A size that is unknown or symbolic counts as 1."""
    size = item_bytes * math.prod(each for each in shape if isinstance(each, int))
    if size > MAX_TENSOR_BYTES:
        raise Invalid(
            f"asks for a tensor of shape {list(shape)}, which takes {size >> 30:,} GiB; "
            f"the limit is {MAX_TENSOR_BYTES >> 30} GiB"
        )


def refuse_huge_tensors(scope: Operation) -> None:
    """XLA might never allocate such a tensor, and spend days on its elements instead."""
    firsts = {type: op for op in reversed(list(scope.walk())) for type in op.result_types}
    for type, op in firsts.items():
        try:
            if type.shape:
                check_size(type.shape, type.dtype.itemsize)
        except Invalid as fault:
            raise fault.at(op) from None

"""Reading checkpoints, as restore graphs and warm-starting initializers do."""

import numpy as np

from tfbridge.dialects.tf.calling import Invalid
from tfbridge.errors import Error
from tfbridge.ir import Array, Operation, from_bytes
from tfbridge.kernels.common.expectations import expect
from tfbridge.kernels.context import HostContext
from tfbridge.kernels.numpy.operands import scalar
from tfbridge.kernels.numpy_registry import numpy_kernel


@numpy_kernel("RestoreV2")
def restore(
    context: HostContext, op: Operation, prefix: Array, keys: Array, slices: Array
) -> list[Array]:
    """An entry that nothing uses is not read."""
    count = len(op.results)
    expect(keys.shape == slices.shape == (count,), f"needs {count} names, and as many slices")
    found = []
    try:
        checkpoint = context.checkpoint(from_bytes(scalar(prefix, "a checkpoint's path")))
        for result, key, spec in zip(op.results, map(from_bytes, keys), slices, strict=True):
            if (stored := checkpoint.type(key).element) is not result.type.element:
                raise Invalid(f"needs '{key}' to hold {result.type.element}, not {stored}")
            is_used = result.use_count > 0
            found.append(checkpoint.read(key, from_bytes(spec)) if is_used else np.empty(0))
    except Error as fault:
        raise Invalid(str(fault)) from None
    return found

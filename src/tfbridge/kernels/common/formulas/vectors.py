"""Products of vectors."""

from tfbridge.kernels.common.expectations import Tensor, expect_shape
from tfbridge.kernels.common.operands import widened
from tfbridge.kernels.common.registry import common_kernel, namespace


@common_kernel("Cross")
def cross(a: Tensor, b: Tensor) -> Tensor:
    expect_shape(a, (*a.shape[:-1], 3), "vectors")
    expect_shape(b, a.shape, "a second operand")
    xp = namespace(a)
    return xp.cross(widened(a), widened(b)).astype(a.dtype)

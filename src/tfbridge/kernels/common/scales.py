"""Ranges and scales, which hold for a whole tensor or for each slice along an axis."""

from tfbridge.dialects.tf import Invalid
from tfbridge.kernels.common.arithmetic import quotient
from tfbridge.kernels.common.expectations import (
    Tensor,
    expect_shape,
)
from tfbridge.kernels.common.registry import namespace


def other_axes(x: Tensor, axis: int) -> tuple[int, ...]:
    """Those that share a quantization range. An `axis` of -1 is one range for the whole tensor."""
    if not -1 <= axis < x.ndim:
        raise Invalid(f"cannot quantize along axis {axis} of a tensor of rank {x.ndim}")
    return tuple(each for each in range(x.ndim) if each != axis)


def along_axis(values: Tensor, x: Tensor, axis: int, name: str) -> Tensor:
    """One value for each slice of `x` along `axis`, shaped to broadcast against it."""
    others = other_axes(x, axis)
    if axis == -1 and values.size == 1:
        return values.reshape(())
    expect_shape(values, () if axis == -1 else (x.shape[axis],), name)
    xp = namespace(values)
    return xp.expand_dims(values, others)


def scale_to_fit(level: Tensor, bound: Tensor) -> Tensor:
    """What takes `bound` to `level`; the greatest float if they are not of one sign."""
    xp = namespace(bound)
    return xp.where(level * bound > 0, quotient(level, bound), xp.finfo(bound.dtype).max)

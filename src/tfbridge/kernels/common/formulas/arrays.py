"""Handing tensors on, reversing and mirroring them."""

from collections.abc import Sequence

import numpy as np

from tfbridge.dialects.tf import Const
from tfbridge.dialects.tf.dimensions import merged
from tfbridge.dialects.tf.ops.array.repeating import summed_axes
from tfbridge.ir import Array, Shape
from tfbridge.kernels.common.arrays import margins, mirrored
from tfbridge.kernels.common.expectations import Tensor, expect_rank, expect_shape
from tfbridge.kernels.common.operands import DType, distinct_axes, sizes
from tfbridge.kernels.common.registry import common_kernel, namespace


@common_kernel("IdentityN", "_ArrayToList", "_ListToArray")
def identity_n(values: Sequence[Tensor]) -> list[Tensor]:
    return list(values)


@common_kernel("EnsureShape")
def ensure_shape(x: Tensor, *, shape: Shape) -> Tensor:
    merged(x.shape, shape, "an input")
    return x


@common_kernel("BroadcastGradientArgs")
def broadcast_gradient_args(first: Const, second: Const, *, T: DType) -> list[Array]:
    return [np.array(axes, T) for axes in summed_axes(sizes(first), sizes(second))]


@common_kernel("ReverseV2")
def reverse_v2(x: Tensor, axes: Const) -> Tensor:
    expect_rank(axes, 1, "axis")
    return namespace(x).flip(x, distinct_axes(axes, x.ndim)) if x.ndim else x


@common_kernel("Reverse")
def reverse(x: Tensor, dims: Const) -> Tensor:
    if x.ndim:
        expect_shape(dims, (x.ndim,), "dims")
    return reverse_v2(x, np.flatnonzero(dims))


@common_kernel("MirrorPad")
def mirror_pad(x: Tensor, paddings: Const, *, mode: str) -> Tensor:
    for axis, margin in enumerate(margins(paddings, x.ndim)):
        parts, xp = mirrored(x.shape[axis], margin, mode), namespace(x)
        head, tail = (xp.flip(x[(slice(None),) * axis + (each,)], axis) for each in parts)
        x = xp.concatenate([head, x, tail], axis) if any(margin) else x
    return x

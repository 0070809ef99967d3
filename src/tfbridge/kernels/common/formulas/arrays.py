"""Small ops on arrays: handing them on, reversing and mirroring them, and arithmetic on indices."""

from collections.abc import Sequence

import numpy as np

from tfbridge.dialects.tf import Const
from tfbridge.dialects.tf.dimensions import merged
from tfbridge.dialects.tf.ops.array.repeating import summed_axes
from tfbridge.ir import Array, Shape
from tfbridge.kernels.common.arrays import margins, mirrored
from tfbridge.kernels.common.expectations import (
    Tensor,
    expect,
    expect_rank,
    expect_rank_in,
    expect_shape,
)
from tfbridge.kernels.common.operands import DType, distinct_axes, expect_within, sizes
from tfbridge.kernels.common.registry import check, common_kernel, namespace


@common_kernel("IdentityN", "_ArrayToList", "_ListToArray")
def identity_n(values: Sequence[Tensor]) -> list[Tensor]:
    return list(values)


@common_kernel("EnsureShape")
def ensure_shape(x: Tensor, *, shape: Shape) -> Tensor:
    merged(x.shape, shape, "an input")
    return x


@common_kernel("CheckNumerics", "CheckNumericsV2")
def check_numerics(x: Tensor, *, message: str) -> Tensor:
    label = str(message).translate(str.maketrans("{}", "()"))  # Braces would ask for a detail.
    check(~namespace(x).isnan(x), f"found a NaN: {label}")
    check(~namespace(x).isinf(x), f"found an infinity: {label}")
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


@common_kernel("ReverseSequence")
def reverse_sequence(x: Tensor, lengths: Tensor, *, seq_dim: int, batch_dim: int) -> Tensor:
    are_axes = seq_dim != batch_dim and 0 <= seq_dim < x.ndim and 0 <= batch_dim < x.ndim
    expect(are_axes, f"needs two distinct axes below {x.ndim}, not {seq_dim} and {batch_dim}")
    expect_shape(lengths, (x.shape[batch_dim],), "seq_lengths")
    expect_within(lengths, x.shape[seq_dim] + 1, "length")
    xp, axes = namespace(x), (batch_dim, seq_dim)
    rows, steps, ends = xp.arange(lengths.size), xp.arange(x.shape[seq_dim]), lengths[:, None]
    sources = xp.where(steps < ends, ends - 1 - steps, steps)
    return xp.moveaxis(xp.moveaxis(x, axes, (0, 1))[rows[:, None], sources], (0, 1), axes)


@common_kernel("MirrorPad")
def mirror_pad(x: Tensor, paddings: Const, *, mode: str) -> Tensor:
    for axis, margin in enumerate(margins(paddings, x.ndim)):
        parts, xp = mirrored(x.shape[axis], margin, mode), namespace(x)
        head, tail = (xp.flip(x[(slice(None),) * axis + (each,)], axis) for each in parts)
        x = xp.concatenate([head, x, tail], axis) if any(margin) else x
    return x


@common_kernel("InvertPermutation")
def invert_permutation(x: Tensor) -> Tensor:
    expect_rank(x, 1, "a permutation")
    expect_within(x, x.size)
    ordered = x[inverse := x.argsort()]
    check(ordered[1:] != ordered[:-1], "got the index {} more than once", ordered[1:])
    return inverse.astype(x.dtype)


@common_kernel("UnravelIndex")
def unravel_index(indices: Tensor, dims: Tensor) -> Tensor:
    expect_rank_in(indices, "indices", 0, 1)
    expect_rank(dims, 1, "dims")
    check(dims > 0, "needs sizes above 0, but got {}", dims)
    xp = namespace(indices)
    inside = (indices >= 0) & (indices < xp.prod(dims.astype(np.int64)))
    check(inside, "got the index {}, which is outside the shape", indices)
    dims = dims.reshape(dims.shape + (1,) * indices.ndim)
    spans = xp.cumprod(dims[::-1], 0, dims.dtype)[::-1]
    return indices % spans // (spans // dims)


@common_kernel("ParallelConcat", ignores=["shape"])
def parallel_concat(values: Sequence[Tensor]) -> Tensor:
    for value in values:
        expect_shape(value, (1, *values[0].shape[1:]), "all operands")
    return namespace(values[0]).concatenate(values)


@common_kernel("XlaSharding", ignores=["sharding", "unspecified_dims"])
def sharding(x: Tensor) -> Tensor:
    """A hint for a partitioner, which never changes a value."""
    return x

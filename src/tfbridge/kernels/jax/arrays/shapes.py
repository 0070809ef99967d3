"""Asking for shapes, changing them, and arithmetic on them."""

import math
from collections.abc import Sequence
from itertools import accumulate

import jax
import jax.numpy as jnp

from tfbridge.dialects.tf.calling import Const, NotSupported
from tfbridge.kernels.common.expectations import (
    common_shape,
    expect,
    expect_rank,
    expect_rank_in,
    expect_shape,
    shown,
)
from tfbridge.kernels.common.operands import DType, axis_in, distinct_axes, integers, sizes
from tfbridge.kernels.jax.operands import check_range
from tfbridge.kernels.jax_registry import check, kernel


@kernel("Shape")
def shape_of(x: jax.Array, *, out_type: DType) -> jax.Array:
    return jnp.array(x.shape, out_type)


@kernel("ShapeN")
def shape_n(values: Sequence[jax.Array], *, out_type: DType) -> list[jax.Array]:
    return [shape_of(x, out_type=out_type) for x in values]


@kernel("Size")
def size_of(x: jax.Array, *, out_type: DType) -> jax.Array:
    return jnp.array(x.size, out_type)


@kernel("Rank")
def rank_of(x: jax.Array) -> jax.Array:
    return jnp.array(x.ndim, jnp.int32)


@kernel("Reshape")
def reshape(x: jax.Array, shape: Const) -> jax.Array:
    """If the other sizes hold a 0, the size -1 is worked out from those that are not 0."""
    wanted = integers(shape, "shape")
    message = f"cannot reshape {shown(x.shape)} to {shown(wanted)}"
    known = [size for size in wanted if size != -1]
    expect(len(wanted) - len(known) <= 1 and all(size >= 0 for size in known), message)
    if -1 in wanted:
        present = [size for size in x.shape if size != 0 or 0 not in known]
        divisor = math.prod(size for size in known if size != 0)
        expect(math.prod(present) % divisor == 0, message)
        wanted[wanted.index(-1)] = math.prod(present) // divisor
    expect(math.prod(wanted) == x.size, message)
    return x.reshape(wanted)


@kernel("ExpandDims")
def expand_dims(x: jax.Array, axis: Const) -> jax.Array:
    return jnp.expand_dims(x, axis_in(axis, x.ndim + 1))


@kernel("Squeeze")
def squeeze(x: jax.Array, *, squeeze_dims: Sequence[int]) -> jax.Array:
    axes = sorted({axis_in(axis, x.ndim) for axis in squeeze_dims})
    is_fixed = all(isinstance(size, int) for size in x.shape)
    if not axes and not is_fixed:
        raise NotSupported(f"drops every size of 1, which may be any in {shown(x.shape)}")
    for axis in axes:
        expect(x.shape[axis] == 1, f"cannot drop axis {axis} of the shape {shown(x.shape)}")
    return jnp.squeeze(x, axes or None)


@kernel("Transpose")
def transpose(x: jax.Array, perm: Const) -> jax.Array:
    expect_shape(perm, (x.ndim,), "perm")
    return x.transpose(distinct_axes(perm, x.ndim))


@kernel("ConjugateTranspose")
def conjugate_transpose(x: jax.Array, perm: Const) -> jax.Array:
    return transpose(x, perm).conj()


@kernel("InvertPermutation")
def invert_permutation(x: jax.Array) -> jax.Array:
    expect_rank(x, 1, "a permutation")
    check_range(x, x.size)
    positions = jnp.arange(x.size, dtype=x.dtype)
    inverse = jnp.zeros_like(x).at[x].set(positions)
    check(inverse[x] == positions, "got the index {} more than once", x)
    return inverse


@kernel("BroadcastTo")
def broadcast_to(x: jax.Array, shape: Const) -> jax.Array:
    wanted = sizes(shape)
    fits = common_shape(x.shape, wanted) == wanted
    expect(fits, f"cannot broadcast {shown(x.shape)} to {shown(wanted)}")
    return jnp.broadcast_to(x, wanted)


@kernel("BroadcastArgs")
def broadcast_args(first: Const, second: Const) -> jax.Array:
    return jnp.array(common_shape(sizes(first), sizes(second)), first.dtype)


@kernel("BroadcastGradientArgs")
def broadcast_gradient_args(first: Const, second: Const) -> list[jax.Array]:
    """The axes of size 1 in each shape, after padding to one rank; none if the shapes are equal."""
    shapes = sizes(first), sizes(second)
    rank = len(common_shape(*shapes))
    padded = [(1,) * (rank - len(shape)) + shape for shape in shapes]
    differ = shapes[0] != shapes[1]
    axes = [[axis for axis in range(rank) if shape[axis] == 1 and differ] for shape in padded]
    return [jnp.array(each, first.dtype) for each in axes]


def concatenation_axis(shapes: Sequence[Sequence[int]], axis: Const) -> int:
    along = axis_in(axis, len(shapes[0]))
    others = [(len(shape), *shape[:along], *shape[along + 1 :]) for shape in shapes]
    for shape, rest in zip(shapes, others, strict=True):
        message = f"cannot join the shapes {shown(shapes[0])} and {shown(shape)} on axis {along}"
        expect(rest == others[0], message)
    return along


@kernel("ConcatOffset")
def concat_offset(axis: Const, shapes: Sequence[Const]) -> list[jax.Array]:
    known = [sizes(shape) for shape in shapes]
    along, rank = concatenation_axis(known, axis), len(known[0])
    starts = accumulate((shape[along] for shape in known[:-1]), initial=0)
    offsets = [[start if each == along else 0 for each in range(rank)] for start in starts]
    return [jnp.array(offset, shapes[0].dtype) for offset in offsets]


@kernel("UnravelIndex")
def unravel_index(indices: jax.Array, dims: jax.Array) -> jax.Array:
    expect_rank_in(indices, "indices", 0, 1)
    expect_rank(dims, 1, "dims")
    check(dims > 0, "needs sizes above 0, but got {}", dims)
    inside = (indices >= 0) & (indices < jnp.prod(dims.astype(jnp.int64)))
    check(inside, "got the index {}, which is outside the shape", indices)
    dims = dims.reshape(dims.shape + (1,) * indices.ndim)
    spans = jnp.cumprod(dims[::-1], 0, dims.dtype)[::-1]
    return indices % spans // (spans // dims)

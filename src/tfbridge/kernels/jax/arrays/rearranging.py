"""Repeating, reversing and rolling, and moving blocks between space, batch and depth."""

import math

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from tfbridge.dialects.tf.calling import Const
from tfbridge.kernels.common.expectations import (
    expect,
    expect_least_rank,
    expect_rank,
    expect_shape,
    shown,
)
from tfbridge.kernels.common.operands import axis_in, distinct_axes, integers, sizes
from tfbridge.kernels.jax.arrays.padding import margins
from tfbridge.kernels.jax.operands import check_range
from tfbridge.kernels.jax_registry import kernel


@kernel("Tile")
def tile(x: jax.Array, multiples: Const) -> jax.Array:
    expect_shape(multiples, (x.ndim,), "multiples")
    return jnp.tile(x, sizes(multiples, "multiples"))


@kernel("ReverseV2")
def reverse_v2(x: jax.Array, axes: Const) -> jax.Array:
    expect_rank(axes, 1, "axis")
    return lax.rev(x, distinct_axes(axes, x.ndim)) if x.ndim else x


@kernel("Reverse")
def reverse(x: jax.Array, dims: Const) -> jax.Array:
    expect_shape(dims, (x.ndim,), "dims")
    return reverse_v2(x, np.flatnonzero(dims))


@kernel("ReverseSequence")
def reverse_sequence(
    x: jax.Array, lengths: jax.Array, *, seq_dim: int, batch_dim: int
) -> jax.Array:
    are_axes = seq_dim != batch_dim and 0 <= seq_dim < x.ndim and 0 <= batch_dim < x.ndim
    expect(are_axes, f"needs two distinct axes below {x.ndim}, not {seq_dim} and {batch_dim}")
    expect_shape(lengths, (x.shape[batch_dim],), "seq_lengths")
    check_range(lengths, x.shape[seq_dim] + 1, "length")
    steps, ends = jnp.arange(x.shape[seq_dim]), lengths[:, None]
    sources = jnp.where(steps < ends, ends - 1 - steps, steps)
    rows = jnp.moveaxis(x, (batch_dim, seq_dim), (0, 1))
    rows = jnp.take_along_axis(rows, lax.expand_dims(sources, range(2, x.ndim)), 1, mode="clip")
    return jnp.moveaxis(rows, (0, 1), (batch_dim, seq_dim))


@kernel("Roll")
def roll(x: jax.Array, shift: jax.Array, axes: Const) -> jax.Array:
    expect_least_rank(x, 1, "an input")
    expect_shape(shift, axes.shape, "shift")
    for distance, each in zip(shift.ravel(), integers(axes, "axis"), strict=True):
        axis = axis_in(each, x.ndim)
        if (size := x.shape[axis]) != 0:
            twice = jnp.concatenate([x, x], axis)
            x = lax.dynamic_slice_in_dim(twice, size - distance % size, size, axis)
    return x


def _block_sizes(x: jax.Array, block_shape: Const) -> tuple[int, ...]:
    expect_rank(block_shape, 1, "block_shape")
    blocks = sizes(block_shape, "block_shape")
    expect(0 not in blocks, f"has an empty block_shape, {shown(blocks)}")
    expect_least_rank(x, 1 + len(blocks), "an input")
    return blocks


def _quotient(size: int, block: int) -> int:
    expect(size % block == 0, f"cannot divide a size of {size} into blocks of {block}")
    return size // block


@kernel("SpaceToBatchND")
def space_to_batch_nd(x: jax.Array, block_shape: Const, paddings: Const) -> jax.Array:
    blocks = _block_sizes(x, block_shape)
    rank, batch, rest = len(blocks), x.shape[0], x.shape[1 + len(blocks) :]
    x = jnp.pad(x, [(0, 0), *margins(paddings, rank), *[(0, 0)] * len(rest)])
    space = [_quotient(size, block) for size, block in zip(x.shape[1:], blocks, strict=False)]
    x = x.reshape(batch, *(n for pair in zip(space, blocks, strict=True) for n in pair), *rest)
    x = jnp.moveaxis(x, range(2, 2 * rank + 1, 2), range(rank))
    return x.reshape(batch * math.prod(blocks), *space, *rest)


@kernel("BatchToSpaceND")
def batch_to_space_nd(x: jax.Array, block_shape: Const, crops: Const) -> jax.Array:
    blocks = _block_sizes(x, block_shape)
    rank, batch = len(blocks), _quotient(x.shape[0], math.prod(blocks))
    space = [size * block for size, block in zip(x.shape[1:], blocks, strict=False)]
    rest = x.shape[1 + rank :]
    x = x.reshape(*blocks, batch, *x.shape[1:])
    x = jnp.moveaxis(x, range(rank), range(2, 2 * rank + 1, 2)).reshape(batch, *space, *rest)
    for axis, (before, after) in enumerate(margins(crops, rank, "crops"), 1):
        size = x.shape[axis]
        expect(before + after <= size, f"cannot crop {before} and {after} from a size of {size}")
        x = lax.slice_in_dim(x, before, size - after, axis=axis)
    return x


@kernel("SpaceToBatch")
def space_to_batch(x: jax.Array, paddings: Const, *, block_size: int) -> jax.Array:
    expect_rank(x, 4, "an input")
    return space_to_batch_nd(x, np.full(2, block_size), paddings)


@kernel("BatchToSpace")
def batch_to_space(x: jax.Array, crops: Const, *, block_size: int) -> jax.Array:
    expect_rank(x, 4, "an input")
    return batch_to_space_nd(x, np.full(2, block_size), crops)


def _to_nhwc(x: jax.Array, data_format: str) -> jax.Array:
    expect_rank(x, 5 if data_format == "NCHW_VECT_C" else 4, "an input")
    if data_format == "NHWC":
        return x
    return lax.collapse(jnp.moveaxis(x, 1, 3), 3)


def _from_nhwc(x: jax.Array, data_format: str) -> jax.Array:
    if data_format == "NCHW_VECT_C":
        x = x.reshape(*x.shape[:3], _quotient(x.shape[3], 4), 4)
    return x if data_format == "NHWC" else jnp.moveaxis(x, 3, 1)


@kernel("SpaceToDepth")
def space_to_depth(x: jax.Array, *, block_size: int, data_format: str) -> jax.Array:
    x = _to_nhwc(x, data_format)
    batch, *space, depth = x.shape
    height, width = (_quotient(size, block_size) for size in space)
    x = x.reshape(batch, height, block_size, width, block_size, depth).swapaxes(2, 3)
    return _from_nhwc(lax.collapse(x, 3), data_format)


@kernel("DepthToSpace")
def depth_to_space(x: jax.Array, *, block_size: int, data_format: str) -> jax.Array:
    x = _to_nhwc(x, data_format)
    batch, height, width, depth = *x.shape[:3], _quotient(x.shape[3], block_size**2)
    x = x.reshape(batch, height, width, block_size, block_size, depth).swapaxes(2, 3)
    x = x.reshape(batch, height * block_size, width * block_size, depth)
    return _from_nhwc(x, data_format)

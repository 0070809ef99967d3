"""Repeating, reversing and rolling."""

import jax
import jax.numpy as jnp
from jax import lax

from tfbridge.dialects.tf.calling import Const
from tfbridge.kernels.common.arrays import check_sequence_axes
from tfbridge.kernels.common.expectations import (
    expect_least_rank,
    expect_shape,
)
from tfbridge.kernels.common.operands import axis_in, integers, sizes
from tfbridge.kernels.jax.operands import check_range
from tfbridge.kernels.jax_registry import kernel


@kernel("Tile")
def tile(x: jax.Array, multiples: Const) -> jax.Array:
    expect_shape(multiples, (x.ndim,), "multiples")
    return jnp.tile(x, sizes(multiples, "multiples"))


@kernel("ReverseSequence")
def reverse_sequence(
    x: jax.Array, lengths: jax.Array, *, seq_dim: int, batch_dim: int
) -> jax.Array:
    check_sequence_axes(x, lengths, seq_dim, batch_dim)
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

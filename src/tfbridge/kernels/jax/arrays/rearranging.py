"""Repeating and rolling."""

import jax
import jax.numpy as jnp
from jax import lax

from tfbridge.dialects.tf.calling import Const
from tfbridge.kernels.common.expectations import expect_least_rank, expect_shape
from tfbridge.kernels.common.operands import axis_in, integers, sizes
from tfbridge.kernels.jax_registry import kernel


@kernel("Tile")
def tile(x: jax.Array, multiples: Const) -> jax.Array:
    expect_shape(multiples, (x.ndim,), "multiples")
    return jnp.tile(x, sizes(multiples, "multiples"))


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

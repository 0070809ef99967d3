"""Joining tensors, and splitting them."""

from collections.abc import Sequence

import jax
import jax.numpy as jnp
from jax import lax

from tfbridge.dialects.tf.calling import Const
from tfbridge.kernels.common.arrays import concatenation_axis, split_sizes, unpacked_axis
from tfbridge.kernels.common.expectations import expect_one_shape
from tfbridge.kernels.common.operands import axis_in, integers
from tfbridge.kernels.jax_registry import kernel


@kernel("ConcatV2")
def concat_v2(values: Sequence[jax.Array], axis: Const) -> jax.Array:
    return jnp.concatenate(values, concatenation_axis([value.shape for value in values], axis))


@kernel("Concat")
def concat(axis: Const, values: Sequence[jax.Array]) -> jax.Array:
    return concat_v2(values, axis)


@kernel("Pack")
def pack(values: Sequence[jax.Array], *, axis: int) -> jax.Array:
    expect_one_shape(values)
    return jnp.stack(values, axis_in(axis, values[0].ndim + 1))


@kernel("Unpack")
def unpack(x: jax.Array, *, num: int, axis: int) -> list[jax.Array]:
    axis = unpacked_axis(x, num, axis)
    return [lax.index_in_dim(x, index, axis, keepdims=False) for index in range(num)]


@kernel("Split")
def split(axis: Const, x: jax.Array, *, num_split: int) -> list[jax.Array]:
    along = axis_in(axis, x.ndim)
    return list(lax.split(x, split_sizes(x.shape, along, num_split), along))


@kernel("SplitV")
def split_v(x: jax.Array, size_splits: Const, axis: Const, *, num_split: int) -> list[jax.Array]:
    along = axis_in(axis, x.ndim)
    parts = split_sizes(x.shape, along, num_split, integers(size_splits, "size_splits"))
    return list(lax.split(x, parts, along))

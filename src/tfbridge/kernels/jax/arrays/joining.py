"""Joining tensors, and splitting them."""

from collections.abc import Sequence

import jax
import jax.numpy as jnp
from jax import lax

from tfbridge.dialects.tf.calling import Const
from tfbridge.kernels.common.expectations import expect, expect_one_shape, expect_shape, shown
from tfbridge.kernels.common.operands import axis_in, integers
from tfbridge.kernels.jax.arrays.shapes import concatenation_axis
from tfbridge.kernels.jax_registry import kernel


@kernel("ConcatV2")
def concat_v2(values: Sequence[jax.Array], axis: Const) -> jax.Array:
    return jnp.concatenate(values, concatenation_axis([value.shape for value in values], axis))


@kernel("Concat")
def concat(axis: Const, values: Sequence[jax.Array]) -> jax.Array:
    return concat_v2(values, axis)


@kernel("ParallelConcat", ignores=["shape"])
def parallel_concat(values: Sequence[jax.Array]) -> jax.Array:
    for value in values:
        expect_shape(value, (1, *values[0].shape[1:]), "all operands")
    return jnp.concatenate(values)


@kernel("Pack")
def pack(values: Sequence[jax.Array], *, axis: int) -> jax.Array:
    expect_one_shape(values)
    return jnp.stack(values, axis_in(axis, values[0].ndim + 1))


@kernel("Unpack")
def unpack(x: jax.Array, *, num: int, axis: int) -> list[jax.Array]:
    axis = axis_in(axis, x.ndim)
    expect(x.shape[axis] == num, f"has {num} results for an axis of size {x.shape[axis]}")
    return [lax.index_in_dim(x, index, axis, keepdims=False) for index in range(num)]


@kernel("Split")
def split(axis: Const, x: jax.Array, *, num_split: int) -> list[jax.Array]:
    along = axis_in(axis, x.ndim)
    size = x.shape[along]
    expect(size % num_split == 0, f"cannot split a size of {size} into {num_split} equal parts")
    return list(lax.split(x, [size // num_split] * num_split, along))


@kernel("SplitV")
def split_v(x: jax.Array, size_splits: Const, axis: Const, *, num_split: int) -> list[jax.Array]:
    """One size may be -1, for what is left."""
    along = axis_in(axis, x.ndim)
    expect_shape(size_splits, (num_split,), "size_splits")
    parts = integers(size_splits, "size_splits")
    message = f"cannot split a size of {x.shape[along]} into {shown(parts)}"
    if -1 in parts:
        parts[parts.index(-1)] = x.shape[along] - sum(parts) - 1
    expect(all(part >= 0 for part in parts) and sum(parts) == x.shape[along], message)
    return list(lax.split(x, parts, along))

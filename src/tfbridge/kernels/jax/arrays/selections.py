"""Ops whose result shapes depend on an operand's values, which must therefore be known."""

from collections.abc import Hashable

import jax
import jax.numpy as jnp
import numpy as np

from tfbridge.dialects.tf.calling import Const
from tfbridge.kernels.common.expectations import expect, expect_rank, expect_shape
from tfbridge.kernels.common.operands import DType, axis_in
from tfbridge.kernels.jax_registry import kernel


@kernel("Where")
def where(condition: Const) -> jax.Array:
    return jnp.asarray(np.argwhere(condition), jnp.int64)


@kernel("UniqueWithCounts", "UniqueWithCountsV2")
def unique_with_counts(x: Const, axis: Const | None = None, *, out_idx: DType) -> list[jax.Array]:
    """In order of first appearance. Every NaN is a value of its own."""
    if axis is None or axis.size == 0:
        expect_rank(x, 1, "an input")
        axis = np.array(0)
    along = axis_in(axis, x.ndim)
    numbers: dict[Hashable, int] = {}
    keys = (tuple(part.ravel().tolist()) for part in np.moveaxis(x, along, 0))
    indices = np.array([numbers.setdefault(key, len(numbers)) for key in keys], out_idx)
    _, firsts, counts = np.unique(indices, return_index=True, return_counts=True)
    return [jnp.asarray(each) for each in (x.take(firsts, along), indices, counts.astype(out_idx))]


@kernel("Unique", "UniqueV2")
def unique(x: Const, axis: Const | None = None, *, out_idx: DType) -> list[jax.Array]:
    return unique_with_counts(x, axis, out_idx=out_idx)[:2]


@kernel("ListDiff")
def list_diff(x: Const, y: Const, *, out_idx: DType) -> tuple[jax.Array, jax.Array]:
    expect_rank(x, 1, "x")
    expect_rank(y, 1, "y")
    kept = np.flatnonzero(~np.isin(x, y))
    return jnp.asarray(x[kept]), jnp.asarray(kept, out_idx)


@kernel("DynamicPartition")
def dynamic_partition(
    data: jax.Array, partitions: Const, *, num_partitions: int
) -> list[jax.Array]:
    expect_shape(partitions, data.shape[: partitions.ndim], "partitions")
    strays = partitions[(partitions < 0) | (partitions >= num_partitions)].tolist()
    expect(not strays, f"got the partitions {strays[:3]}, which are outside [0, {num_partitions})")
    rows = data.reshape(partitions.size, *data.shape[partitions.ndim :])
    return [rows[np.flatnonzero(partitions == number)] for number in range(num_partitions)]

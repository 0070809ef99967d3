"""Ops whose result shapes depend on an operand's values, which XLA must therefore be told."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from tfbridge.dialects.tf import Const
from tfbridge.dialects.tf.sizes import check_size
from tfbridge.dialects.tf.types import zero_array
from tfbridge.ir import Array
from tfbridge.kernels.common.expectations import Tensor, expect, expect_rank, expect_shape
from tfbridge.kernels.common.operands import DType, axis_in, expect_within
from tfbridge.kernels.common.registry import common_kernel, namespace


@common_kernel("Where")
def where(condition: Const) -> Array:
    return condition.nonzero()[0][:, None] if condition.ndim == 1 else np.argwhere(condition)


def _first_occurrences(keys: list[Any]) -> Array:
    """Where each key first stands. No NaN equals another."""
    seen: dict[Any, int] = {}
    return np.fromiter(map(seen.setdefault, keys, range(len(keys))), np.int64, len(keys))


@common_kernel("Unique", "UniqueV2")
def unique(x: Const, axes: Const | None = None, *, out_idx: DType) -> tuple[Array, Array]:
    """In the order in which they first occur."""
    if axes is None or not axes.size:
        expect_rank(x, 1, "an input")
    axis = axis_in(axes, x.ndim) if axes is not None and axes.size else 0
    slices = x.swapaxes(axis, 0)
    rows = slices.tolist() if x.ndim == 1 else [tuple(each.ravel().tolist()) for each in slices]
    first = _first_occurrences(rows)
    is_new = first == np.arange(len(first))
    return x.compress(is_new, axis), is_new.cumsum(dtype=out_idx)[first] - 1


@common_kernel("UniqueWithCounts", "UniqueWithCountsV2")
def unique_with_counts(x: Const, axes: Const | None = None, *, out_idx: DType) -> list[Array]:
    values, places = unique(x, axes, out_idx=out_idx)
    return [values, places, np.bincount(places).astype(out_idx)]


@common_kernel("ListDiff")
def list_diff(x: Const, y: Const, *, out_idx: DType) -> tuple[Array, Array]:
    expect_rank(x, 1, "x")
    expect_rank(y, 1, "y")
    unwanted = set(y.tolist())
    kept = np.flatnonzero([each not in unwanted for each in x.tolist()])
    return x[kept], kept.astype(out_idx)


@common_kernel("DynamicPartition")
def partition(data: Tensor, partitions: Const, *, num_partitions: int) -> list[Tensor]:
    expect_shape(partitions, data.shape[: partitions.ndim], "partitions")
    expect_within(partitions, num_partitions, "partition")
    rows = data.reshape(partitions.size, *data.shape[partitions.ndim :])
    return [rows[np.flatnonzero(partitions == number)] for number in range(num_partitions)]


@common_kernel("DynamicStitch", "ParallelDynamicStitch")
def stitch(indices: Sequence[Const], data: Sequence[Tensor]) -> Tensor:
    """The last write to a row wins, and a row that nothing writes is zero."""
    rest, dtype = data[0].shape[indices[0].ndim :], data[0].dtype
    for places, part in zip(indices, data, strict=True):
        expect_shape(part, places.shape + rest, "data")
    targets = np.concatenate([places.ravel() for places in indices])
    expect((targets >= 0).all(), f"got the negative index {targets.min(initial=0)}")
    check_size([count := int(targets.max(initial=-1)) + 1, *rest], dtype.itemsize)
    np.maximum.at(sources := np.full(count, -1), targets, np.arange(targets.size))
    rows = [part.reshape(each.size, *rest) for each, part in zip(indices, data, strict=True)]
    xp = namespace(data[0])
    return xp.concatenate([*rows, xp.full((1, *rest), zero_array(dtype))])[sources]

"""Rows of different lengths, stored end to end. `splits` are the offsets round each row."""

from collections.abc import Collection, Sequence, Sized
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from tfbridge.dialects.tf.dimensions import check_rank
from tfbridge.ir import Array
from tfbridge.kernels.common.expectations import expect
from tfbridge.kernels.numpy.operands import bounded, items


def lengths_of(rows: Collection[Sized]) -> Array:
    return np.fromiter(map(len, rows), np.int64, len(rows))


def flattened(rows: Collection[Collection[Any]], dtype: DTypeLike = object) -> Array:
    joined: list[Any] = []
    for row in rows:
        joined.extend(row)
    return np.fromiter(joined, dtype, len(joined))


def splits_of(lengths: Array) -> Array:
    splits = np.zeros(len(lengths) + 1, np.int64)
    lengths.cumsum(out=splits[1:])
    return splits


def checked_lengths(splits: Array, total: int) -> Array:
    """The lengths of the rows, if `splits` divide up `total` values."""
    check_rank(splits.shape, "row splits", 1)
    expect(splits.size and splits[0] == 0, "needs row splits that start at 0")
    expect(splits[-1] == total, f"has row splits that end at {splits[-1]}, for {total} values")
    lengths: Array = splits[1:].astype(np.int64) - splits[:-1]
    expect(lengths.min(initial=0) >= 0, "needs row splits that never fall")
    return lengths


def row_numbers(lengths: Array) -> Array:
    """The row of each value."""
    return np.arange(len(lengths)).repeat(lengths)


def ranges(starts: Array | int, lengths: Array) -> Array:
    """`range(start, start + length)` for each row, end to end."""
    splits = splits_of(lengths)
    positions: Array = np.arange(*bounded(int(splits[-1]))) + (starts - splits[:-1]).repeat(lengths)
    return positions


def as_sparse(values: Array, lengths: Array) -> tuple[Array, Array, Array]:
    """The indices, values and shape of a sparse matrix whose rows are filled from the left."""
    indices = np.empty((len(values), 2), np.int64)
    indices[:, 0], indices[:, 1] = row_numbers(lengths), ranges(0, lengths)
    width = lengths.item(lengths.argmax()) if len(lengths) else 0
    return indices, values, np.array([len(lengths), width], np.int64)


def cut(values: Sequence[Any] | Array, splits: Array) -> list[Any]:
    return [values[start:end] for start, end in pairwise(items(splits))]


def is_sorted(ids: Array) -> bool:
    return not np.count_nonzero(ids[1:] < ids[:-1])


def run_starts(keys: Array) -> Array:
    """Where each run of equal elements, or of equal rows, begins."""
    differs = np.ones(len(keys), bool)
    unequal = keys[1:] != keys[:-1]
    differs[1:] = unequal if keys.ndim == 1 else unequal.any(axis=1)
    return differs.nonzero()[0]


def run_lengths(starts: Array, total: int) -> Array:
    lengths: Array = np.concatenate([starts[1:], [total]])[: len(starts)] - starts
    return lengths

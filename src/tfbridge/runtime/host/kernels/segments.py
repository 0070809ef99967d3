"""Segment reductions and bin counts, whose operands change size from call to call."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

import ml_dtypes
import numpy as np

from tfbridge.dialects.tf.calling import Invalid
from tfbridge.dialects.tf.dimensions import check_least_rank, check_rank
from tfbridge.ir import Array
from tfbridge.runtime.host.kernels import rows
from tfbridge.runtime.host.kernels.operands import (
    DType,
    bounded,
    count,
    expect,
    expect_shape,
    expect_within,
    widened,
    zeros,
)
from tfbridge.runtime.host.kernels.sparse_tensors import check_inside, sparse
from tfbridge.runtime.host.registry import host_kernel

Divisor = Callable[[Array], Array]
"""What a segment's sum is divided by, from its length."""

_COMBINERS: dict[str, np.ufunc] = {
    "Sum": np.add,
    "Prod": np.multiply,
    "Max": np.maximum,
    "Min": np.minimum,
}
_DIVISORS: dict[str, Divisor | None] = {"Sum": None, "Mean": np.asarray, "SqrtN": np.sqrt}


def divided(a: Array, b: Array) -> Array:
    """Integers round towards zero."""
    if a.dtype.kind not in "iu":
        return np.asarray(a / b.astype(a.dtype))
    b = b.astype(a.dtype)
    return np.asarray((a - np.fmod(a, b)) // b)


def _identity(combine: np.ufunc, dtype: DType) -> Any:
    """The maximum and the minimum start from the finite ends of the type."""
    if combine.identity is not None:
        return combine.identity
    limits: Any = np.iinfo(dtype) if dtype.kind in "iu" else ml_dtypes.finfo(dtype)
    return limits.min if combine is np.maximum else limits.max


def _is_sorted(ids: Array) -> bool:
    return bool((ids[1:] >= ids[:-1]).all())


def reduced_by_id(combine: np.ufunc, data: Array, ids: Array, size: int, empty: Any) -> Array:
    """Combines the rows that have the same id, which lies below `size`."""
    result = np.full(bounded(size, *data.shape[1:]), empty, data.dtype)
    if not _is_sorted(ids):
        order = ids.argsort(kind="stable")
        data, ids = data[order], ids[order]
    starts = rows.run_starts(ids)
    result[ids[starts]] = combine.reduceat(data, starts, dtype=data.dtype)
    return result


def _per_row(values: Array, like: Array) -> Array:
    return values.reshape(-1, *[1] * (like.ndim - 1))


def _sorted_segments(
    combine: np.ufunc,
    divisor: Divisor | None,
    data: Array,
    ids: Array,
    num_segments: Array | None = None,
) -> Array:
    check_least_rank(data.shape, "data", 1)
    expect_shape(ids, data.shape[:1], "segment ids")
    expect(_is_sorted(ids), "needs segment ids that never fall")
    if num_segments is None:
        size, empty = max(int(ids[-1]) + 1, 0) if ids.size else 0, combine.identity or 0
    else:
        size, empty = count(num_segments, "num_segments"), _identity(combine, data.dtype)
    expect_within(ids, size, "segment")
    result = reduced_by_id(combine, widened(data), ids, size, empty)
    if divisor is None:
        return result
    return divided(result, _per_row(divisor(np.bincount(ids, minlength=size).clip(1)), result))


def _unsorted_segments(combine: np.ufunc, data: Array, ids: Array, num_segments: Array) -> Array:
    """Rows with a negative id are left out."""
    size, identity = count(num_segments, "num_segments"), _identity(combine, data.dtype)
    expect_shape(ids, data.shape[: ids.ndim], "segment ids")
    data, ids = widened(data).reshape(ids.size, *data.shape[ids.ndim :]), ids.ravel()
    if ids.min(initial=0) < 0:
        data, ids = data[ids >= 0], ids[ids >= 0]
    expect_within(ids, size, "segment")
    result = reduced_by_id(combine, data, ids, size, identity)
    return result if combine.identity is not None else combine(result, data.dtype.type(identity))


def _sparse_segments(
    divisor: Divisor | None,
    data: Array,
    indices: Array,
    ids: Array,
    num_segments: Array | None = None,
) -> Array:
    check_least_rank(data.shape, "data", 1)
    check_rank(indices.shape, "indices", 1)
    expect_within(indices, len(data))
    return _sorted_segments(np.add, divisor, data.take(indices, axis=0), ids, num_segments)


def _sparse_gradient(
    divisor: Divisor | None, gradient: Array, indices: Array, ids: Array, height: Array
) -> tuple[Array, Array]:
    """The rows of the gradient that are not zero, and their numbers."""
    check_least_rank(gradient.shape, "a gradient", 1)
    check_rank(indices.shape, "indices", 1)
    expect_shape(ids, indices.shape, "segment ids")
    expect_within(indices, count(height, "a number of rows"))
    expect_within(ids, len(gradient), "segment")
    terms = widened(gradient[ids])
    if divisor:
        terms = divided(terms, _per_row(divisor(np.bincount(ids)[ids]), terms))
    touched, places = np.unique(indices, return_inverse=True)
    return reduced_by_id(np.add, terms, places, len(touched), 0), touched


def _dense_gradient(divisor: Divisor | None, *operands: Array) -> Array:
    values, touched = _sparse_gradient(divisor, *operands)
    dense = zeros((int(operands[-1]), *values.shape[1:]), values.dtype)
    dense[touched] = values
    return dense


host_kernel("SegmentMean")(partial(_sorted_segments, np.add, _DIVISORS["Mean"]))
for _name, _combine in _COMBINERS.items():
    host_kernel(f"Segment{_name}", f"Segment{_name}V2")(partial(_sorted_segments, _combine, None))
    host_kernel(f"UnsortedSegment{_name}")(partial(_unsorted_segments, _combine))
for _name, _divisor in _DIVISORS.items():
    _op = f"SparseSegment{_name}"
    _register = host_kernel(_op, f"{_op}WithNumSegments", ignores=["sparse_gradient"])
    _register(partial(_sparse_segments, _divisor))
    host_kernel(f"{_op}Grad")(partial(_dense_gradient, _divisor))
    host_kernel(f"{_op}GradV2")(partial(_sparse_gradient, _divisor))


def _weights_for(values: Array, weights: Array) -> Array:
    """No weights at all count each value once."""
    if values.min(initial=0) < 0:
        raise Invalid(f"cannot count the negative value {values.min()}")
    if not weights.size:
        return np.ones(values.size, weights.dtype)
    expect_shape(weights, values.shape, "weights")
    return weights.ravel()


def _bincount(
    values: Array, weights: Array, size: Array, binary: bool, lengths: Array | None = None
) -> Array:
    """With `lengths`, each row has bins of its own. Values past the last bin are left out."""
    width, weights, bins = count(size, "a size"), _weights_for(values, weights), values.ravel()
    totals = zeros([width] if lengths is None else [len(lengths), width], weights.dtype)
    inside = bins < width
    if lengths is not None:
        bins = bins + rows.row_numbers(lengths) * width
    if binary:
        totals.reshape(-1)[bins[inside]] = 1
    else:
        np.add.at(totals.reshape(-1), bins[inside], weights[inside])
    return totals


@host_kernel("Bincount")
def bincount(values: Array, size: Array, weights: Array) -> Array:
    return _bincount(values, weights, size, binary=False)


@host_kernel("DenseBincount")
def dense_bincount(values: Array, size: Array, weights: Array, *, binary_output: bool) -> Array:
    check_rank(values.shape, "values", 0, 1, 2)
    lengths = np.full(len(values), values.shape[1]) if values.ndim == 2 else None
    return _bincount(values, weights, size, binary_output, lengths)


@host_kernel("RaggedBincount")
def ragged_bincount(
    splits: Array, values: Array, size: Array, weights: Array, *, binary_output: bool
) -> Array:
    lengths = rows.checked_lengths(splits, values.size)
    return _bincount(values, weights, size, binary_output, lengths)


def _by_row(
    indices: Array, values: Array, shape: Array, weights: Array
) -> tuple[Array, Array, Array | None]:
    """A sparse tensor's values and weights, and the lengths of its rows unless it is a vector."""
    sizes, weights = sparse(indices, values, shape).shape, _weights_for(values, weights)
    check_least_rank(sizes, "a sparse tensor", 1)
    check_inside(indices, sizes)
    if len(sizes) == 1:
        return values, weights, None
    order = indices[:, 0].argsort(kind="stable")
    return values[order], weights[order], np.bincount(indices[:, 0], minlength=bounded(sizes[0])[0])


@host_kernel("SparseBincount")
def sparse_bincount(
    indices: Array, values: Array, shape: Array, size: Array, weights: Array, *, binary_output: bool
) -> Array:
    values, weights, lengths = _by_row(indices, values, shape, weights)
    return _bincount(values, weights, size, binary_output, lengths)


def _dense_rows(values: Array, weights: Array) -> tuple[Array, Array, Array | None]:
    check_rank(values.shape, "values", 1, 2)
    return values, weights, np.full(len(values), values.shape[1]) if values.ndim == 2 else None


def _ragged_rows(splits: Array, values: Array, weights: Array) -> tuple[Array, Array, Array]:
    return values, weights, rows.checked_lengths(splits, values.size)


def _sparse_counts(
    read: Callable[..., tuple[Array, Array, Array | None]],
    *operands: Array,
    minlength: int,
    maxlength: int,
    binary_output: bool,
) -> tuple[Array, Array, Array]:
    values, weights, lengths = read(*operands)
    weights, values = _weights_for(values, weights), values.ravel()
    keys = values[:, None] if lengths is None else np.stack([rows.row_numbers(lengths), values], 1)
    inside = (values < maxlength) | (maxlength < 0)
    indices, places = np.unique(keys[inside], axis=0, return_inverse=True)
    totals = reduced_by_id(np.add, weights[inside], places.ravel(), len(indices), 0)
    width = maxlength if maxlength >= 0 else max(int(values.max(initial=0)) + 1, minlength)
    shape = [width] if lengths is None else [len(lengths), width]
    return indices, np.ones_like(totals) if binary_output else totals, np.array(shape)


for _name, _read in ("Dense", _dense_rows), ("Ragged", _ragged_rows), ("Sparse", _by_row):
    host_kernel(f"{_name}CountSparseOutput")(partial(_sparse_counts, _read))

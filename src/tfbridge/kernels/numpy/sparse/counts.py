"""Counting values into bins, for dense, ragged and sparse tensors."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

import numpy as np

from tfbridge.dialects.tf.calling import Invalid
from tfbridge.dialects.tf.dimensions import check_least_rank, check_rank
from tfbridge.ir import Array
from tfbridge.kernels.common.expectations import expect_shape
from tfbridge.kernels.numpy import rows
from tfbridge.kernels.numpy.operands import bounded, count, zeros
from tfbridge.kernels.numpy.reducing.segments import reduced_by_id
from tfbridge.kernels.numpy.sparse.sparse_tensors import check_inside, sparse
from tfbridge.kernels.numpy_registry import numpy_kernel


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


@numpy_kernel("Bincount")
def bincount(values: Array, size: Array, weights: Array) -> Array:
    return _bincount(values, weights, size, binary=False)


@numpy_kernel("DenseBincount")
def dense_bincount(values: Array, size: Array, weights: Array, *, binary_output: bool) -> Array:
    check_rank(values.shape, "values", 0, 1, 2)
    lengths = np.full(len(values), values.shape[1]) if values.ndim == 2 else None
    return _bincount(values, weights, size, binary_output, lengths)


@numpy_kernel("RaggedBincount")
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


@numpy_kernel("SparseBincount")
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
    numpy_kernel(f"{_name}CountSparseOutput")(partial(_sparse_counts, _read))

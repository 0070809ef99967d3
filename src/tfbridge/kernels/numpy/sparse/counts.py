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

_Rows = tuple[Array, Array, Array | None]
"""A tensor's values, their weights, and the lengths of its rows unless it is one row."""


def _weights_for(values: Array, weights: Array) -> Array:
    """No weights at all count each value once."""
    if values.min(initial=0) < 0:
        raise Invalid(f"cannot count the negative value {values.min()}")
    if not weights.size:
        return np.ones(values.size, weights.dtype)
    expect_shape(weights, values.shape, "weights")
    return weights.ravel()


def _dense_rows(values: Array, weights: Array) -> _Rows:
    check_rank(values.shape, "values", 1, 2)
    return values, weights, np.full(len(values), values.shape[1]) if values.ndim == 2 else None


def _ragged_rows(splits: Array, values: Array, weights: Array) -> _Rows:
    return values, weights, rows.checked_lengths(splits, values.size)


def _sparse_rows(indices: Array, values: Array, shape: Array, weights: Array) -> _Rows:
    sizes, weights = sparse(indices, values, shape).shape, _weights_for(values, weights)
    check_least_rank(sizes, "a sparse tensor", 1)
    check_inside(indices, sizes)
    if len(sizes) == 1:
        return values, weights, None
    order = indices[:, 0].argsort(kind="stable")
    return values[order], weights[order], np.bincount(indices[:, 0], minlength=bounded(sizes[0])[0])


def _bincount(read: Callable[..., _Rows], *operands: Array, binary_output: bool = False) -> Array:
    """Each row has bins of its own. Values past the last bin are left out."""
    *tensor, size, weights = operands
    values, weights, lengths = read(*tensor, weights)
    width, weights, bins = count(size, "a size"), _weights_for(values, weights), values.ravel()
    totals = zeros([width] if lengths is None else [len(lengths), width], weights.dtype)
    inside = bins < width
    if lengths is not None:
        bins = bins + rows.row_numbers(lengths) * width
    if binary_output:
        totals.reshape(-1)[bins[inside]] = 1
    else:
        np.add.at(totals.reshape(-1), bins[inside], weights[inside])
    return totals


def _one_row(values: Array, weights: Array) -> _Rows:
    return values, weights, None


def _rows_or_scalar(values: Array, weights: Array) -> _Rows:
    check_rank(values.shape, "values", 0, 1, 2)
    return (_dense_rows if values.ndim else _one_row)(values, weights)


numpy_kernel("Bincount")(partial(_bincount, _one_row))
numpy_kernel("DenseBincount")(partial(_bincount, _rows_or_scalar))
numpy_kernel("RaggedBincount")(partial(_bincount, _ragged_rows))
numpy_kernel("SparseBincount")(partial(_bincount, _sparse_rows))


def _sparse_counts(
    read: Callable[..., _Rows],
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


for _name, _read in ("Dense", _dense_rows), ("Ragged", _ragged_rows), ("Sparse", _sparse_rows):
    numpy_kernel(f"{_name}CountSparseOutput")(partial(_sparse_counts, _read))

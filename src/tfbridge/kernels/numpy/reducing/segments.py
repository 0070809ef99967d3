"""Segment reductions, whose operands change size from call to call."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from tfbridge.dialects.tf.dimensions import check_least_rank, check_rank
from tfbridge.ir import Array
from tfbridge.kernels.common.arithmetic import truncated_quotient
from tfbridge.kernels.common.expectations import expect_shape
from tfbridge.kernels.common.indexing import check_sorted_ids, check_unsorted_ids
from tfbridge.kernels.common.operands import DType, expect_within, finite_range, widened
from tfbridge.kernels.numpy import rows
from tfbridge.kernels.numpy.operands import bounded, count, zeros
from tfbridge.kernels.numpy_registry import numpy_kernel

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
    b = b.astype(a.dtype)
    return np.asarray(truncated_quotient(a, b) if a.dtype.kind in "iu" else a / b)


def _identity(combine: np.ufunc, dtype: DType) -> Any:
    """The maximum and the minimum start from the finite ends of the type."""
    is_extreme = combine.identity is None
    return finite_range(dtype)[combine is np.minimum] if is_extreme else combine.identity


def reduced_by_id(combine: np.ufunc, data: Array, ids: Array, size: int, empty: Any) -> Array:
    """Combines the rows that have the same id, which lies below `size`."""
    if not rows.is_sorted(ids):
        order = ids.argsort(kind="stable")
        data, ids = data.take(order, axis=0), ids.take(order)
    return _reduced_in_order(combine, data, ids, size, empty)


def _reduced_in_order(combine: np.ufunc, data: Array, ids: Array, size: int, empty: Any) -> Array:
    starts = rows.run_starts(ids)
    reduced: Array = combine.reduceat(data, starts, dtype=data.dtype)
    if len(starts) == size:
        return reduced
    result = np.full(bounded(size, *data.shape[1:]), empty, data.dtype)
    result[ids[starts]] = reduced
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
    expect_shape(ids, data.shape[:1], "segment_ids")
    if not rows.is_sorted(ids):
        check_sorted_ids(ids)
    if num_segments is None:
        size, empty = max(int(ids[-1]) + 1, 0) if ids.size else 0, combine.identity or 0
    else:
        size, empty = count(num_segments, "num_segments"), _identity(combine, data.dtype)
    expect_within(ids, size, "segment id")
    result = _reduced_in_order(combine, widened(data), ids, size, empty)
    if divisor is None:
        return result
    lengths = np.maximum(np.bincount(ids, minlength=size), 1)
    return divided(result, _per_row(divisor(lengths), result))


def _lenient_segments(combine: np.ufunc, data: Array, ids: Array, num_segments: Array) -> Array:
    """Rows whose id is out of range are left out."""
    size, identity = count(num_segments, "num_segments"), _identity(combine, data.dtype)
    expect_shape(ids, data.shape[: ids.ndim], "segment_ids")
    data, ids = widened(data).reshape(ids.size, *data.shape[ids.ndim :]), ids.ravel()
    if ids.size and not 0 <= ids.item(ids.argmin()) <= ids.item(ids.argmax()) < size:
        data, ids = data[kept := (ids >= 0) & (ids < size)], ids[kept]
    result = reduced_by_id(combine, data, ids, size, identity)
    return result if combine.identity is not None else combine(result, data.dtype.type(identity))


def _unsorted_segments(combine: np.ufunc, data: Array, ids: Array, num_segments: Array) -> Array:
    check_unsorted_ids(data, ids, count(num_segments, "num_segments"))
    return _lenient_segments(combine, data, ids, num_segments)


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
    expect_shape(ids, indices.shape, "segment_ids")
    expect_within(indices, count(height, "a number of rows"))
    expect_within(ids, len(gradient), "segment id")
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


numpy_kernel("SegmentMean")(partial(_sorted_segments, np.add, _DIVISORS["Mean"]))
for _name, _combine in _COMBINERS.items():
    numpy_kernel(f"Segment{_name}")(partial(_sorted_segments, _combine, None))
    numpy_kernel(f"Segment{_name}V2")(partial(_lenient_segments, _combine))
    numpy_kernel(f"UnsortedSegment{_name}")(partial(_unsorted_segments, _combine))
for _name, _divisor in _DIVISORS.items():
    _op = f"SparseSegment{_name}"
    _register = numpy_kernel(_op, f"{_op}WithNumSegments", ignores=["sparse_gradient"])
    _register(partial(_sparse_segments, _divisor))
    numpy_kernel(f"{_op}Grad")(partial(_dense_gradient, _divisor))
    numpy_kernel(f"{_op}GradV2")(partial(_sparse_gradient, _divisor))

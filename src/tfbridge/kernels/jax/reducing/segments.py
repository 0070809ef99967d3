"""Reducing rows by segment, and counting values into bins."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from tfbridge.dialects.tf.calling import Const
from tfbridge.kernels.common.arithmetic import quotient
from tfbridge.kernels.common.expectations import (
    expect,
    expect_least_rank,
    expect_rank,
    expect_rank_in,
    expect_shape,
)
from tfbridge.kernels.common.indexing import check_sorted_ids, check_unsorted_ids
from tfbridge.kernels.common.operands import (
    DType,
    count,
    expect_within,
    finite_range,
    full_range,
    widened,
)
from tfbridge.kernels.jax.arrays.gathering import take
from tfbridge.kernels.jax.operands import is_integer
from tfbridge.kernels.jax_registry import check, kernel

_SCATTERS: dict[str, Callable[..., jax.Array]] = {
    "Max": lax.scatter_max,
    "Min": lax.scatter_min,
    "Prod": lax.scatter_mul,
    "Sum": lax.scatter_add,
}


def _start(kind: str, dtype: DType, limits: Callable[[DType], tuple[Any, Any]]) -> Any:
    return limits(dtype)[kind == "Min"] if kind in ("Max", "Min") else int(kind == "Prod")


def _reduce(kind: str, data: jax.Array, ids: jax.Array, segments: int, start: Any) -> jax.Array:
    """Rows whose id is out of range are dropped. The result is widened."""
    expect_shape(ids, data.shape[: ids.ndim], "segment_ids")
    data = widened(data)
    initial = jnp.full((segments, *data.shape[ids.ndim :]), start, data.dtype)
    if initial.size == 0:
        return initial
    numbers = lax.ScatterDimensionNumbers(tuple(range(ids.ndim, data.ndim)), (0,), (0,))
    return _SCATTERS[kind](initial, ids[..., None], data, numbers, mode="drop")


def _sizes(data: jax.Array, ids: jax.Array, segments: int) -> jax.Array:
    """How many rows each segment has, in a shape that broadcasts against the result."""
    counts = _reduce("Sum", jnp.ones(ids.shape, jnp.int32), ids, segments, 0)
    return lax.expand_dims(counts, range(1, data.ndim))


def _reduce_sorted(kind: str, data: jax.Array, ids: jax.Array, segments: int) -> jax.Array:
    """An empty segment is 1 for Prod, and otherwise 0. SqrtN is the sum over the size's root."""
    expect_least_rank(data, 1, "data")
    expect_rank(ids, 1, "segment_ids")
    expect_within(ids, segments, "segment id")
    check_sorted_ids(ids)
    combine = kind if kind in _SCATTERS else "Sum"
    result = _reduce(combine, data, ids, segments, _start(combine, data.dtype, full_range))
    if kind in ("Max", "Min"):
        result = jnp.where(_sizes(data, ids, segments) == 0, 0, result)
    elif kind != combine:
        result = _averaged(kind, result, _sizes(data, ids, segments))
    return result.astype(data.dtype)


def _averaged(kind: str, total: jax.Array, sizes: jax.Array) -> jax.Array:
    divisor = jnp.broadcast_to(jnp.maximum(sizes, 1).astype(total.dtype), total.shape)
    return lax.div(total, lax.sqrt(divisor) if kind == "SqrtN" else divisor)


def _segments_in(ids: Const) -> int:
    return int(np.max(ids, initial=-1)) + 1


def _register_unsorted(kind: str) -> None:
    @kernel(f"Segment{kind}V2")
    def lenient(data: jax.Array, ids: jax.Array, num_segments: Const) -> jax.Array:
        """An empty Max is the lowest finite value, and an empty Min the highest."""
        start = _start(kind, data.dtype, finite_range)
        segments = count(num_segments, "num_segments")
        return _reduce(kind, data, ids, segments, start).astype(data.dtype)

    @kernel(f"UnsortedSegment{kind}")
    def checked(data: jax.Array, ids: jax.Array, num_segments: Const) -> jax.Array:
        check_unsorted_ids(data, ids, count(num_segments, "num_segments"))
        return lenient(data, ids, num_segments)


def _register_sorted(kind: str) -> None:
    @kernel(f"Segment{kind}")
    def apply(data: jax.Array, ids: Const) -> jax.Array:
        return _reduce_sorted(kind, data, jnp.asarray(ids), _segments_in(ids))


def _register_sparse(kind: str) -> None:
    @kernel(f"SparseSegment{kind}WithNumSegments", ignores=["sparse_gradient"])
    def counted(data: jax.Array, indices: jax.Array, ids: jax.Array, segments: Const) -> jax.Array:
        expect_least_rank(data, 1, "data")
        expect_shape(indices, ids.shape, "indices")
        return _reduce_sorted(kind, take(data, indices), ids, count(segments, "num_segments"))

    @kernel(f"SparseSegment{kind}", ignores=["sparse_gradient"])
    def apply(data: jax.Array, indices: jax.Array, ids: Const) -> jax.Array:
        return counted(data, indices, jnp.asarray(ids), np.array(_segments_in(ids)))

    @kernel(f"SparseSegment{kind}Grad")
    def gradient(dy: jax.Array, indices: jax.Array, ids: jax.Array, rows: Const) -> jax.Array:
        expect_least_rank(dy, 1, "grad")
        expect_rank(ids, 1, "segment_ids")
        length = count(rows, "output_dim0")
        expect_within(indices, length)
        shares = widened(dy)
        if kind != "Sum":
            shares = _averaged(kind, shares, _sizes(dy, ids, dy.shape[0]))
        return _reduce("Sum", take(shares, ids), indices, length, 0).astype(dy.dtype)


for _kind in _SCATTERS:
    _register_unsorted(_kind)
for _kind in (*_SCATTERS, "Mean"):
    _register_sorted(_kind)
for _kind in ("Sum", "Mean", "SqrtN"):
    _register_sparse(_kind)


@kernel("DenseBincount")
def dense_bincount(
    values: jax.Array, size: Const, weights: jax.Array, *, binary_output: bool
) -> jax.Array:
    """Each row of a matrix has its own bins. Values beyond them are dropped."""
    expect_rank_in(values, "an input", 0, 1, 2)
    bins = count(size, "size")
    check(values >= 0, "cannot count the negative value {}", values)
    if weights.size != 0:
        expect_shape(weights, values.shape, "weights")
    if weights.size == 0 or binary_output:
        weights = jnp.ones(values.shape, weights.dtype)

    def counted(values: jax.Array, weights: jax.Array) -> jax.Array:
        return _reduce("Max" if binary_output else "Sum", weights, values, bins, 0)

    counts = jax.vmap(counted)(values, weights) if values.ndim == 2 else counted(values, weights)
    return counts.astype(weights.dtype)


@kernel("Bincount")
def bincount(values: jax.Array, size: Const, weights: jax.Array) -> jax.Array:
    return dense_bincount(values.ravel(), size, weights.ravel(), binary_output=False)


@kernel("HistogramFixedWidth")
def histogram_fixed_width(
    values: jax.Array, value_range: jax.Array, nbins: Const, *, dtype: DType
) -> jax.Array:
    """Values outside the range count towards the bin at that end."""
    expect_shape(value_range, (2,), "value_range")
    bins = count(nbins, "nbins")
    expect(bins > 0, "needs at least one bin")
    low, high = value_range.astype(jnp.float64)
    check(low < high, "needs a value_range that rises")
    if not is_integer(values):
        check(~jnp.isnan(values), "cannot count NaN")
    offsets = (jnp.maximum(values, value_range[0]) - value_range[0]).astype(jnp.float64)
    ids = jnp.minimum(quotient(offsets, quotient(high - low, bins)), bins - 1).astype(jnp.int32)
    return _reduce("Sum", jnp.ones(ids.shape, dtype), ids, bins, 0)

"""Finding, ranking and removing repeats."""

import math
from collections.abc import Sequence
from functools import partial
from typing import Any, Literal

import numpy as np

from tfbridge.dialects.tf.dimensions import axis_in, check_least_rank, check_rank
from tfbridge.ir import Array
from tfbridge.kernels.common.expectations import expect, expect_shape
from tfbridge.kernels.common.operands import widened
from tfbridge.kernels.numpy.operands import count, items, scalar, vector
from tfbridge.kernels.numpy_registry import numpy_kernel


def _decline_nan(values: Array) -> None:
    """Where NaN ranks follows from TensorFlow's order of comparisons, which the JAX kernel has."""
    if values.dtype.kind in "fV" and np.isnan(values).any():
        raise NotImplementedError


def _first_occurrences(keys: list[Any]) -> Array:
    """Where each key first stands. No NaN equals another."""
    seen: dict[Any, int] = {}
    return np.fromiter(map(seen.setdefault, keys, range(len(keys))), np.int64, len(keys))


@numpy_kernel("Unique", "UniqueV2")
def unique(x: Array, axes: Array | None = None) -> tuple[Array, Array]:
    """In the order in which they first occur."""
    named = [] if axes is None else vector(axes, "an axis")
    expect(len(named) <= 1, "takes at most one axis")
    if not named:
        check_rank(x.shape, "an operand", 1)
    axis = axis_in(named[0], x.ndim) if named else 0
    if x.ndim == 1:
        first = _first_occurrences(items(x))
    else:
        slices = np.moveaxis(x, axis, 0)
        table = slices.reshape(len(slices), math.prod(slices.shape[1:]))
        first = _first_occurrences(list(map(tuple, table.tolist())))
    is_new = first == np.arange(len(first))
    return x.compress(is_new, axis), is_new.cumsum()[first] - 1


@numpy_kernel("UniqueWithCounts", "UniqueWithCountsV2")
def unique_with_counts(x: Array, axes: Array | None = None) -> tuple[Array, Array, Array]:
    values, places = unique(x, axes)
    return values, places, np.bincount(places)


def _arg_extreme(is_max: bool, values: Array, dimension: Array) -> Array:
    """NaN never wins."""
    axis, values = axis_in(scalar(dimension, "an axis"), values.ndim), widened(values)
    expect(values.shape[axis], f"has nothing to choose from along axis {axis}")
    if values.dtype.kind == "f" and (is_nan := np.isnan(values)).any():
        values = np.where(is_nan, -np.inf if is_max else np.inf, values)
    return np.asarray(values.argmax(axis) if is_max else values.argmin(axis))


numpy_kernel("ArgMax")(partial(_arg_extreme, True))
numpy_kernel("ArgMin")(partial(_arg_extreme, False))


@numpy_kernel("TopK", "TopKV2", ignores=["sorted"])
def top_k(values: Array, wanted: Array | None = None, *, k: int = 0) -> tuple[Array, Array]:
    """Of equal values, the earlier goes first."""
    check_least_rank(values.shape, "an operand", 1)
    k, width = k if wanted is None else count(wanted, "k"), values.shape[-1]
    expect(0 <= k <= width, f"cannot take {k} of {width} values")
    _decline_nan(values)
    rising = widened(values)[..., ::-1].argsort(kind="stable")
    indices = width - 1 - rising[..., ::-1][..., :k]
    return np.take_along_axis(values, indices, -1), indices


@numpy_kernel("Bucketize")
def bucketize(values: Array, *, boundaries: Sequence[float]) -> Array:
    expect(list(boundaries) == sorted(boundaries), "needs its boundaries in order")
    compared = values if values.dtype == np.float64 else values.astype(np.float32)
    return np.asarray(np.array(boundaries, np.float32).searchsorted(compared, "right"))


def _search_rows(side: Literal["left", "right"], edges: Array, values: Array) -> Array:
    check_rank(edges.shape, "sorted inputs", 2)
    expect_shape(values, (len(edges), *values.shape[-1:]), "values")
    _decline_nan(values)
    pairs = zip(widened(edges), widened(values), strict=True)
    return np.reshape([row.searchsorted(sought, side) for row, sought in pairs], values.shape)


numpy_kernel("LowerBound")(partial(_search_rows, "left"))
numpy_kernel("UpperBound")(partial(_search_rows, "right"))

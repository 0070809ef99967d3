"""Searching and ranking."""

from collections.abc import Sequence
from functools import partial
from typing import Any, Literal

import numpy as np

from tfbridge.dialects.tf.dimensions import check_least_rank, check_rank
from tfbridge.ir import Array
from tfbridge.kernels.common.expectations import expect, expect_shape
from tfbridge.kernels.common.operands import finite_range, is_float_type, searched_axis, widened
from tfbridge.kernels.numpy.operands import count
from tfbridge.kernels.numpy_registry import numpy_kernel

_FEW_ELEMENTS = 512


def _arg_extreme(is_max: bool, values: Array, dimension: Array) -> Any:
    """The first of the best. NaN and the worst infinity count as the worst finite value."""
    axis, keys = searched_axis(values, dimension), widened(values)
    if keys.dtype.kind == "f":
        worst = keys.dtype.type(finite_range(values.dtype)[not is_max])
        keys = np.fmax(keys, worst) if is_max else np.fmin(keys, worst)
    return keys.argmax(axis) if is_max else keys.argmin(axis)


numpy_kernel("ArgMax")(partial(_arg_extreme, True))
numpy_kernel("ArgMin")(partial(_arg_extreme, False))


@numpy_kernel("TopK", "TopKV2", ignores=["sorted"])
def top_k(values: Array, wanted: Array | None = None, *, k: int = 0) -> tuple[Array, Array]:
    """Of equal values, the earlier goes first. NaN ties with -inf."""
    check_least_rank(values.shape, "an operand", 1)
    k, width = k if wanted is None else count(wanted, "k"), values.shape[-1]
    expect(0 <= k <= width, f"cannot take {k} of {width} values")
    keys = np.fmax(widened(values), -np.inf) if is_float_type(values.dtype) else values
    if 0 < 4 * k < width and keys.size > _FEW_ELEMENTS:
        places = _greatest_places(keys, k)
        indices = np.take_along_axis(places, _falling(np.take_along_axis(keys, places, -1)), -1)
    else:
        indices = _falling(keys)[..., :k]
    return np.take_along_axis(values, indices, -1), indices


def _falling(keys: Array) -> Any:
    return keys.shape[-1] - 1 - keys[..., ::-1].argsort(kind="stable")[..., ::-1]


def _greatest_places(keys: Array, k: int) -> Any:
    """In the order in which they stand, found in linear time."""
    least = np.partition(keys, -k)[..., -k, None]
    chosen = keys >= least
    if np.count_nonzero(chosen) > k * least.size:
        above, ties = keys > least, keys == least
        chosen = above | ties & (ties.cumsum(-1) <= k - above.sum(-1, keepdims=True))
    return np.flatnonzero(chosen).reshape(*keys.shape[:-1], k) % keys.shape[-1]


@numpy_kernel("Bucketize")
def bucketize(values: Array, *, boundaries: Sequence[float]) -> Array:
    expect(list(boundaries) == sorted(boundaries), "needs its boundaries in order")
    compared = values if values.dtype == np.float64 else values.astype(np.float32)
    return np.asarray(np.array(boundaries, np.float32).searchsorted(compared, "right"))


def _search_rows(side: Literal["left", "right"], edges: Array, values: Array) -> Array:
    check_rank(edges.shape, "sorted inputs", 2)
    expect_shape(values, (len(edges), *values.shape[-1:]), "values")
    pairs = zip(widened(edges), widened(values), strict=True)
    found = np.reshape([row.searchsorted(sought, side) for row, sought in pairs], values.shape)
    return np.where(values != values, 0, found) if side == "left" else found  # No edge is less.


numpy_kernel("LowerBound")(partial(_search_rows, "left"))
numpy_kernel("UpperBound")(partial(_search_rows, "right"))

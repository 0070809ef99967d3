"""Writing at computed indices."""

import math
from functools import partial

import numpy as np

from tfbridge.dialects.tf.types import zero_array
from tfbridge.ir import Array
from tfbridge.kernels.common.indexing import scatter_indices
from tfbridge.kernels.common.operands import (
    full_range,
    is_float_type,
    sizes,
)
from tfbridge.kernels.numpy.arrays.gathering import inside
from tfbridge.kernels.numpy.operands import allocatable
from tfbridge.kernels.numpy_registry import numpy_kernel


def _write(
    combine: np.ufunc | None, x: Array, indices: Array, updates: Array, policy: str
) -> Array:
    """Changes `x`, which is contiguous. With no `combine`, the last of equal indices wins."""
    if (rows := scatter_indices(x, indices, updates)) is None:
        return x
    depth, kept = rows.shape[-1], inside(rows, x.shape, policy)
    if kept is not None:
        rows, updates = rows[kept], updates[kept]
    width, places = math.prod(x.shape[depth:]), np.zeros(rows.shape[:-1], np.intp)
    for axis in range(depth):
        places = places * x.shape[axis] + rows[..., axis]
    if combine is None:
        x.reshape(-1, width)[places.ravel()] = updates.reshape(-1, width)
        return x
    if combine.identity is None and combine is not np.subtract and is_float_type(x.dtype):
        never_wins = full_range(x.dtype)[combine is np.minimum]
        updates = np.where(np.isnan(updates), never_wins, updates)
    # `at` is fast for vectors alone.
    combine.at(
        x.ravel(), (places.reshape(-1, 1) * width + np.arange(width)).ravel(), updates.ravel()
    )
    return x


def _scatter(
    combine: np.ufunc | None, x: Array, indices: Array, updates: Array, *, bad_indices_policy: str
) -> Array:
    return _write(combine, x.copy(), indices, updates, bad_indices_policy)


numpy_kernel("TensorScatterUpdate")(partial(_scatter, None))
numpy_kernel("TensorScatterAdd", "ScatterNdNonAliasingAdd")(partial(_scatter, np.add))
numpy_kernel("TensorScatterSub")(partial(_scatter, np.subtract))
numpy_kernel("TensorScatterMax")(partial(_scatter, np.maximum))
numpy_kernel("TensorScatterMin")(partial(_scatter, np.minimum))


@numpy_kernel("ScatterNd")
def scatter_nd(indices: Array, updates: Array, shape: Array, *, bad_indices_policy: str) -> Array:
    zeros = np.full(allocatable(sizes(shape), updates.dtype), zero_array(updates.dtype))
    return _write(np.add, zeros, indices, updates, bad_indices_policy)

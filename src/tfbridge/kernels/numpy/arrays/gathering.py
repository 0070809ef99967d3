"""Reading at computed indices. Unlike NumPy, TensorFlow counts no index from the end."""

import math
from functools import partial
from typing import Any

import numpy as np

from tfbridge.dialects.tf.dimensions import static
from tfbridge.dialects.tf.ops.array.gathering import gathered
from tfbridge.dialects.tf.types import zero_array
from tfbridge.ir import Array
from tfbridge.kernels.common.indexing import gathered_shape, ignores_bad_indices
from tfbridge.kernels.common.operands import (
    Ints,
    axis_in,
    expect_within,
    integer,
)
from tfbridge.kernels.numpy.operands import repeated, skipping
from tfbridge.kernels.numpy_registry import Known, Runner, decoder, numpy_kernel


def _take(params: Array, indices: Array, axis: int) -> Any:
    if not indices.ndim and 0 <= (index := indices.item()) < params.shape[axis]:
        return params[*skipping(axis), index, ...]
    if not params.size:
        return _take_in_batches(params, indices, axis, 0)
    expect_within(indices, params.shape[axis])
    if params.flags.c_contiguous and params.flags.aligned:  # Else `take` would copy it all.
        return params.take(indices, axis)
    return params[*skipping(axis), indices]


def _take_in_batches(params: Array, indices: Array, axis: int, batch_dims: int) -> Array:
    shape = static(gathered(params.shape, indices.shape, axis, batch_dims))
    if 0 in shape:
        return np.empty(shape, params.dtype)
    expect_within(indices, params.shape[axis])
    batch = batch_dims + indices.ndim * (batch_dims < 0)
    count, outer = math.prod(params.shape[:batch]), math.prod(params.shape[batch:axis])
    table = params.reshape(count, outer, params.shape[axis], -1)
    rows = np.arange(count)[:, None, None], np.arange(outer)[:, None]
    return table[*rows, indices.reshape(count, 1, -1)].reshape(shape)


@numpy_kernel("Gather", "GatherV2")
def gather(known: Known, *, batch_dims: int = 0) -> Runner:
    read = decoder(known[2], partial(integer, name="the axis")) if known[2:] else lambda _: 0

    def run(params: Array, indices: Array, axis: Any = None) -> Any:
        if not 0 <= (along := read(axis)) < params.ndim:
            along = axis_in(along, params.ndim)
        if batch_dims:
            return _take_in_batches(params, indices, along, batch_dims)
        return _take(params, indices, along)

    return run


def inside(indices: Array, shape: Ints, policy: str) -> Any:
    """Under the policy IGNORE, which rows of `indices` are in range. Else None: all must be."""
    if ignores_bad_indices(policy):
        return np.all((indices >= 0) & (indices < shape[: indices.shape[-1]]), -1)
    for axis in range(indices.shape[-1]):
        expect_within(indices[..., axis], shape[axis])
    return None


@numpy_kernel("GatherNd")
def gather_nd(params: Array, indices: Array, *, bad_indices_policy: str) -> Array:
    """An index that is ignored reads zeros."""
    shape, depth = gathered_shape(params, indices), indices.shape[-1]
    if not params.size:
        return np.empty(shape, params.dtype)
    if not depth:
        return repeated(params, shape)
    if (kept := inside(indices, params.shape, bad_indices_policy)) is None:
        columns: list[Any] = [indices[..., axis] for axis in range(depth)]
        return params[*columns, ...]
    result = np.full(shape, zero_array(params.dtype))
    result[kept] = params[*indices[kept].T]
    return result

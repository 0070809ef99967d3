"""Writing at computed indices. An index out of range fails the call, as it does on the CPU."""

import math
from collections.abc import Callable

import jax
import jax.numpy as jnp
from jax import lax

from tfbridge.dialects.tf.calling import Const
from tfbridge.kernels.common.expectations import (
    expect_rank,
    expect_rank_in,
    expect_shape,
    expect_shape_in,
)
from tfbridge.kernels.common.indexing import scatter_indices
from tfbridge.kernels.common.operands import full_range, sizes
from tfbridge.kernels.jax.arrays.gathering import check_index_rows
from tfbridge.kernels.jax.operands import is_float
from tfbridge.kernels.jax_registry import check, kernel

_Scatter = Callable[..., jax.Array]


def _scatter(
    combine: _Scatter, x: jax.Array, indices: jax.Array, updates: jax.Array, policy: str = ""
) -> jax.Array:
    if (rows := scatter_indices(x, indices, updates)) is None:
        return x
    indices, depth = rows, rows.shape[-1]
    check_index_rows(indices, x.shape, policy)
    if depth == 0:
        first = jnp.zeros((*indices.shape[:-1], 1), indices.dtype)
        return _scatter(combine, x[None], first, updates)[0]
    addressed = tuple(range(depth))
    window = tuple(range(indices.ndim - 1, updates.ndim))
    numbers = lax.ScatterDimensionNumbers(window, addressed, addressed)
    return combine(x, indices, updates, numbers, mode="drop")


@kernel("TensorScatterUpdate")
def scatter_update(
    x: jax.Array, indices: jax.Array, updates: jax.Array, *, bad_indices_policy: str
) -> jax.Array:
    return _scatter(lax.scatter, x, indices, updates, bad_indices_policy)


@kernel("TensorScatterAdd", "ScatterNdNonAliasingAdd")
def scatter_add(
    x: jax.Array, indices: jax.Array, updates: jax.Array, *, bad_indices_policy: str
) -> jax.Array:
    combine = lax.scatter_max if x.dtype == bool else lax.scatter_add
    return _scatter(combine, x, indices, updates, bad_indices_policy)


@kernel("TensorScatterSub")
def scatter_sub(
    x: jax.Array, indices: jax.Array, updates: jax.Array, *, bad_indices_policy: str
) -> jax.Array:
    return _scatter(lax.scatter_sub, x, indices, updates, bad_indices_policy)


def _without_nan(updates: jax.Array, end: int) -> jax.Array:
    """An update of NaN never wins a comparison."""
    if not is_float(updates):
        return updates
    return jnp.where(jnp.isnan(updates), full_range(updates.dtype)[end], updates)


@kernel("TensorScatterMax")
def scatter_max(
    x: jax.Array, indices: jax.Array, updates: jax.Array, *, bad_indices_policy: str
) -> jax.Array:
    return _scatter(lax.scatter_max, x, indices, _without_nan(updates, 0), bad_indices_policy)


@kernel("TensorScatterMin")
def scatter_min(
    x: jax.Array, indices: jax.Array, updates: jax.Array, *, bad_indices_policy: str
) -> jax.Array:
    return _scatter(lax.scatter_min, x, indices, _without_nan(updates, 1), bad_indices_policy)


@kernel("ScatterNd")
def scatter_nd(
    indices: jax.Array, updates: jax.Array, shape: Const, *, bad_indices_policy: str
) -> jax.Array:
    zeros = jnp.zeros(sizes(shape), updates.dtype)
    return scatter_add(zeros, indices, updates, bad_indices_policy=bad_indices_policy)


@kernel("SparseToDense")
def sparse_to_dense(
    indices: jax.Array,
    shape: Const,
    values: jax.Array,
    default: jax.Array,
    *,
    validate_indices: bool,
) -> jax.Array:
    expect_rank_in(indices, "sparse_indices", 0, 1, 2)
    rows = indices.reshape((*indices.shape, 1, 1)[:2])
    expect_shape(shape, rows.shape[1:], "output_shape")
    expect_shape_in(values, "sparse_values", (), rows.shape[:1])
    expect_shape(default, (), "default_value")
    dims = sizes(shape, "output_shape")
    check_index_rows(rows, dims)
    offsets = jnp.zeros(rows.shape[0], jnp.int64)
    for axis, size in enumerate(dims):
        offsets = offsets * size + rows[:, axis]
    if validate_indices:
        message = "needs rising indices, but row {} repeats or precedes the one before it"
        check(offsets[1:] > offsets[:-1], message, jnp.arange(rows.shape[0])[1:])
    dense = jnp.full(math.prod(dims), default)
    return (dense.at[offsets].set(values, mode="drop") if dense.size else dense).reshape(dims)


def _register_in_place(op_type: str, method: str) -> None:
    @kernel(op_type)
    def in_place(x: jax.Array, rows: jax.Array, values: jax.Array) -> jax.Array:
        """Rows wrap around. The operand stays as it is, where TensorFlow would write to it."""
        expect_rank(rows, 1, "rows")
        expect_shape(values, (*rows.shape, *x.shape[1:]), "values")
        updated: jax.Array = getattr(x.at[rows % (x.shape[0] or 1)], method)(values)
        return updated


_register_in_place("InplaceAdd", "add")
_register_in_place("InplaceSub", "subtract")
_register_in_place("InplaceUpdate", "set")

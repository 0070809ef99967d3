"""Writing at computed indices. An index out of range fails the call, as it does on the CPU."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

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
    combine: _Scatter,
    x: jax.Array,
    indices: jax.Array,
    updates: jax.Array,
    *,
    bad_indices_policy: str = "",
) -> jax.Array:
    if (rows := scatter_indices(x, indices, updates)) is None:
        return x
    indices, depth = rows, rows.shape[-1]
    check_index_rows(indices, x.shape, bad_indices_policy)
    if depth == 0:
        first = jnp.zeros((*indices.shape[:-1], 1), indices.dtype)
        return _scatter(combine, x[None], first, updates)[0]
    addressed = tuple(range(depth))
    window = tuple(range(indices.ndim - 1, updates.ndim))
    numbers = lax.ScatterDimensionNumbers(window, addressed, addressed)
    return combine(x, indices, updates, numbers, mode="drop")


def _add(x: jax.Array, *rest: Any, mode: str) -> jax.Array:
    return (lax.scatter_max if x.dtype == bool else lax.scatter_add)(x, *rest, mode=mode)


def _ignoring_nan(combine: _Scatter, end: int) -> _Scatter:
    """An update of NaN never wins a comparison."""

    def scatter(x: jax.Array, indices: jax.Array, new: jax.Array, *rest: Any, mode: str) -> Any:
        new = jnp.where(jnp.isnan(new), full_range(new.dtype)[end], new) if is_float(new) else new
        return combine(x, indices, new, *rest, mode=mode)

    return scatter


kernel("TensorScatterUpdate")(partial(_scatter, lax.scatter))
kernel("TensorScatterAdd", "ScatterNdNonAliasingAdd")(partial(_scatter, _add))
kernel("TensorScatterSub")(partial(_scatter, lax.scatter_sub))
kernel("TensorScatterMax")(partial(_scatter, _ignoring_nan(lax.scatter_max, 0)))
kernel("TensorScatterMin")(partial(_scatter, _ignoring_nan(lax.scatter_min, 1)))


@kernel("ScatterNd")
def scatter_nd(
    indices: jax.Array, updates: jax.Array, shape: Const, *, bad_indices_policy: str
) -> jax.Array:
    zeros = jnp.zeros(sizes(shape), updates.dtype)
    return _scatter(_add, zeros, indices, updates, bad_indices_policy=bad_indices_policy)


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

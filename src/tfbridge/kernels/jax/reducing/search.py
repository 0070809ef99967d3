"""Searching in sorted values, and ranking."""

from collections.abc import Callable, Sequence

import jax
import jax.numpy as jnp
from jax import lax

from tfbridge.dialects.tf.calling import Const
from tfbridge.kernels.common.expectations import (
    expect,
    expect_least_rank,
    expect_rank,
    expect_shape,
)
from tfbridge.kernels.common.operands import DType, axis_in, count
from tfbridge.kernels.jax.operands import is_float
from tfbridge.kernels.jax_registry import check, kernel


@kernel("Bucketize")
def bucketize(values: jax.Array, *, boundaries: Sequence[float]) -> jax.Array:
    """A value equal to a boundary falls in the bucket above it, and NaN in the last."""
    expect(sorted(boundaries) == list(boundaries), "needs its boundaries in rising order")
    edges = jnp.asarray(boundaries, jnp.float32)
    return jnp.sum(~(values[..., None] < edges), axis=-1, dtype=jnp.int32)


def _bisect(
    rows: jax.Array, values: jax.Array, precedes: Callable[[jax.Array], jax.Array], dtype: DType
) -> jax.Array:
    """Unlike `jnp.searchsorted`, this compares NaN as IEEE does."""
    expect_rank(rows, 2, "sorted_inputs")
    expect_shape(values, (rows.shape[0], *values.shape[-1:]), "values")

    def halve(_: jax.Array, bounds: tuple[jax.Array, jax.Array]) -> tuple[jax.Array, jax.Array]:
        low, high = bounds
        middle = low + (high - low) // 2
        go_on = (low < high) & precedes(jnp.take_along_axis(rows, middle, 1, mode="clip"))
        return jnp.where(go_on, middle + 1, low), jnp.where(go_on, high, middle)

    low, high = (jnp.full(values.shape, end, dtype) for end in (0, rows.shape[1]))
    if rows.size != 0:
        low, high = lax.fori_loop(0, rows.shape[1].bit_length(), halve, (low, high))
    return low


@kernel("LowerBound")
def lower_bound(rows: jax.Array, values: jax.Array, *, out_type: DType) -> jax.Array:
    return _bisect(rows, values, lambda entries: entries < values, out_type)


@kernel("UpperBound")
def upper_bound(rows: jax.Array, values: jax.Array, *, out_type: DType) -> jax.Array:
    return _bisect(rows, values, lambda entries: ~(values < entries), out_type)


def _greatest(x: jax.Array, k: int) -> jax.Array:
    """Their indices on the last axis. Ties go to the first, -0 ties with 0, and NaN with -inf."""
    expect_least_rank(x, 1, "an input")
    expect(0 <= k <= x.shape[-1], f"cannot take the top {k} of {x.shape[-1]} elements")
    if is_float(x):
        x = jnp.where(jnp.isnan(x), -jnp.inf, jnp.where(x == 0, 0, x))
    return lax.top_k(lax.stop_gradient(x), k)[1]


@kernel("TopK", ignores=["sorted"])
def top_k(x: jax.Array, *, k: int) -> tuple[jax.Array, jax.Array]:
    indices = _greatest(x, k)
    return jnp.take_along_axis(x, indices, -1, mode="promise_in_bounds"), indices


@kernel("TopKV2", ignores=["sorted"])
def top_k_v2(x: jax.Array, k: Const, *, index_type: DType) -> tuple[jax.Array, jax.Array]:
    values, indices = top_k(x, k=count(k, "k"))
    return values, indices.astype(index_type)


@kernel(
    "ApproxTopK", ignores=["recall_target", "reduction_input_size_override", "aggregate_to_topk"]
)
def approx_top_k(
    x: jax.Array, *, k: int, reduction_dimension: int, is_max_k: bool
) -> list[jax.Array]:
    """Exact, and always `k` long, as on the CPU."""
    axis = axis_in(reduction_dimension, x.ndim)
    rows = jnp.moveaxis(x, axis, -1)
    indices = jnp.moveaxis(_greatest(rows if is_max_k else -rows, k), -1, axis)
    return [jnp.take_along_axis(x, indices, axis, mode="promise_in_bounds"), indices]


@kernel("NthElement")
def nth_element(x: jax.Array, n: jax.Array, *, reverse: bool) -> jax.Array:
    expect_least_rank(x, 1, "an input")
    expect_shape(n, (), "n")
    check((n >= 0) & (n < x.shape[-1]), f"cannot take element {{}} of {x.shape[-1]}", n)
    return jnp.take(jnp.sort(x, descending=reverse), n, -1, mode="clip")

"""Searches on static shapes: each result is padded to its greatest length, and has a count."""

from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

import jax
import jax.numpy as jnp
from jax import lax

from tfbridge.dialects import tf
from tfbridge.ir import Operation, Type
from tfbridge.kernels.common.expectations import expect, expect_rank
from tfbridge.kernels.tracing import Traced, trace_function

_Padded: TypeAlias = list[tuple[jax.Array, jax.Array | None]]
"""For each result, its count of rows, or None if all of them count."""


def _first(chosen: jax.Array, rows: jax.Array) -> tuple[jax.Array, jax.Array]:
    """The chosen rows come first, in their order."""
    return rows[jnp.argsort(~chosen, stable=True)], chosen.sum(dtype=jnp.int32)


def _unique(op: Operation, x: jax.Array) -> _Padded:
    expect_rank(x, 1, "a vector")
    order, positions = jnp.argsort(x, stable=True), jnp.arange(x.size)
    starts_run = x[order] != jnp.roll(x[order], 1)
    firsts = order[lax.cummax(jnp.where(starts_run, positions, 0))][jnp.argsort(order)]
    is_first = firsts == positions
    numbers = (jnp.cumsum(is_first) - 1)[firsts]
    values, count = _first(is_first, x)
    tallies = jnp.zeros_like(numbers).at[numbers].add(1)
    return [(values, count), (numbers, None), (tallies, count)][: len(op.results)]


def _where(op: Operation, x: jax.Array) -> _Padded:
    return [_first(x.ravel() != 0, jnp.indices(x.shape).reshape(x.ndim, x.size).T)]


def _list_diff(op: Operation, x: jax.Array, y: jax.Array) -> _Padded:
    expect_rank(x, 1, "x")
    expect_rank(y, 1, "y")
    is_kept = ~jnp.isin(x, y)
    return [_first(is_kept, x), _first(is_kept, jnp.arange(x.size))]


def _partition(op: Operation, x: jax.Array, parts: jax.Array) -> _Padded:
    expect(x.shape[: parts.ndim] == parts.shape, "needs data whose shape starts with its parts'")
    rows = x.reshape(parts.size, *x.shape[parts.ndim :])
    return [_first(parts.ravel() == n, rows) for n in range(tf.attribute(op, "num_partitions"))]


_SEARCHES: dict[str, Callable[..., _Padded]] = {
    "tf.DynamicPartition": _partition,
    "tf.ListDiff": _list_diff,
    "tf.Unique": _unique,
    "tf.UniqueWithCounts": _unique,
    "tf.Where": _where,
}


def trace_padded(op: Operation, types: Sequence[Type]) -> Traced | None:
    """It gives each result and then its count: a scalar, or an empty vector if it has none."""
    if (search := _SEARCHES.get(op.name)) is None:
        return None

    def function(*arrays: jax.Array) -> list[Any]:
        pairs = zip(search(op, *arrays), op.result_types, strict=True)
        return [
            each
            for (rows, count), type in pairs
            for each in (rows.astype(type.dtype), jnp.zeros(0) if count is None else count)
        ]

    return Traced(trace_function(function, types))

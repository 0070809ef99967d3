"""Reading the operands of kernels as numbers, axes and sizes, and the ranges of their types."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import Any, TypeAlias

import jax
import jax.numpy as jnp
import numpy as np

from tfbridge.dialects.tf import Invalid, dimensions
from tfbridge.ir import Array
from tfbridge.kernels.jax.expectations import (
    common_shape,
    expect,
    expect_rank_in,
    expect_shape,
    expect_shape_in,
    shown,
)
from tfbridge.kernels.jax_registry import check

DType: TypeAlias = np.dtype[Any]
Ints: TypeAlias = Sequence[int]
Arrays: TypeAlias = tuple[jax.Array, ...]
Pair: TypeAlias = tuple[jax.Array, jax.Array]
Triple: TypeAlias = tuple[jax.Array, jax.Array, jax.Array]


def broadcast(*values: jax.Array) -> list[jax.Array]:
    shape = functools.reduce(common_shape, (value.shape for value in values))
    return [jnp.broadcast_to(value, shape) for value in values]


def scalar(x: jax.Array, name: str) -> jax.Array:
    """A vector of one element also counts, as it does in old graphs."""
    expect_shape_in(x, name, (), (1,))
    return x.reshape(())


def integer(x: Array, name: str) -> int:
    expect(x.size == 1, f"needs {name} to be one number, but its shape is {shown(x.shape)}")
    value: int = x.item()
    return value


def integers(x: Array, name: str) -> list[int]:
    expect_rank_in(x, name, 0, 1)
    return list(x.reshape(-1).tolist())


def count(x: Array, name: str) -> int:
    value = integer(x, name)
    expect(value >= 0, f"needs {name} to be 0 or more, not {value}")
    return value


def sizes(x: Array, name: str = "shape") -> tuple[int, ...]:
    values = integers(x, name)
    expect(all(size >= 0 for size in values), f"has a negative size in {name} = {shown(values)}")
    return tuple(values)


def sizes_in(vector: Array, length: int, name: str, least: int = 0) -> tuple[Any, ...]:
    """The entries of a constant vector. They may be symbols, under `jax.export`."""
    expect_shape(vector, (length,), name)
    sizes = tuple(vector.tolist())
    if any(size < least for size in sizes):
        raise Invalid(f"needs every entry of {name} to be {least} or more, not {list(sizes)}")
    return sizes


def axis_in(axis: int | Array, rank: int) -> int:
    """The axis counted from the front."""
    axis = axis if isinstance(axis, int) else integer(axis, "the axis")
    return dimensions.axis_in(axis, rank, "the axis")


def distinct_axes(axes: Array, rank: int) -> tuple[int, ...]:
    found = tuple(axis_in(axis, rank) for axis in axes.reshape(-1).tolist())
    expect(len(set(found)) == len(found), f"names an axis twice in {shown(axes.ravel().tolist())}")
    return found


def check_range(indices: jax.Array, bound: int, noun: str = "index") -> None:
    wide = indices.astype(jnp.int64)  # The bound may not fit the type of the indices.
    check((wide >= 0) & (wide < bound), f"got the {noun} {{}}, which is outside [0, {bound})", wide)


def is_integer(x: jax.Array) -> bool:
    return jnp.issubdtype(x.dtype, jnp.integer)


def is_float(x: jax.Array) -> bool:
    return jnp.issubdtype(x.dtype, jnp.floating)


def finite_range(dtype: DType) -> tuple[Any, Any]:
    """The lowest and the highest finite value."""
    if dtype == np.bool_:
        return np.False_, np.True_
    limits = jnp.iinfo(dtype) if jnp.issubdtype(dtype, jnp.integer) else jnp.finfo(dtype)
    return dtype.type(limits.min), dtype.type(limits.max)


def full_range(dtype: DType) -> tuple[Any, Any]:
    """The identities of the maximum and of the minimum."""
    if jnp.issubdtype(dtype, jnp.floating):
        return dtype.type(-np.inf), dtype.type(np.inf)
    return finite_range(dtype)

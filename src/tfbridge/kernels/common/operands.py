"""Reading the operands of kernels as numbers, axes and sizes, and the ranges of their types."""

from collections.abc import Sequence
from functools import cache
from typing import Any, TypeAlias, TypeVar

import numpy as np

from tfbridge.dialects.tf import Invalid, dimensions
from tfbridge.ir import Array, Operation
from tfbridge.kernels.common.expectations import (
    Tensor,
    expect_rank_in,
    expect_shape,
    expect_shape_in,
    shown,
)
from tfbridge.kernels.common.registry import check

DType: TypeAlias = np.dtype[Any]
Ints: TypeAlias = Sequence[int]
T = TypeVar("T", bound=Tensor)


def scalar(x: Tensor, name: str) -> Tensor:
    """A vector of one element also counts, as it does in old graphs."""
    expect_shape_in(x, name, (), (1,))
    return x.reshape(())


def integer(x: Array, name: str) -> int:
    if x.size != 1:
        raise Invalid(f"needs {name} to be one number, but its shape is {shown(x.shape)}")
    value: int = x.item()
    return value


def integers(x: Array, name: str) -> list[int]:
    if x.ndim > 1:
        expect_rank_in(x, name, 0, 1)
    return x.tolist() if x.ndim else [x.item()]


def count(x: Array, name: str) -> int:
    if (value := integer(x, name)) < 0:
        raise Invalid(f"needs {name} to be 0 or more, not {value}")
    return value


def sizes(x: Array, name: str = "shape") -> tuple[int, ...]:
    for size in (values := integers(x, name)):
        if size < 0:
            raise Invalid(f"has a negative size in {name} = {shown(values)}")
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
    found = tuple(axis_in(axis, rank) for axis in axes.ravel().tolist())
    if len(set(found)) != len(found):
        raise Invalid(f"names an axis twice in {shown(axes.ravel().tolist())}")
    return found


def searched_axis(x: Tensor, dimension: Array) -> int:
    if x.shape[axis := axis_in(dimension, x.ndim)] == 0:
        raise Invalid(f"searches axis {axis} of {shown(x.shape)}, which is empty")
    return axis


@cache
def is_float_type(dtype: DType) -> bool:
    """NumPy gives the floats of `ml_dtypes` no kind of their own."""
    return "float" in dtype.name


@cache
def _is_number_type(dtype: DType) -> bool:
    is_small = dtype.itemsize == 1 and is_float_type(dtype)
    return dtype.name == "bfloat16" or (dtype.kind in "biufc" and not is_small)


def on_numbers(op: Operation) -> bool:
    """Whether all its types are booleans, or numbers of 8 bits or more; for floats, of 16."""
    return all(_is_number_type(each.dtype) for each in (*op.operand_types, *op.result_types))


@cache
def finite_range(dtype: DType) -> tuple[Any, Any]:
    """The lowest and the highest finite value."""
    if dtype == np.bool_:
        return np.False_, np.True_
    import ml_dtypes

    limits: Any = ml_dtypes.iinfo(dtype) if "int" in dtype.name else ml_dtypes.finfo(dtype)
    return dtype.type(limits.min), dtype.type(limits.max)


def full_range(dtype: DType) -> tuple[Any, Any]:
    """The identities of the maximum and of the minimum."""
    if is_float_type(dtype):
        return dtype.type(-np.inf), dtype.type(np.inf)
    return finite_range(dtype)


def widened(x: T) -> T:
    """Floats of under 32 bits become float32; other types stay."""
    wide: T = x.astype(np.float32) if x.dtype.itemsize < 4 and is_float_type(x.dtype) else x
    return wide


def expect_within(indices: Tensor, bound: int, noun: str = "index") -> None:
    # On the small arrays that are usual, `argmin` takes a fifth of the time of `min`.
    if isinstance(indices, np.ndarray) and (
        not indices.size
        or 0 <= indices.item(indices.argmin()) <= indices.item(indices.argmax()) < bound
    ):
        return
    wide = indices.astype(np.int64)  # The bound may not fit the type of the indices.
    check((wide >= 0) & (wide < bound), f"got the {noun} {{}}, which is outside [0, {bound})", wide)

"""Checking the operands of NumPy kernels, and working on their elements."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from tfbridge.dialects.tf.calling import Invalid, NotSupported
from tfbridge.dialects.tf.dimensions import check_rank, spell
from tfbridge.dialects.tf.sizes import check_size
from tfbridge.ir import Array
from tfbridge.kernels.common.expectations import expect
from tfbridge.kernels.common.operands import DType

MOST_ELEMENTS = 1 << 30
"""Of a result whose size a few numbers in the input decide."""
_LARGEST_COPIED = 4096
_LONGEST_QUOTE = 60


def expect_one_of(value: object, what: str, *allowed: object) -> None:
    if value not in allowed:
        raise Invalid(f"needs {what} to be {' or '.join(map(repr, allowed))}, not {value!r}")


def scalar(array: Array, what: str) -> Any:
    check_rank(array.shape, what, 0)
    return array.item()


def vector(array: Array, what: str) -> list[Any]:
    check_rank(array.shape, what, 1)
    return items(array)


def count(array: Array, what: str) -> int:
    value: int = scalar(array, what)
    expect(value >= 0, f"needs {what} to be 0 or more, not {value}")
    return value


def bounded(*shape: int) -> tuple[int, ...]:
    """The shape, if an array of it may be allocated."""
    if min(shape, default=0) < 0:
        raise Invalid(f"has a negative size in the shape {spell(shape)}")
    if math.prod(size or 1 for size in shape) > MOST_ELEMENTS and 0 not in shape:
        raise NotSupported(f"would give a result of shape {spell(shape)}, over 2^30 elements")
    return shape


def zeros(shape: Sequence[int], dtype: DTypeLike) -> Array:
    """The zero of strings is the empty one."""
    sizes = bounded(*shape)
    return np.full(sizes, b"", object) if np.dtype(dtype).hasobject else np.zeros(sizes, dtype)


def allocatable(shape: Sequence[int], dtype: DType) -> Sequence[int]:
    """The shape of a dense result, which has the same limit as in a compiled program."""
    if math.prod(shape) > MOST_ELEMENTS:
        check_size(shape, dtype.itemsize)
    return shape


def skipping(count: int) -> tuple[Any, ...]:
    """The start of a subscript that takes the first `count` axes whole."""
    return (slice(None),) * count


def repeated(value: Array, shape: Sequence[int]) -> Array:
    """`value` broadcast to a shape. A large result is a view, which takes no memory."""
    if math.prod(shape) > _LARGEST_COPIED:
        return np.broadcast_to(value, allocatable(shape, value.dtype))
    result = np.empty(shape, value.dtype)
    result[...] = value
    return result


def items(array: Array) -> list[Any]:
    """The elements in order, as Python objects."""
    listed: list[Any] = array.ravel().tolist()
    return listed


def mapped(function: Callable[[Any], Any], array: Array, dtype: DTypeLike = object) -> Array:
    return np.fromiter(map(function, items(array)), dtype, array.size).reshape(array.shape)


def quoted(text: object) -> str:
    """A value from the input, short and safe enough for a message."""
    if not isinstance(text, bytes):
        return repr(text)
    start = repr(text[:_LONGEST_QUOTE].decode(errors="replace"))
    return f"{start}..." if len(text) > _LONGEST_QUOTE else start

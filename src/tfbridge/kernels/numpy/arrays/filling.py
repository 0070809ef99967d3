"""Making tensors: constant ones, ranges and one-hot codes."""

import math
from typing import Any

import numpy as np

from tfbridge.dialects.tf.dimensions import static
from tfbridge.dialects.tf.ops.array.filling import one_hot_shape, range_length
from tfbridge.dialects.tf.types import zero_array
from tfbridge.ir import Array, Shape
from tfbridge.kernels.common import operands
from tfbridge.kernels.common.expectations import (
    expect,
    expect_shape,
)
from tfbridge.kernels.common.operands import (
    DType,
    integer,
    on_numbers,
    scalar,
    sizes,
    widened,
)
from tfbridge.kernels.numpy.operands import allocatable, repeated
from tfbridge.kernels.numpy.state import variants
from tfbridge.kernels.numpy_registry import numpy_kernel


@numpy_kernel("Fill")
def fill(dims: Array, value: Array) -> Array:
    return repeated(scalar(value, "value") if value.ndim else value, sizes(dims, "dims"))


@numpy_kernel("Empty", ignores=["init"])
def empty(shape: Array, *, dtype: DType) -> Array:
    return repeated(zero_array(dtype), sizes(shape))


@numpy_kernel("ZerosLike")
def zeros_like(x: Array) -> Array:
    return variants.zeros_like(x) if x.dtype.hasobject else repeated(np.zeros((), x.dtype), x.shape)


@numpy_kernel("OnesLike")
def ones_like(x: Array) -> Array:
    return repeated(np.ones((), x.dtype), x.shape)


@numpy_kernel("Range")
def range_(start: Array, limit: Array, delta: Array) -> Array:
    (length,) = allocatable([range_length(start, limit, delta)], start.dtype)
    first, step = start.item(), delta.item()
    if start.dtype.kind == "i":
        return np.arange(first, first + length * step, step, dtype=start.dtype)
    values: Array = start.reshape(()) + np.arange(length).astype(start.dtype) * delta.reshape(())
    return values


@numpy_kernel("OneHot")
def one_hot(indices: Array, depth: Array, on_value: Array, off_value: Array, *, axis: int) -> Array:
    """An index outside the depth is no error: all of its code is off."""
    expect_shape(on_value, (), "on_value")
    expect_shape(off_value, (), "off_value")
    shape = static(one_hot_shape(indices.shape, count := integer(depth, "depth"), axis))
    result = np.full(allocatable(shape, off_value.dtype), off_value)
    places = np.flatnonzero((indices >= 0) & (indices < count))
    if places.size:
        inner = math.prod(shape[axis % len(shape) + 1 :])
        codes = result.reshape(-1, count, inner)
        codes[places // inner, indices.ravel()[places], places % inner] = on_value
    return result


@numpy_kernel("FakeParam", when=on_numbers)
def fake_param(*, dtype: DType, shape: Shape) -> Array:
    """Stands in for a result that only another branch has; nothing reads it."""
    return repeated(zero_array(dtype), [size or 0 for size in shape or ()])


@numpy_kernel("LinSpace", when=on_numbers)
def lin_space(start: Array, stop: Array, num: Array) -> Any:
    expect_shape(start, (), "start")
    expect_shape(stop, (), "stop")
    expect(length := operands.count(num, "num"), "needs num to be above 0")
    return np.linspace(widened(start), widened(stop), allocatable([length], start.dtype)[0])

"""Making tensors: constant ones, ranges and one-hot codes."""

from collections.abc import Sequence

import jax
import jax.numpy as jnp
from jax import lax

from tfbridge.dialects.tf.calling import Const
from tfbridge.dialects.tf.dimensions import static
from tfbridge.dialects.tf.ops.array.filling import one_hot_shape, range_length
from tfbridge.ir import Dim
from tfbridge.kernels.common.expectations import expect, expect_shape
from tfbridge.kernels.common.operands import DType, count, integer, scalar, sizes
from tfbridge.kernels.jax_registry import kernel


@kernel("Fill")
def fill(dims: Const, value: jax.Array) -> jax.Array:
    return jnp.broadcast_to(scalar(value, "value"), sizes(dims, "dims"))


@kernel("Empty", ignores=["init"])
def empty(shape: Const, *, dtype: DType) -> jax.Array:
    return jnp.zeros(sizes(shape), dtype)


@kernel("FakeParam")
def fake_param(*, dtype: DType, shape: Sequence[Dim] | None) -> jax.Array:
    """Stands in for a result that only another branch has; nothing reads it."""
    return jnp.zeros([size or 0 for size in shape or ()], dtype)


@kernel("ZerosLike")
def zeros_like(x: jax.Array) -> jax.Array:
    return jnp.zeros_like(x)


@kernel("OnesLike")
def ones_like(x: jax.Array) -> jax.Array:
    return jnp.ones_like(x)


@kernel("Range")
def range_(start: Const, limit: Const, delta: Const, *, Tidx: DType) -> jax.Array:
    steps = lax.iota(Tidx, range_length(start, limit, delta))
    return jnp.array(start.item(), Tidx) + steps * jnp.array(delta.item(), Tidx)


@kernel("LinSpace")
def lin_space(start: jax.Array, stop: jax.Array, num: Const) -> jax.Array:
    expect_shape(start, (), "start")
    expect_shape(stop, (), "stop")
    length = count(num, "num")
    expect(length > 0, "needs num to be above 0")
    return jnp.linspace(start, stop, length, dtype=start.dtype)


@kernel("OneHot")
def one_hot(
    indices: jax.Array, depth: Const, on_value: jax.Array, off_value: jax.Array, *, axis: int
) -> jax.Array:
    """An index outside the depth is no error: all of its code is off."""
    expect_shape(on_value, (), "on_value")
    expect_shape(off_value, (), "off_value")
    shape = static(one_hot_shape(indices.shape, integer(depth, "depth"), axis))
    axis %= len(shape)
    is_on = jnp.expand_dims(indices, axis) == lax.broadcasted_iota(jnp.int32, shape, axis)
    return jnp.where(is_on, on_value, off_value)

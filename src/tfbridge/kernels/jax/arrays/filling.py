"""Making tensors: constant ones, ranges and one-hot codes."""

import math
from collections.abc import Sequence

import jax
import jax.numpy as jnp
from jax import lax

from tfbridge.dialects.tf.calling import Const
from tfbridge.ir import Dim
from tfbridge.kernels.common.expectations import expect, expect_shape, expect_shape_in
from tfbridge.kernels.common.operands import DType, axis_in, count, scalar, sizes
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
    for bound in (start, limit, delta):
        expect_shape_in(bound, "start, limit and delta", (), (1,))
    first, last, step = start.item(), limit.item(), delta.item()
    arrives = first <= last if step > 0 else step < 0 and first >= last
    expect(arrives, f"never gets from {first} to {last} in steps of {step}")
    if jnp.issubdtype(Tidx, jnp.integer):
        length = -((first - last) // step)
    else:
        steps = ((limit - start) / delta).item()  # In the op's own precision.
        expect(math.isfinite(steps), f"has no end, from {first} to {last} in steps of {step}")
        length = math.ceil(steps)
    return jnp.array(first, Tidx) + lax.iota(Tidx, length) * jnp.array(step, Tidx)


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
    expect(axis >= -1, f"needs an axis of -1 or more, not {axis}")
    axis = axis_in(axis, indices.ndim + 1)
    shape = (*indices.shape[:axis], count(depth, "depth"), *indices.shape[axis:])
    is_on = jnp.expand_dims(indices, axis) == lax.broadcasted_iota(jnp.int32, shape, axis)
    return jnp.where(is_on, on_value, off_value)

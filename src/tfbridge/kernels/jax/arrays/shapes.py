"""Asking for shapes, changing them, and arithmetic on them."""

from collections.abc import Sequence

import jax
import jax.numpy as jnp

from tfbridge.dialects.tf.calling import Const
from tfbridge.dialects.tf.ops.array.reshaping import reshaped, squeezed
from tfbridge.kernels.common.arrays import broadcast_target, concatenation_offsets
from tfbridge.kernels.common.expectations import common_shape, expect, expect_shape, shown
from tfbridge.kernels.common.operands import DType, axis_in, distinct_axes, integers, sizes
from tfbridge.kernels.jax_registry import kernel


@kernel("Shape")
def shape_of(x: jax.Array, *, out_type: DType) -> jax.Array:
    return jnp.array(x.shape, out_type)


@kernel("ShapeN")
def shape_n(values: Sequence[jax.Array], *, out_type: DType) -> list[jax.Array]:
    return [shape_of(x, out_type=out_type) for x in values]


@kernel("Size")
def size_of(x: jax.Array, *, out_type: DType) -> jax.Array:
    return jnp.array(x.size, out_type)


@kernel("Rank")
def rank_of(x: jax.Array) -> jax.Array:
    return jnp.array(x.ndim, jnp.int32)


@kernel("Reshape")
def reshape(x: jax.Array, shape: Const) -> jax.Array:
    return x.reshape(reshaped(x.shape, integers(shape, "shape")))


@kernel("ExpandDims")
def expand_dims(x: jax.Array, axis: Const) -> jax.Array:
    return jnp.expand_dims(x, axis_in(axis, x.ndim + 1))


@kernel("Squeeze")
def squeeze(x: jax.Array, *, squeeze_dims: Sequence[int]) -> jax.Array:
    is_fixed = bool(squeeze_dims) or all(isinstance(size, int) for size in x.shape)
    expect(is_fixed, f"drops every size of 1, which may be any in {shown(x.shape)}")
    return x.reshape(squeezed(x.shape, squeeze_dims))


@kernel("Transpose")
def transpose(x: jax.Array, perm: Const) -> jax.Array:
    expect_shape(perm, (x.ndim,), "perm")
    return x.transpose(distinct_axes(perm, x.ndim))


@kernel("ConjugateTranspose")
def conjugate_transpose(x: jax.Array, perm: Const) -> jax.Array:
    return transpose(x, perm).conj()


@kernel("BroadcastTo")
def broadcast_to(x: jax.Array, shape: Const) -> jax.Array:
    return jnp.broadcast_to(x, broadcast_target(x, shape))


@kernel("BroadcastArgs")
def broadcast_args(first: Const, second: Const) -> jax.Array:
    return jnp.array(common_shape(sizes(first), sizes(second)), first.dtype)


@kernel("ConcatOffset")
def concat_offset(axis: Const, shapes: Sequence[Const]) -> list[jax.Array]:
    return [jnp.array(each, shapes[0].dtype) for each in concatenation_offsets(axis, shapes)]

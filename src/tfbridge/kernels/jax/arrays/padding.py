"""Padding with a constant, or with a mirror image."""

import jax
import jax.numpy as jnp
from jax import lax

from tfbridge.dialects.tf.calling import Const
from tfbridge.kernels.common.arrays import margins, mirrored
from tfbridge.kernels.common.expectations import expect_shape
from tfbridge.kernels.jax_registry import kernel


@kernel("Pad", "PadV2")
def pad(x: jax.Array, paddings: Const, value: jax.Array | None = None) -> jax.Array:
    value = jnp.zeros((), x.dtype) if value is None else value
    expect_shape(value, (), "constant_values")
    return lax.pad(x, value, [(before, after, 0) for before, after in margins(paddings, x.ndim)])


@kernel("MirrorPadGrad")
def mirror_pad_grad(dy: jax.Array, paddings: Const, *, mode: str) -> jax.Array:
    for axis, (before, after) in enumerate(margins(paddings, dy.ndim)):
        size = dy.shape[axis] - before - after
        parts = mirrored(size, (before, after), mode)
        head, dy, tail = lax.split(dy, [before, size, after], axis)
        for part, image in zip(parts, (head, tail), strict=True):
            dy = dy.at[(slice(None),) * axis + (part,)].add(jnp.flip(image, axis))
    return dy

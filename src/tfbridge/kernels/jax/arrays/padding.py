"""Padding with a constant, or with a mirror image."""

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from tfbridge.dialects.tf.calling import Const
from tfbridge.kernels.common.expectations import expect, expect_shape
from tfbridge.kernels.common.operands import sizes
from tfbridge.kernels.jax_registry import kernel


def margins(paddings: Const, rank: int, name: str = "paddings") -> list[tuple[int, int]]:
    """How much comes before and after, on each axis."""
    expect_shape(paddings, (rank, 2), name)
    flat = sizes(paddings.ravel(), name)
    return list(zip(flat[0::2], flat[1::2], strict=True))


@kernel("PadV2")
def pad_v2(x: jax.Array, paddings: Const, value: jax.Array) -> jax.Array:
    expect_shape(value, (), "constant_values")
    return lax.pad(x, value, [(before, after, 0) for before, after in margins(paddings, x.ndim)])


@kernel("Pad")
def pad(x: jax.Array, paddings: Const) -> jax.Array:
    return pad_v2(x, paddings, jnp.zeros((), x.dtype))


def _mirrored(size: int, margin: tuple[int, int], mode: str) -> tuple[slice, slice]:
    """The parts of an axis whose images go before and after it. REFLECT leaves the edge out."""
    expect(mode in ("REFLECT", "SYMMETRIC"), f"has the unknown mode {mode}")
    edge, (before, after) = int(mode == "REFLECT"), margin
    fits = before <= size - edge and after <= size - edge
    expect(fits, f"cannot mirror {before} and {after} elements of an axis of size {size}")
    return np.s_[edge : edge + before], np.s_[size - edge - after : size - edge]


@kernel("MirrorPad")
def mirror_pad(x: jax.Array, paddings: Const, *, mode: str) -> jax.Array:
    for axis, margin in enumerate(margins(paddings, x.ndim)):
        parts = _mirrored(x.shape[axis], margin, mode)
        head, tail = (jnp.flip(lax.slice_in_dim(x, s.start, s.stop, 1, axis), axis) for s in parts)
        x = jnp.concatenate([head, x, tail], axis)
    return x


@kernel("MirrorPadGrad")
def mirror_pad_grad(dy: jax.Array, paddings: Const, *, mode: str) -> jax.Array:
    for axis, (before, after) in enumerate(margins(paddings, dy.ndim)):
        size = dy.shape[axis] - before - after
        parts = _mirrored(size, (before, after), mode)
        head, dy, tail = lax.split(dy, [before, size, after], axis)
        for part, image in zip(parts, (head, tail), strict=True):
            dy = dy.at[(slice(None),) * axis + (part,)].add(jnp.flip(image, axis))
    return dy

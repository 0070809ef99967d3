"""Ranges and scales, which hold for a whole tensor or for each slice along an axis."""

import jax
import jax.numpy as jnp
from jax.typing import ArrayLike

from tfbridge.dialects.tf import Invalid
from tfbridge.kernels.common.expectations import expect_shape
from tfbridge.kernels.jax.precision import quotient


def other_axes(x: jax.Array, axis: int) -> tuple[int, ...]:
    """Those that share a quantization range. An `axis` of -1 is one range for the whole tensor."""
    if not -1 <= axis < x.ndim:
        raise Invalid(f"cannot quantize along axis {axis} of a tensor of rank {x.ndim}")
    return tuple(each for each in range(x.ndim) if each != axis)


def along_axis(values: jax.Array, x: jax.Array, axis: int, name: str) -> jax.Array:
    """One value for each slice of `x` along `axis`, shaped to broadcast against it."""
    others = other_axes(x, axis)
    if axis == -1 and values.size == 1:
        return values.reshape(())
    expect_shape(values, () if axis == -1 else (x.shape[axis],), name)
    return jnp.expand_dims(values, others)


def scale_to_fit(level: ArrayLike, bound: jax.Array) -> jax.Array:
    """What takes `bound` to `level`; the greatest float if they are not of one sign."""
    return jnp.where(level * bound > 0, quotient(level, bound), jnp.finfo(bound.dtype).max)

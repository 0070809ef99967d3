"""The windows of pools and patches, as arrays."""

import math
from collections.abc import Sequence

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.typing import ArrayLike

from tfbridge.dialects.tf.windows import Slide
from tfbridge.kernels.common.operands import finite_range


def windows_of(x: jax.Array, slides: Sequence[Slide], fill: ArrayLike) -> jax.Array:
    """A new first axis runs through each window in row-major order. Takes a slide for each axis."""
    taps = math.prod(each.taps for each in slides)
    shape = (taps, *(each.output for each in slides))
    if 0 in shape:
        return jnp.zeros(shape, x.dtype)
    x = lax.pad(x, jnp.asarray(fill, x.dtype), [(*each.padding, 0) for each in slides])[None]
    for axis, each in enumerate(slides, start=1):
        if (each.taps, each.stride) != (1, 1):
            places = np.arange(each.taps)[:, None] * each.dilation
            counted = jnp.arange if jax.export.is_symbolic_dim(each.output) else np.arange
            places = places + counted(each.output) * each.stride
            x = jnp.moveaxis(jnp.take(x, places, axis, mode="clip"), axis, 1)
            x = lax.collapse(x, 0, 2)
    return x


def lowest(x: jax.Array) -> jax.Array:
    """The least finite value of its type."""
    return jnp.asarray(finite_range(x.dtype)[0], x.dtype)

"""What convolutions, pools and resizes share: windows as arrays, and gradients of linear maps."""

import math
from collections.abc import Callable, Sequence

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.typing import ArrayLike

from tfbridge.dialects.tf.windows import Slide
from tfbridge.legalize.kernels.expectations import expect_shape
from tfbridge.legalize.kernels.operands import finite_range
from tfbridge.legalize.kernels.precision import widened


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
            places = places + np.arange(each.output) * each.stride
            x = jnp.moveaxis(jnp.take(x, places, axis, mode="clip"), axis, 1)
            x = lax.collapse(x, 0, 2)
    return x


def lowest(x: jax.Array) -> jax.Array:
    """The least finite value of its type."""
    return jnp.asarray(finite_range(x.dtype)[0], x.dtype)


def pull_back(
    linear: Callable[[jax.Array], jax.Array], shape: Sequence[int], gradient: jax.Array
) -> jax.Array:
    """The gradient at the input of a linear map, whose input has that shape."""
    # JAX takes the gradient of an integer to hold nothing, so those go by way of float64.
    is_integer = jnp.issubdtype(gradient.dtype, jnp.integer)
    wide = gradient.astype(float) if is_integer else widened(gradient)
    primal = jax.ShapeDtypeStruct(tuple(shape), wide.dtype)
    expect_shape(gradient, jax.eval_shape(linear, primal).shape, "a gradient")
    if gradient.size == 0 or primal.size == 0:
        return jnp.zeros(shape, gradient.dtype)
    (pulled,) = jax.linear_transpose(linear, primal)(wide)
    return jnp.asarray(pulled.astype(int) if is_integer else pulled, gradient.dtype)

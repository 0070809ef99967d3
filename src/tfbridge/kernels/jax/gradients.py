"""The gradient ops of linear maps, such as convolutions and resizes, from their kernels."""

from collections.abc import Callable, Sequence

import jax
import jax.numpy as jnp

from tfbridge.kernels.common.expectations import expect_shape
from tfbridge.kernels.common.operands import widened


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

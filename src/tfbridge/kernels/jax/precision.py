"""The precision that sums and products are worked out in."""

import jax
import jax.numpy as jnp
from jax import lax
from jax.typing import ArrayLike

HIGHEST = lax.Precision.HIGHEST
"""Keeps accelerators from rounding float32 factors to fewer bits."""


def product(a: jax.Array, b: jax.Array) -> jax.Array:
    return jnp.matmul(a, b, precision=HIGHEST)


def adjoint_of(matrices: jax.Array) -> jax.Array:
    return jnp.conj(matrices.mT)


def quotient(a: ArrayLike, b: ArrayLike) -> jax.Array:
    """A true division of floats.

    XLA would multiply by a constant's reciprocal, and so move ties. It sees through a barrier, but
    not through a divisor that depends on the dividend.
    """
    a = jnp.asarray(a, jnp.result_type(a, b))
    return a / jnp.where(jnp.isnan(a), a, b)

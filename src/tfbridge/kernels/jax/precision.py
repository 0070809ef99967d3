"""The precision that sums and products are worked out in."""

import jax
import jax.numpy as jnp
from jax import lax
from jax.typing import ArrayLike

HIGHEST = lax.Precision.HIGHEST
"""Keeps accelerators from rounding float32 factors to fewer bits."""


def widened(x: jax.Array) -> jax.Array:
    """Floats of under 32 bits become float32; other types stay."""
    is_narrow = jnp.issubdtype(x.dtype, jnp.floating) and x.dtype.itemsize < 4
    return x.astype(jnp.float32) if is_narrow else x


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

"""The precision that sums and products are worked out in."""

import jax
import jax.numpy as jnp
from jax import lax

HIGHEST = lax.Precision.HIGHEST
"""Keeps accelerators from rounding float32 factors to fewer bits."""


def product(a: jax.Array, b: jax.Array) -> jax.Array:
    return jnp.matmul(a, b, precision=HIGHEST)


def adjoint_of(matrices: jax.Array) -> jax.Array:
    return jnp.conj(matrices.mT)

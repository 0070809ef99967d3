"""Searching in sorted values."""

from collections.abc import Sequence

import jax
import jax.numpy as jnp

from tfbridge.legalize.kernel_registry import kernel


@kernel("Bucketize")
def bucketize(values: jax.Array, *, boundaries: Sequence[float]) -> jax.Array:
    """A value equal to a boundary falls in the bucket above it, and NaN in the last."""
    edges = jnp.asarray(boundaries, jnp.float32)
    return jnp.sum(~(values[..., None] < edges), axis=-1, dtype=jnp.int32)

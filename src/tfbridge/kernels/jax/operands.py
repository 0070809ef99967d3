"""Broadcasting the operands of JAX kernels, checking their values, and telling their types."""

from __future__ import annotations

from typing import TypeAlias

import jax
import jax.numpy as jnp

from tfbridge.kernels.common.expectations import common_shape

Arrays: TypeAlias = tuple[jax.Array, ...]
Pair: TypeAlias = tuple[jax.Array, jax.Array]
Triple: TypeAlias = tuple[jax.Array, jax.Array, jax.Array]


def broadcast(*values: jax.Array) -> list[jax.Array]:
    shape = common_shape(*[value.shape for value in values])
    return [jnp.broadcast_to(value, shape) for value in values]


def is_integer(x: jax.Array) -> bool:
    return jnp.issubdtype(x.dtype, jnp.integer)


def is_float(x: jax.Array) -> bool:
    return jnp.issubdtype(x.dtype, jnp.floating)

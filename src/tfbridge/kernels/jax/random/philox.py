"""The rounds of Philox, and the rejection of a truncated normal, in JAX."""

import math

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from tfbridge.kernels.common.expectations import Tensor
from tfbridge.kernels.common.operands import DType, Ints
from tfbridge.kernels.common.philox import (
    KEY_STEPS,
    MULTIPLIERS,
    ROUNDS,
    TRUNCATION,
    Philox,
    first_values,
    normal_in,
    width,
)
from tfbridge.kernels.common.sampling import STRIDE
from tfbridge.kernels.jax.operands import Triple


def _halves(x: jax.Array) -> tuple[jax.Array, jax.Array]:
    return x.astype(jnp.uint32), (x >> 32).astype(jnp.uint32)


def _round(_: jax.Array, state: tuple[jax.Array, ...]) -> tuple[jax.Array, ...]:
    a, b, c, d, key0, key1 = state
    low0, high0 = _halves(a.astype(jnp.uint64) * MULTIPLIERS[0])
    low1, high1 = _halves(c.astype(jnp.uint64) * MULTIPLIERS[1])
    return (
        high1 ^ b ^ key0,
        low1,
        high0 ^ d ^ key1,
        low0,
        key0 + np.uint32(KEY_STEPS[0]),
        key1 + np.uint32(KEY_STEPS[1]),
    )


class JaxPhilox(Philox):
    """A generator whose state and results are JAX arrays."""

    def blocks(self, offsets: jax.Array) -> jax.Array:
        low = self.low + offsets.astype(jnp.uint64)
        state = *_halves(low), *_halves(self.high + (low < self.low)), *_halves(self.key)
        return jnp.stack(lax.fori_loop(0, ROUNDS, _round, state)[:4], -1)

    def truncated_normal(self, shape: Ints, dtype: DType) -> Tensor:
        size, group = math.prod(shape), 4 // width(dtype)
        starts = jnp.arange(-(-size // group)) * (group * STRIDE // 4)

        def draw(state: Triple) -> Triple:
            values, filled, offsets = state
            candidates = normal_in(self.blocks(offsets), dtype)
            accepted = jnp.abs(candidates) < TRUNCATION
            ranks = filled[:, None] + jnp.cumsum(accepted, 1)
            lands = accepted[..., None] & (ranks[..., None] == jnp.arange(1, group + 1))
            landed = jnp.sum(jnp.where(lands, candidates[..., None], 0), 1)
            return values + landed.astype(dtype), ranks[:, -1], offsets + 1

        empty = jnp.zeros((starts.size, group), dtype), jnp.zeros_like(starts), starts
        values = lax.while_loop(lambda state: (state[1] < group).any(), draw, empty)[0]
        return first_values(values, shape)

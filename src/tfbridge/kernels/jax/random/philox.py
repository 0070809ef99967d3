"""The Philox 4x32-10 generator (Salmon et al., 2011), and how TensorFlow turns bits into numbers.

A block of four 32-bit words is a function of a 64-bit key and a 128-bit counter.
"""

import math
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from tfbridge.kernels.common import sampling
from tfbridge.kernels.common.operands import DType
from tfbridge.kernels.common.sampling import KEY_STEPS, MULTIPLIERS, width
from tfbridge.kernels.jax.operands import Triple


def _halves(x: jax.Array) -> tuple[jax.Array, jax.Array]:
    return x.astype(jnp.uint32), (x >> 32).astype(jnp.uint32)


def _joined(low: jax.Array, high: jax.Array) -> jax.Array:
    return low.astype(jnp.uint64) | high.astype(jnp.uint64) << 32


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


class Philox(NamedTuple):
    """The state of a Philox generator.

    All three are uint64 scalars; `low` and `high` make up the counter.
    """

    key: jax.Array
    low: jax.Array
    high: jax.Array

    def blocks(self, offsets: jax.Array) -> jax.Array:
        """The blocks that far on from the counter, along a new last axis."""
        low = self.low + offsets.astype(jnp.uint64)
        state = *_halves(low), *_halves(self.high + (low < self.low)), *_halves(self.key)
        return jnp.stack(lax.fori_loop(0, sampling.ROUNDS, _round, state)[:4], -1)

    def first_blocks(self, shape: tuple[int, ...], dtype: DType) -> jax.Array:
        """Enough for values of that shape and type."""
        return self.blocks(jnp.arange(-(-math.prod(shape) * width(dtype) // 4)))


def seeded(seed: jax.Array) -> Philox:
    """Scrambles two integers, so that seeds close together give unrelated streams."""
    low, high = seed.astype(jnp.int64).astype(jnp.uint64)
    a, b, c, d = Philox(jnp.uint64(sampling.SEEDING_KEY), low, high).blocks(jnp.array(0))
    return Philox(_joined(a, b), jnp.uint64(0), _joined(c, d))


def _first(values: jax.Array, shape: tuple[int, ...]) -> jax.Array:
    return values.ravel()[: math.prod(shape)].reshape(shape)


def _pairs(x: jax.Array) -> tuple[jax.Array, jax.Array]:
    """The even and the odd places of the last axis."""
    pairs = x.reshape(*x.shape[:-1], x.shape[-1] // 2, 2)
    return pairs[..., 0], pairs[..., 1]


def bits(generator: Philox, shape: tuple[int, ...], dtype: DType) -> jax.Array:
    """Unsigned integers of 32 bits, or of 64 for a type that wide."""
    blocks = generator.first_blocks(shape, dtype)
    return _first(blocks if width(dtype) == 1 else _joined(*_pairs(blocks)), shape)


def uniform_in(blocks: jax.Array, dtype: DType) -> jax.Array:
    """The low bits become the mantissa of a number in [1, 2). A double's high word comes first."""
    unsigned = np.dtype(f"uint{8 * dtype.itemsize}")
    raw = blocks if width(dtype) == 1 else _joined(*_pairs(blocks)[::-1])
    mantissa = raw.astype(unsigned) & unsigned.type((1 << jnp.finfo(dtype).nmant) - 1)
    return lax.bitcast_convert_type(mantissa | np.ones((), dtype).view(unsigned), dtype) - 1


def uniform(generator: Philox, shape: tuple[int, ...], dtype: DType) -> jax.Array:
    return _first(uniform_in(generator.first_blocks(shape, dtype), dtype), shape)


def normal_in(blocks: jax.Array, dtype: DType) -> jax.Array:
    """Four float32 values from each block, or two float64 ones, by the Box-Muller transform."""
    u, v = _pairs(uniform_in(blocks, np.dtype(f"float{32 * width(dtype)}")))
    radius, angle = lax.sqrt(-2 * lax.log(jnp.maximum(u, sampling.LEAST_UNIFORM))), 2 * np.pi * v
    pairs = jnp.stack([radius * lax.sin(angle), radius * lax.cos(angle)], -1)
    return lax.collapse(pairs, blocks.ndim - 1)


def normal(generator: Philox, shape: tuple[int, ...], dtype: DType) -> jax.Array:
    return _first(normal_in(generator.first_blocks(shape, dtype), dtype), shape).astype(dtype)


def truncated_normal(generator: Philox, shape: tuple[int, ...], dtype: DType) -> jax.Array:
    """Each group of values draws from its own stretch of the stream until enough are accepted."""
    size, group = math.prod(shape), 4 // width(dtype)
    starts = jnp.arange(-(-size // group)) * (group * sampling.STRIDE // 4)

    def draw(state: Triple) -> Triple:
        values, filled, offsets = state
        candidates = normal_in(generator.blocks(offsets), dtype)
        accepted = jnp.abs(candidates) < sampling.TRUNCATION
        ranks = filled[:, None] + jnp.cumsum(accepted, 1)
        lands = accepted[..., None] & (ranks[..., None] == jnp.arange(1, group + 1))
        landed = jnp.sum(jnp.where(lands, candidates[..., None], 0), 1)
        return values + landed.astype(dtype), ranks[:, -1], offsets + 1

    empty = jnp.zeros((starts.size, group), dtype), jnp.zeros_like(starts), starts
    values = lax.while_loop(lambda state: (state[1] < group).any(), draw, empty)[0]
    return values.ravel()[:size].reshape(shape)

"""The Philox 4x32-10 generator (Salmon et al., 2011), and how TensorFlow turns bits into numbers.

A block of four 32-bit words is a function of a 64-bit key and a 128-bit counter.
"""

import math
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from tfbridge.kernels.common.operands import DType
from tfbridge.kernels.jax.operands import Triple

PHILOX, THREEFRY, AUTO_SELECT = 1, 2, 3
"""How ops number the algorithms."""

_ROUNDS = 10
_MULTIPLIERS = 0xD2511F53, 0xCD9E8D57
_KEY_STEPS = np.uint32(0x9E3779B9), np.uint32(0xBB67AE85)
_SEEDING_KEY = np.uint64(0x02461E29_3EC8F720)
_TRUNCATION = 2.0
_RESERVED_WORDS = 256  # For each truncated normal value, however few of them it takes.


def _halves(x: jax.Array) -> tuple[jax.Array, jax.Array]:
    return x.astype(jnp.uint32), (x >> 32).astype(jnp.uint32)


def _joined(low: jax.Array, high: jax.Array) -> jax.Array:
    return low.astype(jnp.uint64) | high.astype(jnp.uint64) << 32


def _round(_: jax.Array, state: tuple[jax.Array, ...]) -> tuple[jax.Array, ...]:
    a, b, c, d, key0, key1 = state
    low0, high0 = _halves(a.astype(jnp.uint64) * _MULTIPLIERS[0])
    low1, high1 = _halves(c.astype(jnp.uint64) * _MULTIPLIERS[1])
    return (
        high1 ^ b ^ key0,
        low1,
        high0 ^ d ^ key1,
        low0,
        key0 + _KEY_STEPS[0],
        key1 + _KEY_STEPS[1],
    )


class Philox(NamedTuple):
    """All three are uint64 scalars; `low` and `high` make up the counter."""

    key: jax.Array
    low: jax.Array
    high: jax.Array

    def blocks(self, offsets: jax.Array) -> jax.Array:
        """The blocks that far on from the counter, along a new last axis."""
        low = self.low + offsets.astype(jnp.uint64)
        state = *_halves(low), *_halves(self.high + (low < self.low)), *_halves(self.key)
        return jnp.stack(lax.fori_loop(0, _ROUNDS, _round, state)[:4], -1)

    def words(self, shape: tuple[int, ...], dtype: DType) -> jax.Array:
        """The start of the stream, with a last axis for the one or two words of each value."""
        width = _width(dtype)
        total = math.prod(shape) * width
        return self.blocks(jnp.arange(-(-total // 4))).ravel()[:total].reshape(*shape, width)


def seeded(seed: jax.Array) -> Philox:
    """Scrambles two integers, so that seeds close together give unrelated streams."""
    low, high = seed.astype(jnp.int64).astype(jnp.uint64)
    a, b, c, d = Philox(jnp.asarray(_SEEDING_KEY), low, high).blocks(jnp.array(0))
    return Philox(_joined(a, b), jnp.uint64(0), _joined(c, d))


def _width(dtype: DType) -> int:
    return 2 if dtype.itemsize == 8 else 1


def bits(generator: Philox, shape: tuple[int, ...], dtype: DType) -> jax.Array:
    """Unsigned integers of 32 bits, or of 64 for a type that wide."""
    words = generator.words(shape, dtype)
    return words[..., 0] if _width(dtype) == 1 else _joined(words[..., 0], words[..., 1])


def _unit_interval(words: jax.Array, dtype: DType) -> jax.Array:
    """The low bits become the mantissa of a number in [1, 2). A double's high word comes first."""
    unsigned = np.dtype(f"uint{8 * dtype.itemsize}")
    raw = words[..., 0] if _width(dtype) == 1 else _joined(words[..., 1], words[..., 0])
    mantissa = raw.astype(unsigned) & unsigned.type((1 << jnp.finfo(dtype).nmant) - 1)
    return lax.bitcast_convert_type(mantissa | np.ones((), dtype).view(unsigned), dtype) - 1


def uniform(generator: Philox, shape: tuple[int, ...], dtype: DType) -> jax.Array:
    return _unit_interval(generator.words(shape, dtype), dtype)


def _box_muller(blocks: jax.Array, dtype: DType) -> jax.Array:
    """Four normal float32 values from each block, or two float64 ones."""
    width = _width(dtype)
    computed = np.dtype(f"float{32 * width}")
    pairs = _unit_interval(blocks.reshape(blocks.shape[0], 2 // width, 2, width), computed)
    radius = lax.sqrt(-2 * lax.log(jnp.maximum(pairs[..., 0], 1e-7)))
    angle = 2 * np.pi * pairs[..., 1]
    return lax.collapse(jnp.stack([radius * lax.sin(angle), radius * lax.cos(angle)], -1), 1)


def normal(generator: Philox, shape: tuple[int, ...], dtype: DType) -> jax.Array:
    size, per_block = math.prod(shape), 4 // _width(dtype)
    values = _box_muller(generator.blocks(jnp.arange(-(-size // per_block))), dtype)
    return values.ravel()[:size].reshape(shape).astype(dtype)


def truncated_normal(generator: Philox, shape: tuple[int, ...], dtype: DType) -> jax.Array:
    """Each group of values draws from its own stretch of the stream until enough are accepted."""
    size, group = math.prod(shape), 4 // _width(dtype)
    starts = jnp.arange(-(-size // group)) * (group * _RESERVED_WORDS // 4)

    def draw(state: Triple) -> Triple:
        values, filled, offsets = state
        candidates = _box_muller(generator.blocks(offsets), dtype)
        accepted = jnp.abs(candidates) < _TRUNCATION
        ranks = filled[:, None] + jnp.cumsum(accepted, 1)
        lands = accepted[..., None] & (ranks[..., None] == jnp.arange(1, group + 1))
        landed = jnp.sum(jnp.where(lands, candidates[..., None], 0), 1)
        return values + landed.astype(dtype), ranks[:, -1], offsets + 1

    empty = jnp.zeros((starts.size, group), dtype), jnp.zeros_like(starts), starts
    values = lax.while_loop(lambda state: (state[1] < group).any(), draw, empty)[0]
    return values.ravel()[:size].reshape(shape)

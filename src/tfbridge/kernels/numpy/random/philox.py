"""The Philox 4x32-10 generator (Salmon et al., 2011), and TensorFlow's distributions on it."""

import math
from typing import NamedTuple

import ml_dtypes
import numpy as np

from tfbridge.ir import Array
from tfbridge.kernels.common import sampling
from tfbridge.kernels.common.operands import DType
from tfbridge.kernels.common.sampling import width

_LOW_HALF, _HALF = np.uint64(0xFFFFFFFF), np.uint64(32)
_CROSSED_MULTIPLIERS = np.array(sampling.MULTIPLIERS[::-1], np.uint64)[:, None]
_KEY_SCHEDULE = np.outer(np.arange(sampling.ROUNDS), sampling.KEY_STEPS).astype(np.uint64)
_CHUNK = 1 << 13  # So many blocks stay in the cache through all the rounds.


class Philox(NamedTuple):
    """All three are uint64 scalars; `low` and `high` make up the counter."""

    key: np.uint64
    low: np.uint64
    high: np.uint64

    def blocks(self, offsets: Array) -> Array:
        """A row of four words for each offset from the counter."""
        blocks = np.empty((len(offsets), 4), np.uint32)
        halves = np.array([self.key & _LOW_HALF, self.key >> _HALF])
        keys = ((_KEY_SCHEDULE + halves) & _LOW_HALF)[..., None]
        for start in range(0, len(offsets), _CHUNK):
            low = offsets[start : start + _CHUNK].astype(np.uint64) + self.low
            counter = np.array([low, (low < self.low) + self.high])
            even, odd = counter & _LOW_HALF, counter >> _HALF
            for key in keys:
                products = even[::-1] * _CROSSED_MULTIPLIERS
                np.right_shift(products, _HALF, out=even)
                even ^= odd
                even ^= key
                np.bitwise_and(products, _LOW_HALF, out=odd)
            chunk = blocks[start : start + _CHUNK].T
            chunk[0::2], chunk[1::2] = even, odd
        return blocks

    def first_blocks(self, shape: tuple[int, ...], dtype: DType) -> Array:
        """Enough for values of that shape and type."""
        return self.blocks(np.arange(-(-math.prod(shape) * width(dtype) // 4)))


def _joined(low: Array, high: Array) -> Array:
    joined: Array = low.astype(np.uint64) | high.astype(np.uint64) << _HALF
    return joined


def _first(values: Array, shape: tuple[int, ...]) -> Array:
    return values.ravel()[: math.prod(shape)].reshape(shape)


def seeded(seed: Array) -> Philox:
    """Scrambles two integers, so that seeds close together give unrelated streams."""
    low, high = seed.astype(np.int64).view(np.uint64)
    (words,) = Philox(np.uint64(sampling.SEEDING_KEY), low, high).blocks(np.arange(1))
    key, high = _joined(words[0::2], words[1::2])
    return Philox(key, np.uint64(0), high)


def bits(generator: Philox, shape: tuple[int, ...], dtype: DType) -> Array:
    """Unsigned integers of 32 bits, or of 64 for a type that wide."""
    words = generator.first_blocks(shape, dtype).ravel()
    return _first(words if width(dtype) == 1 else _joined(words[0::2], words[1::2]), shape)


def _uniform_in(blocks: Array, dtype: DType) -> Array:
    """The low bits become the mantissa of a number in [1, 2). A double's high word comes first."""
    unsigned, one = np.dtype(f"uint{8 * dtype.itemsize}"), np.ones((), dtype)
    raw = blocks if width(dtype) == 1 else _joined(blocks[:, 1::2], blocks[:, 0::2])
    mantissa = raw.astype(unsigned, copy=False) & ((1 << ml_dtypes.finfo(dtype).nmant) - 1)
    return np.asarray((mantissa | one.view(unsigned)).view(dtype) - one)


def uniform(generator: Philox, shape: tuple[int, ...], dtype: DType) -> Array:
    return _first(_uniform_in(generator.first_blocks(shape, dtype), dtype), shape)


def _normal_in(blocks: Array, dtype: DType) -> Array:
    """Four float32 values from each block, or two float64 ones, by the Box-Muller transform."""
    values = _uniform_in(blocks, np.dtype(f"float{32 * width(dtype)}"))
    pairs = values.reshape(-1, 2)
    radius = np.sqrt(-2 * np.log(np.maximum(pairs[:, 0], sampling.LEAST_UNIFORM)))
    angle = 2 * np.pi * pairs[:, 1]
    return np.stack([radius * np.sin(angle), radius * np.cos(angle)], -1).reshape(values.shape)


def normal(generator: Philox, shape: tuple[int, ...], dtype: DType) -> Array:
    return _first(_normal_in(generator.first_blocks(shape, dtype), dtype), shape)


def truncated_normal(generator: Philox, shape: tuple[int, ...], dtype: DType) -> Array:
    """Each group of values draws from its own stretch of the stream until enough are accepted."""
    group = 4 // width(dtype)
    values = np.empty((-(-math.prod(shape) // group), group), dtype)
    pending, filled = np.arange(len(values)), np.zeros(len(values), int)
    offsets = pending * (group * sampling.STRIDE // 4)
    while pending.size:
        candidates = _normal_in(generator.blocks(offsets), dtype)
        accepted = np.abs(candidates) < sampling.TRUNCATION
        totals = filled[:, None] + np.cumsum(accepted, 1)
        lands = np.nonzero(accepted & (totals <= group))
        values[pending[lands[0]], totals[lands] - 1] = candidates[lands]
        is_short = totals[:, -1] < group
        pending, filled, offsets = pending[is_short], totals[is_short, -1], offsets[is_short] + 1
    return _first(values, shape)

"""The Philox 4x32-10 generator (Salmon et al., 2011), and how TensorFlow turns bits into numbers.

A block of four 32-bit words is a function of a 64-bit key and a 128-bit counter.
"""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Self

import ml_dtypes
import numpy as np

from tfbridge.dialects.tf.calling import NotSupported
from tfbridge.kernels.common.expectations import Tensor, expect_rank, expect_shape
from tfbridge.kernels.common.operands import DType, Ints
from tfbridge.kernels.common.registry import check, namespace
from tfbridge.kernels.common.sampling import AUTO_SELECT, PHILOX

ROUNDS = 10
MULTIPLIERS = 0xD2511F53, 0xCD9E8D57
KEY_STEPS = 0x9E3779B9, 0xBB67AE85
TRUNCATION = 2.0
_SEEDING_KEY = 0x02461E29_3EC8F720
"""Under this key a stateless op scrambles its seed."""
_LEAST_UNIFORM = 1e-7
"""The Box-Muller transform takes the logarithm of nothing smaller."""
_OTHER_ALGORITHM = "got the algorithm {}, but only Philox (1, or 3 for auto) is supported"


@dataclass(frozen=True)
class Philox(ABC):
    """The state of a generator. NumPy and JAX each have a subclass, for the parts that loop.

    All three are uint64 scalars; `low` and `high` make up the counter.
    """

    key: Tensor
    low: Tensor
    high: Tensor

    @abstractmethod
    def blocks(self, offsets: Tensor) -> Tensor:
        """The blocks that far on from the counter, along a new last axis."""

    @abstractmethod
    def truncated_normal(self, shape: Ints, dtype: DType) -> Tensor:
        """Each group of values draws from its own stretch of the stream until it has enough."""

    @classmethod
    def from_seed(cls, seed: Tensor) -> Self:
        """Scrambles two integers, so that seeds close together give unrelated streams."""
        expect_shape(seed, (2,), "a seed")
        xp, (low, high) = namespace(seed), seed.astype(np.int64).astype(np.uint64)
        (words,) = cls(xp.uint64(_SEEDING_KEY), low, high).blocks(xp.arange(1))
        key, high = _joined(*_pairs(words))
        return cls(key, xp.uint64(0), high)

    @classmethod
    def from_state(cls, key: Tensor, counter: Tensor, alg: Tensor) -> Self:
        expect_shape(key, (1,), "a key")
        expect_rank(counter, 1, "a counter")
        expect_shape(alg, (), "alg")
        if counter.size < 2:
            raise NotSupported("needs a counter of two words: only Philox is supported")
        is_philox = (alg == PHILOX) | (alg == AUTO_SELECT)
        if namespace(alg) is np and not is_philox:
            raise NotSupported(_OTHER_ALGORITHM.format(alg))
        check(is_philox, _OTHER_ALGORITHM, alg)
        return cls(key[0], counter[0], counter[1])

    def _first_blocks(self, shape: Ints, dtype: DType) -> Tensor:
        """Enough for values of that shape and type."""
        return self.blocks(namespace(self.key).arange(-(-math.prod(shape) * width(dtype) // 4)))

    def bits(self, shape: Ints, dtype: DType) -> Tensor:
        """Unsigned integers of 32 bits, or of 64 for a type that wide."""
        blocks = self._first_blocks(shape, dtype)
        return first_values(blocks if width(dtype) == 1 else _joined(*_pairs(blocks)), shape)

    def uniform(self, shape: Ints, dtype: DType) -> Tensor:
        return first_values(uniform_in(self._first_blocks(shape, dtype), dtype), shape)

    def normal(self, shape: Ints, dtype: DType) -> Tensor:
        values = normal_in(self._first_blocks(shape, dtype), dtype)
        return first_values(values, shape).astype(dtype, copy=False)


def width(dtype: DType) -> int:
    """How many 32-bit words make a value."""
    return 2 if dtype.itemsize == 8 else 1


def first_values(values: Tensor, shape: Ints) -> Tensor:
    return values.ravel()[: math.prod(shape)].reshape(shape)


def _joined(low: Tensor, high: Tensor) -> Tensor:
    return low.astype(np.uint64) | high.astype(np.uint64) << 32


def _pairs(x: Tensor) -> tuple[Tensor, Tensor]:
    """The even and the odd places of the last axis."""
    pairs = x.reshape(*x.shape[:-1], x.shape[-1] // 2, 2)
    return pairs[..., 0], pairs[..., 1]


def uniform_in(blocks: Tensor, dtype: DType) -> Tensor:
    """The low bits become the mantissa of a number in [1, 2). A double's high word comes first."""
    unsigned, one = np.dtype(f"uint{8 * dtype.itemsize}"), np.ones((), dtype)
    raw = blocks if width(dtype) == 1 else _joined(*_pairs(blocks)[::-1])
    low_bits = unsigned.type((1 << ml_dtypes.finfo(dtype).nmant) - 1)
    return (raw.astype(unsigned, copy=False) & low_bits | one.view(unsigned)).view(dtype) - one


def normal_in(blocks: Tensor, dtype: DType) -> Tensor:
    """Four float32 values from each block, or two float64 ones, by the Box-Muller transform."""
    xp, values = namespace(blocks), uniform_in(blocks, np.dtype(f"float{32 * width(dtype)}"))
    u, v = _pairs(values)
    radius, angle = xp.sqrt(-2 * xp.log(xp.maximum(u, _LEAST_UNIFORM))), 2 * np.pi * v
    return xp.stack([radius * xp.sin(angle), radius * xp.cos(angle)], -1).reshape(values.shape)

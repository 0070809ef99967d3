"""The rounds of Philox, and the rejection of a truncated normal, in NumPy."""

import math

import numpy as np

from tfbridge.ir import Array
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

_LOW_HALF, _HALF = np.uint64(0xFFFFFFFF), np.uint64(32)
_CROSSED_MULTIPLIERS = np.array(MULTIPLIERS[::-1], np.uint64)[:, None]
_KEY_SCHEDULE = np.outer(np.arange(ROUNDS), KEY_STEPS).astype(np.uint64)
_CHUNK = 1 << 13  # So many blocks stay in the cache through all the rounds.


class NumpyPhilox(Philox):
    """A generator whose state and results are NumPy arrays."""

    def blocks(self, offsets: Array) -> Array:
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

    def truncated_normal(self, shape: Ints, dtype: DType) -> Tensor:
        group = 4 // width(dtype)
        values = np.empty((-(-math.prod(shape) // group), group), dtype)
        pending, filled = np.arange(len(values)), np.zeros(len(values), int)
        offsets = pending * (group * STRIDE // 4)
        while pending.size:
            candidates = normal_in(self.blocks(offsets), dtype)
            accepted = np.abs(candidates) < TRUNCATION
            totals = filled[:, None] + np.cumsum(accepted, 1)
            lands = np.nonzero(accepted & (totals <= group))
            values[pending[lands[0]], totals[lands] - 1] = candidates[lands]
            is_short = totals[:, -1] < group
            pending, filled, offsets = (
                pending[is_short],
                totals[is_short, -1],
                offsets[is_short] + 1,
            )
        return first_values(values, shape)

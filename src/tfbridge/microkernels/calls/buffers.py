"""Memory for results. Large ones reuse it, since fresh pages can cost as much as the arithmetic."""

import math
import sys
import threading
from bisect import bisect_left

import numpy as np

from tfbridge.ir import Array
from tfbridge.microkernels.interface import CACHE_LINE, FLOAT_BYTES

FLOAT = np.dtype(np.float32)
# The C library keeps smaller blocks itself.
_LEAST_BYTES = 32 << 10
_MOST_BYTES, _MOST_BLOCKS = 256 << 20, 128
# A small result that lives long would otherwise keep a large block from those that need it.
_MOST_SLACK = 8


class BufferPool:
    """Blocks of memory, by size. Every view refers to its block, so one with no views is free."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._sizes: list[int] = []
        self._blocks: list[tuple[Array, int]] = []
        """Each with the offset of its first whole cache line."""
        self._free_count = _references((np.empty(0), 0))

    def empty(self, shape: tuple[int, ...]) -> Array:
        """Of float32. It never waits for another thread."""
        size = math.prod(shape) * FLOAT_BYTES
        if not _LEAST_BYTES <= size <= _MOST_BYTES // 2 or not self._lock.acquire(blocking=False):
            return np.empty(shape, FLOAT)
        try:
            return np.ndarray(shape, FLOAT, *self._free_block(size))
        finally:
            self._lock.release()

    def _free_block(self, size: int) -> tuple[Array, int]:
        sizes, blocks = self._sizes, self._blocks
        for number in range(bisect_left(sizes, size), bisect_left(sizes, size * _MOST_SLACK)):
            if _references(blocks[number]) == self._free_count:
                return blocks[number]
        size = 1 << (size - 1).bit_length()
        if sum(sizes) + size > _MOST_BYTES or len(sizes) == _MOST_BLOCKS:
            del sizes[:], blocks[:]
        memory, number = np.empty(size + CACHE_LINE, np.uint8), bisect_left(sizes, size + 1)
        blocks.insert(number, (memory, -memory.ctypes.data % CACHE_LINE))
        sizes.insert(number, size)
        return blocks[number]


def _references(block: tuple[Array, int]) -> int:
    return sys.getrefcount(block[0])


empty = BufferPool().empty

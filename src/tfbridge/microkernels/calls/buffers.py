"""Memory for results. Large ones reuse it, since fresh pages can cost as much as the arithmetic."""

import math
import sys
import threading
from bisect import bisect_left
from collections.abc import Sequence
from typing import Any, Protocol

import numpy as np

from tfbridge.ir import Array
from tfbridge.microkernels.interface import CACHE_LINE, FLOAT_BYTES

FLOAT = np.dtype(np.float32)
# The C library keeps smaller blocks itself.
_LEAST_BYTES = 32 << 10
_MOST_BYTES, _MOST_BLOCKS = 256 << 20, 128
# A small result that lives long would otherwise keep a large block from those that need it.
_MOST_SLACK = 8


class Observer(Protocol):
    """It gives all memory, and is told of each launch."""

    def empty(self, shape: tuple[int, ...]) -> Array: ...
    def status_words(self, count: int) -> Array: ...
    def note_launch(self, launch: Any, arrays: Sequence[Array]) -> None: ...


class _Local(threading.local):
    """This thread's state."""

    recorder: Observer | None = None
    """While a tape is being made."""


local = _Local()


class BufferPool:
    """Blocks of memory, by size. Every view refers to its block, so one with no views is free."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._sizes: list[int] = []
        self._blocks: list[tuple[Array, int]] = []

    def empty(self, shape: tuple[int, ...]) -> Array:
        """Of float32. It never waits for another thread."""
        if recorder := local.recorder:
            return recorder.empty(shape)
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
            if is_free(blocks[number]):
                return blocks[number]
        size = 1 << (size - 1).bit_length()
        if sum(sizes) + size > _MOST_BYTES or len(sizes) == _MOST_BLOCKS:
            del sizes[:], blocks[:]
        number = bisect_left(sizes, size + 1)
        blocks.insert(number, new_block(size))
        sizes.insert(number, size)
        return blocks[number]


def _references(block: tuple[Array, int]) -> int:
    return sys.getrefcount(block[0])


_FREE_COUNT = _references((np.empty(0), 0))


def is_free(block: tuple[Array, int]) -> bool:
    return _references(block) == _FREE_COUNT


def new_block(size: int) -> tuple[Array, int]:
    """Memory, and the offset of its first whole cache line."""
    memory = np.empty(size + CACHE_LINE, np.uint8)
    return memory, -memory.ctypes.data % CACHE_LINE


empty = BufferPool().empty


def status_words(count: int) -> Array:
    """Zeros, of which a kernel sets the first if its result is not to be used."""
    return local.recorder.status_words(count) if local.recorder else np.zeros(count, np.int64)

"""Host memory that is aligned as XLA wants it."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from tfbridge.ir import Array

ALIGNMENT = 64
"""A cache line. XLA takes over a host buffer with this alignment, and would copy any other."""

_SLAB = 8 << 20


def aligned_empty(shape: Sequence[int], dtype: np.dtype[Any]) -> Array:
    size = math.prod(shape) * dtype.itemsize
    room = np.empty(size + ALIGNMENT, np.uint8)
    start = -room.ctypes.data % ALIGNMENT
    return room[start : start + size].view(dtype).reshape(shape)


def aligned_copy(array: Array, release: Callable[[], None] | None = None) -> Array:
    """It is read-only. `release` drops the pages of a mapped array, so that few are held twice."""
    copy = (
        np.empty_like(array) if array.dtype == object else aligned_empty(array.shape, array.dtype)
    )
    if release and array.nbytes > _SLAB and array.flags.c_contiguous:
        source, target, step = array.reshape(-1), copy.reshape(-1), _SLAB // array.itemsize
        for start in range(0, array.size, step):
            release()
            target[start : start + step] = source[start : start + step]
    else:
        copy[...] = array
    copy.flags.writeable = False
    return copy

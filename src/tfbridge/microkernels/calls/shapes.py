"""The shapes and strides of operands that broadcast."""

import math
from collections.abc import Sequence
from itertools import pairwise

from tfbridge.dialects.tf.calling import Invalid
from tfbridge.microkernels.interface import FLOAT_BYTES

Shape = tuple[int, ...]
Layout = tuple[Shape, Shape]
"""A shape and its strides."""


def dense_strides(shape: Shape) -> Shape:
    return tuple(math.prod(shape[n + 1 :]) * FLOAT_BYTES for n in range(len(shape)))


def pixel_step(shape: Shape, strides: Shape) -> int | None:
    """The bytes from each row of the last axis to the next, if they are even and each is dense."""
    if not shape or (shape[-1] > 1 and strides[-1] != FLOAT_BYTES):
        return None
    axes = [(n, stride) for n, stride in zip(shape[:-1], strides, strict=False) if n > 1]
    step = axes[-1][1] if axes else shape[-1] * FLOAT_BYTES
    is_even = all(outer == n * inner for (_, outer), (n, inner) in pairwise(axes))
    return step if is_even and step >= shape[-1] * FLOAT_BYTES else None


def broadcast_shape(shapes: Sequence[Shape]) -> Shape:
    """Several times quicker than NumPy's."""
    whole = [1] * max(map(len, shapes))
    for shape in set(shapes):
        for axis, size in enumerate(shape, len(whole) - len(shape)):
            if size not in (1, whole[axis]):
                if whole[axis] != 1:
                    listed = " and ".join(str(list(each)) for each in shapes)
                    raise Invalid(f"cannot broadcast the shapes {listed}")
                whole[axis] = size
    return tuple(whole)


def broadcast_strides(shape: Shape, strides: Shape, rank: int) -> list[int]:
    """Zero along each dimension in which it repeats."""
    own = [0 if size == 1 else stride for size, stride in zip(shape, strides, strict=True)]
    return [0] * (rank - len(own)) + own

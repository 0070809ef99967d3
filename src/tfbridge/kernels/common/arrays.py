"""The checks and geometry of the ops that reshape, join, split and pad."""

from collections.abc import Sequence
from itertools import accumulate

import numpy as np

from tfbridge.dialects.tf import Invalid
from tfbridge.dialects.tf.dimensions import quotient, static
from tfbridge.dialects.tf.ops.array.splitting import part_sizes
from tfbridge.ir import Array
from tfbridge.kernels.common.expectations import Tensor, common_shape, expect, expect_shape, shown
from tfbridge.kernels.common.operands import DType, Ints, axis_in, sizes


def broadcast_target(x: Tensor, shape: Array) -> tuple[int, ...]:
    if common_shape(x.shape, wanted := sizes(shape)) != wanted:
        raise Invalid(f"cannot broadcast {shown(x.shape)} to {shown(wanted)}")
    return wanted


def concatenation_axis(shapes: Sequence[Ints], axis: Array) -> int:
    along = axis_in(axis, len(shapes[0]))
    others = [(len(shape), *shape[:along], *shape[along + 1 :]) for shape in shapes]
    for shape, rest in zip(shapes, others, strict=True):
        message = f"cannot join the shapes {shown(shapes[0])} and {shown(shape)} on axis {along}"
        expect(rest == others[0], message)
    return along


def concatenation_offsets(axis: Array, shapes: Sequence[Array]) -> list[list[int]]:
    known = [sizes(shape) for shape in shapes]
    along, rank = concatenation_axis(known, axis), len(known[0])
    starts = accumulate((shape[along] for shape in known[:-1]), initial=0)
    return [[start if each == along else 0 for each in range(rank)] for start in starts]


def unpacked_axis(x: Tensor, count: int, axis: int) -> int:
    if x.shape[axis := axis_in(axis, x.ndim)] != count:
        raise Invalid(f"has {count} results for an axis of size {x.shape[axis]}")
    return axis


def split_sizes(shape: Ints, axis: int, count: int, stated: Ints | None = None) -> tuple[int, ...]:
    """Equal parts, unless their sizes are `stated`. One of those may be -1, for what is left."""
    if stated is None:
        return static((quotient(shape[axis], count, f"dimension {axis}"),)) * count
    expect(len(stated) == count, f"has {count} results for the sizes {shown(stated)}")
    return static(tuple(part_sizes(stated, shape[axis])))


def margins(paddings: Array, rank: int, name: str = "paddings") -> list[tuple[int, int]]:
    """How much comes before and after, on each axis."""
    expect_shape(paddings, (rank, 2), name)
    flat = sizes(paddings.ravel(), name)
    return list(zip(flat[0::2], flat[1::2], strict=True))


def mirrored(size: int, margin: tuple[int, int], mode: str) -> tuple[slice, slice]:
    """The parts of an axis whose images go before and after it. REFLECT leaves the edge out."""
    expect(mode in ("REFLECT", "SYMMETRIC"), f"has the unknown mode {mode}")
    edge, (before, after) = int(mode == "REFLECT"), margin
    fits = before <= size - edge and after <= size - edge
    expect(fits, f"cannot mirror {before} and {after} elements of an axis of size {size}")
    return np.s_[edge : edge + before], np.s_[size - edge - after : size - edge]


def bitcast_shape(x: Tensor, type: DType) -> Ints:
    """A narrower type adds a last dimension, and a wider one takes it away."""
    old, new = x.dtype.itemsize, type.itemsize
    if new > old:
        message = f"needs a last dimension of {new // old}, but the shape is {shown(x.shape)}"
        expect(x.shape[-1:] == (new // old,), message)
    shape = x.shape[:-1] if new > old else (*x.shape, old // new) if new < old else x.shape
    return tuple(shape)

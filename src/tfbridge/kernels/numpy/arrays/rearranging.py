"""Array ops without an evaluator that meet strings, or sizes that change from call to call.

A kernel that raises `NotImplementedError` leaves the case to the op's JAX kernel.
"""

from functools import partial

import numpy as np

from tfbridge.dialects.tf.calling import Invalid
from tfbridge.dialects.tf.dimensions import (
    axis_in,
    check_least_rank,
    check_rank,
    spell,
    static,
)
from tfbridge.dialects.tf.slicing import MASKS, resolve_strided_slice
from tfbridge.ir import Array
from tfbridge.kernels.common.expectations import expect, expect_shape
from tfbridge.kernels.common.operands import DType
from tfbridge.kernels.numpy.operands import expect_within, items, vector, zeros
from tfbridge.kernels.numpy.sparse.sparse_tensors import check_inside
from tfbridge.kernels.numpy_registry import numpy_kernel


@numpy_kernel("GuaranteeConst")
def identity(x: Array) -> Array:
    return x


@numpy_kernel("Empty", ignores=["init"])
def empty(shape: Array, *, dtype: DType) -> Array:
    return zeros(vector(shape, "a shape"), dtype)


def _compare(wanted: bool, x: Array, y: Array, *, incompatible_shape_error: bool) -> Array:
    try:
        return np.asarray(x == y if wanted else x != y)
    except ValueError:
        if incompatible_shape_error:
            raise Invalid(f"cannot broadcast {spell(x.shape)} with {spell(y.shape)}") from None
        return np.array(not wanted)


numpy_kernel("Equal")(partial(_compare, True))
numpy_kernel("NotEqual")(partial(_compare, False))


@numpy_kernel("Reverse")
def reverse(x: Array, is_reversed: Array) -> Array:
    if not x.ndim:
        return x
    expect_shape(is_reversed, [x.ndim], "dims")
    return np.flip(x, tuple(items(is_reversed.nonzero()[0])))


@numpy_kernel("ReverseSequence")
def reverse_sequence(x: Array, lengths: Array, *, seq_dim: int, batch_dim: int) -> Array:
    axes = axis_in(batch_dim, x.ndim), axis_in(seq_dim, x.ndim)
    expect(batch_dim != seq_dim and min(batch_dim, seq_dim) >= 0, "needs two different axes")
    moved = np.moveaxis(x, axes, (0, 1))
    expect_shape(lengths, moved.shape[:1], "lengths")
    expect_within(lengths, moved.shape[1] + 1, "length")
    steps, ends = np.arange(moved.shape[1]), lengths[:, None]
    sources = np.where(steps < ends, ends - 1 - steps, steps)
    return np.moveaxis(moved[np.arange(len(moved))[:, None], sources], (0, 1), axes)


@numpy_kernel("Roll")
def roll(x: Array, shifts: Array, axes: Array) -> Array:
    check_least_rank(x.shape, "an operand", 1)
    check_rank(axes.shape, "axes", 0, 1)
    expect_shape(shifts, axes.shape, "shifts")
    for shift, axis in zip(items(shifts), items(axes), strict=True):
        x = np.roll(x, shift, axis_in(axis, x.ndim))
    return x


def _move_blocks(to_depth: bool, x: Array, *, block_size: int, data_format: str) -> Array:
    if x.dtype != object:
        raise NotImplementedError
    check_rank(x.shape, "an operand", 4)
    (batch, height, width, depth), side = x.shape, block_size
    is_uneven = height % side or width % side if to_depth else depth % side**2
    expect(data_format == "NHWC" and not is_uneven, f"cannot divide {spell(x.shape)} in blocks")
    if to_depth:
        blocks = x.reshape(batch, height // side, side, width // side, side, depth).swapaxes(2, 3)
        return blocks.reshape(batch, height // side, width // side, depth * side**2)
    blocks = x.reshape(batch, height, width, side, side, depth // side**2).swapaxes(2, 3)
    return blocks.reshape(batch, height * side, width * side, depth // side**2)


numpy_kernel("SpaceToDepth")(partial(_move_blocks, True))
numpy_kernel("DepthToSpace")(partial(_move_blocks, False))


@numpy_kernel("TensorStridedSliceUpdate")
def update_slice(
    x: Array,
    *operands: Array,
    begin_mask: int,
    end_mask: int,
    ellipsis_mask: int,
    new_axis_mask: int,
    shrink_axis_mask: int,
) -> Array:
    if x.dtype != object:
        raise NotImplementedError
    *bounds, value = operands
    masks = begin_mask, end_mask, ellipsis_mask, new_axis_mask, shrink_axis_mask
    begin, end, strides = (vector(bound, "begin, end and strides") for bound in bounds)
    taken = resolve_strided_slice(
        x.shape, begin, end, strides, **dict(zip(MASKS, masks, strict=True))
    )
    part = (updated := x.copy())[*taken.slices, ...]
    part[...] = np.broadcast_to(value, static(taken.shape)).reshape(part.shape)
    return updated


def _scatter(combine: np.ufunc, x: Array, indices: Array, updates: Array) -> Array:
    if indices.ndim < 2 or not x.size or not 0 < (depth := indices.shape[-1]) <= x.ndim:
        raise NotImplementedError
    expect_shape(updates, indices.shape[:-1] + x.shape[depth:], "updates")
    check_inside(indices.reshape(-1, depth), x.shape[:depth])
    if combine is not np.subtract and (updates != updates).any():  # A NaN update is passed over.
        raise NotImplementedError
    combine.at(updated := x.copy(), tuple(np.moveaxis(indices, -1, 0)), updates)
    return updated


for _name, _combine in ("Sub", np.subtract), ("Max", np.maximum), ("Min", np.minimum):
    numpy_kernel(f"TensorScatter{_name}")(partial(_scatter, _combine))

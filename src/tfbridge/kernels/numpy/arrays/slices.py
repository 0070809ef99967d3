"""Taking slices, and writing to them."""

from typing import Any, Unpack

import numpy as np

from tfbridge.dialects.tf import Invalid
from tfbridge.dialects.tf.calling import NUMPY_FAULTS
from tfbridge.dialects.tf.slicing import Masks
from tfbridge.ir import Array
from tfbridge.kernels.common.expectations import expect, expect_shape, shown
from tfbridge.kernels.common.indexing import (
    Subscript,
    check_written,
    checked_subscript,
    slice_overrun,
    subscript,
)
from tfbridge.kernels.common.operands import Ints, sizes, sizes_in
from tfbridge.kernels.numpy.operands import zeros
from tfbridge.kernels.numpy_registry import Known, Runner, numpy_kernel


@numpy_kernel("Slice")
def slice_(x: Array, begin: Array, size: Array) -> Array:
    """A size of -1 reaches to the end."""
    if not begin.shape == size.shape == (x.ndim,):
        expect_shape(begin, (x.ndim,), "begin")
        expect_shape(size, (x.ndim,), "size")
    ranges: list[Any] = []
    for whole, start, length in zip(x.shape, begin.tolist(), size.tolist(), strict=True):
        stop = whole if length == -1 else start + length
        if not 0 <= start <= stop <= whole:
            raise Invalid(slice_overrun(len(ranges), whole, stop - start).format(start))
        ranges.append(slice(start, stop))
    return x[*ranges, ...]


def _as_view(entries: Subscript) -> Subscript:
    """With an ellipsis, NumPy gives an array even for a single element."""
    return entries if ... in entries else (*entries, ...)


@numpy_kernel("StridedSlice")
def slicer(known: Known, **masks: Unpack[Masks]) -> Runner:
    """Takes a tensor, begin, end and strides, and gives the view that they select."""
    expect(not masks["ellipsis_mask"] & (masks["ellipsis_mask"] - 1), "has more than one ellipsis")

    def varying(x: Array, begin: Array, end: Array, strides: Array) -> Array:
        try:
            return x[_as_view(subscript(masks, begin.tolist(), end.tolist(), strides.tolist()))]
        except NUMPY_FAULTS:
            return x[_as_view(checked_subscript(x.shape, (begin, end, strides), masks))]

    if len(bounds := [each.tolist() for each in known[1:4] if each is not None]) < 3:
        return varying
    try:
        entries = _as_view(subscript(masks, *bounds))
    except NUMPY_FAULTS:
        return varying

    def constant(x: Array, begin: Array, end: Array, strides: Array) -> Array:
        try:
            return x[entries]
        except NUMPY_FAULTS:
            return varying(x, begin, end, strides)

    return constant


@numpy_kernel("TensorStridedSliceUpdate")
def update_slice(known: Known, **masks: Unpack[Masks]) -> Runner:
    view = slicer(known, **masks)

    def run(x: Array, begin: Array, end: Array, strides: Array, value: Array) -> Array:
        part = view(updated := x.copy(), begin, end, strides)
        check_written(value, part.shape)
        part[...] = value
        return updated

    return run


@numpy_kernel("StridedSliceGrad")
def strided_slice_grad(known: Known, **masks: Unpack[Masks]) -> Runner:
    view = slicer(known, **masks)

    def run(shape: Array, begin: Array, end: Array, strides: Array, dy: Array) -> Array:
        part = view(result := zeros(sizes(shape), dy.dtype), begin, end, strides)
        expect_shape(dy, part.shape, "dy")
        part[...] = dy
        return result

    return run


def _block(x: Array, starts: Array, shape: Ints) -> Any:
    """As in XLA, a block that would stick out is moved back inside."""
    expect_shape(starts, (x.ndim,), "start indices")
    fits = len(shape) == x.ndim and all(a <= b for a, b in zip(shape, x.shape, strict=True))
    expect(fits, f"has a block of {shown(shape)} for the shape {shown(x.shape)}")
    firsts = starts.clip(0, np.subtract(x.shape, shape)).tolist()
    return (*[slice(first, first + size) for first, size in zip(firsts, shape, strict=True)], ...)


@numpy_kernel("XlaDynamicSlice")
def dynamic_slice(x: Array, starts: Array, size: Array) -> Any:
    return x[_block(x, starts, sizes_in(size, x.ndim, "size_indices"))]


@numpy_kernel("XlaDynamicUpdateSlice")
def dynamic_update_slice(x: Array, update: Array, starts: Array) -> Array:
    (updated := x.copy())[_block(x, starts, update.shape)] = update
    return updated

"""Taking slices, and writing to them."""

from typing import Any

from tfbridge.dialects import tf
from tfbridge.dialects.tf import Invalid
from tfbridge.dialects.tf.calling import NUMPY_FAULTS
from tfbridge.dialects.tf.slicing import MASKS
from tfbridge.ir import Array, Operation
from tfbridge.kernels.common.expectations import expect, expect_shape
from tfbridge.kernels.common.indexing import (
    Subscript,
    check_written,
    checked_subscript,
    slice_overrun,
    subscript,
)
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


def _slicer(op: Operation, known: Known) -> Runner:
    """Takes a tensor, begin, end and strides, and gives the view that they select."""
    masks = [int(tf.attribute(op, name)) for name in MASKS]
    expect(not masks[2] & (masks[2] - 1), "has more than one ellipsis")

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


numpy_kernel("StridedSlice", ignores=MASKS)(_slicer)


@numpy_kernel("TensorStridedSliceUpdate", ignores=MASKS)
def update_slice(op: Operation, known: Known) -> Runner:
    view = _slicer(op, known)

    def run(x: Array, begin: Array, end: Array, strides: Array, value: Array) -> Array:
        part = view(updated := x.copy(), begin, end, strides)
        check_written(value, part.shape)
        part[...] = value
        return updated

    return run

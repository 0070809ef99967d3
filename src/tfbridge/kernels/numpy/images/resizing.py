"""Resizing images."""

from typing import Unpack

import numpy as np

from tfbridge.ir import Array
from tfbridge.kernels.common.expectations import expect_rank
from tfbridge.kernels.common.operands import Ints, sizes_in, widened
from tfbridge.kernels.common.resampling import Alignment, Axis, resized_axes
from tfbridge.kernels.numpy.reducing.segments import reduced_by_id
from tfbridge.kernels.numpy_registry import numpy_kernel


def _take(images: Array, pixels: Array, axis: Axis) -> Array:
    return images.take(pixels.astype(np.intp), axis.number, mode="clip")


@numpy_kernel("ResizeBilinear")
def resize_bilinear(images: Array, size: Array, **alignment: Unpack[Alignment]) -> Array:
    height, width = resized_axes(images, size, **alignment)
    # Gathering columns is the slower, so it is done where there are fewer rows.
    for axis in (height, width) if height.new < height.old else (width, height):
        if axis.old != axis.new:
            positions = axis.positions()
            floor = np.floor(positions)
            low, high = (
                _take(images, each, axis).astype(np.float32, copy=False)
                for each in (floor, np.ceil(positions))
            )
            high -= low
            # NumPy is slow to broadcast along an axis as short as that of the channels.
            weights = axis.along(positions - floor)
            high *= weights.repeat(images.shape[3], -1) if axis.number == 2 else weights
            images = np.add(low, high, out=low)
    return images


@numpy_kernel("ResizeNearestNeighbor")
def resize_nearest(images: Array, size: Array, **alignment: Unpack[Alignment]) -> Array:
    for axis in resized_axes(images, size, **alignment):
        images = _take(images, axis.nearest(), axis)
    return images


def _spread(gradient: Array, pixels: Array, axis: Axis) -> Array:
    """The transpose of `_take`."""
    places = pixels.astype(np.intp).clip(0, axis.old - 1)
    sums = reduced_by_id(np.add, gradient.swapaxes(0, axis.number), places, axis.old, 0)
    return sums.swapaxes(0, axis.number)


def _axes_before(gradient: Array, old: Ints, **alignment: Unpack[Alignment]) -> list[Axis]:
    expect_rank(gradient, 4, "a gradient")
    batch, *new, channels = gradient.shape
    return resized_axes(np.broadcast_to(False, (batch, *old, channels)), np.array(new), **alignment)


@numpy_kernel("ResizeNearestNeighborGrad")
def resize_nearest_grad(gradient: Array, size: Array, **alignment: Unpack[Alignment]) -> Array:
    old = sizes_in(size, 2, "the size", least=1)
    for axis in _axes_before(gradient, old, **alignment):
        gradient = _spread(widened(gradient), axis.nearest(), axis)
    return gradient


@numpy_kernel("ResizeBilinearGrad")
def resize_bilinear_grad(gradient: Array, images: Array, **alignment: Unpack[Alignment]) -> Array:
    expect_rank(images, 4, "images")
    for axis in _axes_before(gradient, images.shape[1:3], **alignment):
        floor, ceiling = np.floor(positions := axis.positions()), np.ceil(positions)
        high = gradient * axis.along(positions - floor)
        gradient = _spread(gradient - high, floor, axis) + _spread(high, ceiling, axis)
    return gradient

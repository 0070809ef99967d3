"""Resizing images."""

import numpy as np

from tfbridge.ir import Array
from tfbridge.kernels.common.resampling import Axis, resized_axes
from tfbridge.kernels.numpy_registry import numpy_kernel


def _take(images: Array, pixels: Array, axis: Axis) -> Array:
    return images.take(pixels.astype(np.intp), axis.number, mode="clip")


@numpy_kernel("ResizeBilinear")
def resize_bilinear(
    images: Array, size: Array, *, align_corners: bool, half_pixel_centers: bool
) -> Array:
    for axis in resized_axes(images, size, align_corners, half_pixel_centers):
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
def resize_nearest(
    images: Array, size: Array, *, align_corners: bool, half_pixel_centers: bool
) -> Array:
    for axis in resized_axes(images, size, align_corners, half_pixel_centers):
        images = _take(images, axis.nearest(), axis)
    return images

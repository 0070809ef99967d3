"""Resizing images by filters, as gathers with constant indices along one axis and then the other.

Positions are worked out in float32, as TensorFlow does, so that ties fall the same way.
"""

from collections.abc import Callable
from functools import partial, reduce
from operator import iadd
from typing import TypedDict, Unpack

import numpy as np

from tfbridge.dialects.tf import Const, Invalid
from tfbridge.ir import Array
from tfbridge.kernels.common.expectations import Tensor
from tfbridge.kernels.common.registry import common_kernel, namespace
from tfbridge.kernels.common.resampling import Alignment, Axis, resized_axes
from tfbridge.kernels.numpy_registry import numpy_kernel

_CUBIC_STEPS = 1024
"""TensorFlow looks cubic weights up in a table, with this many entries for each pixel."""


def take_pixels(x: Tensor, axis: Axis, pixels: Array) -> Tensor:
    pixels = namespace(pixels).clip(pixels, 0, axis.old - 1).astype(np.int32)
    xp = namespace(x)
    return xp.take(x, pixels, axis.number, mode="clip")


def _blend(x: Tensor, axis: Axis, pixels: Array, weights: Array) -> Tensor:
    """Each new pixel has a row of old `pixels` and a row of `weights`."""
    if namespace(x) is not np:
        return (take_pixels(x, axis, pixels) * axis.along(weights)).sum(axis.number + 1)
    taps = zip(pixels.T, weights.T, strict=True)  # One at a time, as NumPy fuses nothing.
    return reduce(iadd, (take_pixels(x, axis, each) * axis.along(share) for each, share in taps))


Resample = Callable[[Tensor, Axis], Tensor]


def resize_by(
    resample: Resample, images: Tensor, size: Array, **alignment: Unpack[Alignment]
) -> Tensor:
    height, width = resized_axes(images, size, **alignment)
    # NumPy is slow to gather columns, so it does that where there are fewer rows.
    rows_first = namespace(images) is np and height.new < height.old
    for axis in (height, width) if rows_first else (width, height):
        images = resample(images, axis)
    return images


def _keys_cubic(distance: Array, a: float = -0.5) -> Array:
    near = ((a + 2) * distance - (a + 3)) * distance**2 + 1
    far = a * (((distance - 5) * distance + 8) * distance - 4)
    where = namespace(distance).where
    weights: Array = where(distance <= 1, near, where(distance < 2, far, 0))
    return weights


def _normalized(weights: Array) -> Array:
    total = weights.sum(axis=1, keepdims=True)
    normalized: Array = weights / namespace(total).where(total == 0, 1, total)
    return normalized


def cubic(x: Tensor, axis: Axis, positions: Tensor | None = None) -> Tensor:
    """Past the edge, it repeats the last pixel; with half-pixel centres, it leaves those out."""
    positions = (axis.positions() if positions is None else positions)[:, None]
    xp, taps = namespace(positions), np.arange(-1, 3)
    pixels = xp.floor(positions) + taps
    fraction = xp.rint((positions - xp.floor(positions)) * _CUBIC_STEPS) / _CUBIC_STEPS
    if not axis.half_pixel_centers:
        return _blend(x, axis, pixels, _keys_cubic(abs(fraction - taps), a=-0.75))
    weights = _keys_cubic(abs(fraction - taps)) * ((pixels >= 0) & (pixels < axis.old))
    return _blend(x, axis, pixels, _normalized(weights))


def _area(x: Tensor, axis: Axis) -> Tensor:
    edges = np.arange(axis.new + 1, dtype=np.float32)[:, None] * axis.scale
    start, end = edges[:-1], edges[1:]
    pixels = np.floor(start) + np.arange(np.max(np.ceil(end) - np.floor(start)))
    covered = np.maximum(np.minimum(pixels + 1, end) - np.maximum(pixels, start), 0)
    return _blend(x, axis, pixels, covered) / axis.scale


@common_kernel("ResizeArea")
def resize_area(images: Tensor, size: Const, *, align_corners: bool) -> Tensor:
    return resize_by(_area, images.astype(np.float32), size, align_corners=align_corners)


def _lanczos(radius: int, distance: Array) -> Array:
    return np.where(distance > radius, 0, np.sinc(distance) * np.sinc(distance / radius))


def _mitchell_cubic(distance: Array) -> Array:
    near = (7 / 6 * distance - 2) * distance**2 + 8 / 9
    far = ((-7 / 18 * distance + 2) * distance - 10 / 3) * distance + 16 / 9
    return np.where(distance < 1, near, np.where(distance < 2, far, 0))


# Each filter's radius, and its weight at a distance.
_FILTERS: dict[str, tuple[float, Callable[[Array], Array]]] = {
    "box": (1, lambda distance: np.sign(0.5 - distance) + 1),
    "gaussian": (1.5, lambda distance: np.exp(-2 * distance**2) * (distance < 1.5)),
    "keyscubic": (2, _keys_cubic),
    "lanczos1": (1, partial(_lanczos, 1)),
    "lanczos3": (3, partial(_lanczos, 3)),
    "lanczos5": (5, partial(_lanczos, 5)),
    "mitchellcubic": (2, _mitchell_cubic),
    "triangle": (1, lambda distance: np.maximum(1 - distance, 0)),
}


class Filtering(TypedDict):
    """The attributes that choose a filter and its width."""

    kernel_type: str
    antialias: bool


@common_kernel("ScaleAndTranslate")
def scale_and_translate(
    images: Tensor, size: Const, scale: Const, translation: Const, **options: Unpack[Filtering]
) -> Tensor:
    """A new pixel whose centre lies outside the old image is 0."""
    if (kernel_type := options["kernel_type"]).lower() not in _FILTERS:
        raise Invalid(f"does not know the filter {kernel_type!r}")
    if scale.shape != (2,) or translation.shape != (2,) or not np.all(scale > 0):
        raise Invalid("needs two positive scales and two translations")
    radius, weigh = _FILTERS[kernel_type.lower()]

    def resample(x: Tensor, axis: Axis) -> Tensor:
        step, shift = 1 / scale[axis.number - 1], translation[axis.number - 1]
        width = max(step, np.float32(1)) if options["antialias"] else np.float32(1)
        centres = (np.arange(axis.new, dtype=np.float32)[:, None] + 0.5) * step - step * shift
        taps = np.arange(min(2 * np.ceil(radius * width) + 1, axis.old), dtype=np.float32)
        pixels = np.maximum(np.ceil(centres - radius * width - 0.5), 0) + taps
        inside = (pixels < axis.old) & (centres >= 0) & (centres <= axis.old)
        weights = weigh(np.abs((pixels + 0.5 - centres) * (1 / width))) * inside
        return _blend(x, axis, pixels, _normalized(weights))

    return resize_by(resample, images.astype(np.float32), size)


@numpy_kernel("ResizeBicubic")
def resize_bicubic(images: Tensor, size: Const, **alignment: Unpack[Alignment]) -> Tensor:
    return resize_by(cubic, images.astype(np.float32), size, **alignment)

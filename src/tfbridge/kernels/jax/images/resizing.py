"""Resizing images, as gathers with constant indices along one axis and then the other.

Positions are worked out in float32, as TensorFlow does, so that ties fall the same way.
"""

from collections.abc import Callable
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np

from tfbridge.dialects.tf import Const, Invalid
from tfbridge.ir import Array
from tfbridge.kernels.common.expectations import expect_rank
from tfbridge.kernels.common.operands import sizes_in
from tfbridge.kernels.common.resampling import Axis, resized_axes
from tfbridge.kernels.jax.gradients import pull_back
from tfbridge.kernels.jax_registry import kernel

_CUBIC_STEPS = 1024
"""TensorFlow looks cubic weights up in a table, with this many entries for each pixel."""


def _take(x: jax.Array, axis: Axis, pixels: Array) -> jax.Array:
    pixels = np.clip(pixels, 0, axis.old - 1).astype(np.int32)
    return jnp.take(x, pixels, axis.number, mode="clip")


def _blend(x: jax.Array, axis: Axis, pixels: Array, weights: Array) -> jax.Array:
    """Each new pixel has a row of old `pixels` and a row of `weights`."""
    return jnp.sum(_take(x, axis, pixels) * axis.along(weights), axis=axis.number + 1)


Resample = Callable[[jax.Array, Axis], jax.Array]


def _resize(
    resample: Resample,
    images: jax.Array,
    size: Array,
    align_corners: bool = False,
    half_pixel_centers: bool = False,
) -> jax.Array:
    for axis in reversed(resized_axes(images, size, align_corners, half_pixel_centers)):
        images = resample(images, axis)
    return images


def _nearest(x: jax.Array, axis: Axis) -> jax.Array:
    return _take(x, axis, axis.nearest())


def _linear(x: jax.Array, axis: Axis) -> jax.Array:
    if axis.old == axis.new:
        return x
    positions = axis.positions()
    low, high = _take(x, axis, np.floor(positions)), _take(x, axis, np.ceil(positions))
    return low + (high - low) * axis.along(positions - np.floor(positions))


def _keys_cubic(distance: Array, a: float = -0.5) -> Array:
    near = ((a + 2) * distance - (a + 3)) * distance**2 + 1
    far = a * (((distance - 5) * distance + 8) * distance - 4)
    return np.where(distance <= 1, near, np.where(distance < 2, far, 0))


def _normalized(weights: Array) -> Array:
    total = weights.sum(axis=1, keepdims=True)
    normalized: Array = weights / np.where(total == 0, 1, total)
    return normalized


def _cubic(x: jax.Array, axis: Axis) -> jax.Array:
    """Past the edge, it repeats the last pixel; with half-pixel centres, it leaves those out."""
    positions, taps = axis.positions()[:, None], np.arange(-1, 3)
    pixels = np.floor(positions) + taps
    fraction = np.rint((positions - np.floor(positions)) * _CUBIC_STEPS) / _CUBIC_STEPS
    if not axis.half_pixel_centers:
        return _blend(x, axis, pixels, _keys_cubic(np.abs(fraction - taps), a=-0.75))
    weights = _keys_cubic(np.abs(fraction - taps)) * ((pixels >= 0) & (pixels < axis.old))
    return _blend(x, axis, pixels, _normalized(weights))


def _area(x: jax.Array, axis: Axis) -> jax.Array:
    edges = np.arange(axis.new + 1, dtype=np.float32)[:, None] * axis.scale
    start, end = edges[:-1], edges[1:]
    pixels = np.floor(start) + np.arange(np.max(np.ceil(end) - np.floor(start)))
    covered = np.maximum(np.minimum(pixels + 1, end) - np.maximum(pixels, start), 0)
    return _blend(x, axis, pixels, covered) / axis.scale


@kernel("ResizeNearestNeighbor")
def resize_nearest(
    images: jax.Array, size: Const, *, align_corners: bool, half_pixel_centers: bool
) -> jax.Array:
    return _resize(_nearest, images, size, align_corners, half_pixel_centers)


@kernel("ResizeNearestNeighborGrad")
def resize_nearest_grad(
    gradient: jax.Array, size: Const, *, align_corners: bool, half_pixel_centers: bool
) -> jax.Array:
    old = sizes_in(size, 2, "the size", least=1)
    return _resize_grad(_nearest, gradient, old, align_corners, half_pixel_centers)


def _resize_grad(
    resample: Resample, gradient: jax.Array, old: tuple[int, ...], *alignment: bool
) -> jax.Array:
    expect_rank(gradient, 4, "a gradient")
    batch, *new, channels = gradient.shape
    return pull_back(
        lambda x: _resize(resample, x, np.array(new), *alignment), (batch, *old, channels), gradient
    )


def _register_interpolation(op_type: str, resample: Resample) -> None:
    @kernel(op_type)
    def resize(
        images: jax.Array, size: Const, *, align_corners: bool, half_pixel_centers: bool
    ) -> jax.Array:
        wide = images.astype(jnp.float32)
        return _resize(resample, wide, size, align_corners, half_pixel_centers)

    @kernel(f"{op_type}Grad")
    def resize_grad(
        gradient: jax.Array, images: jax.Array, *, align_corners: bool, half_pixel_centers: bool
    ) -> jax.Array:
        expect_rank(images, 4, "images")
        old = images.shape[1:3]
        wide = gradient.astype(jnp.promote_types(gradient.dtype, images.dtype))
        pulled = _resize_grad(resample, wide, old, align_corners, half_pixel_centers)
        return pulled.astype(images.dtype)


def resize_bilinear(images: jax.Array, size: Array, align_corners: bool) -> jax.Array:
    return _resize(_linear, images, size, align_corners).astype(images.dtype)


_register_interpolation("ResizeBilinear", _linear)
_register_interpolation("ResizeBicubic", _cubic)


@kernel("ResizeArea")
def resize_area(images: jax.Array, size: Const, *, align_corners: bool) -> jax.Array:
    return _resize(_area, images.astype(jnp.float32), size, align_corners)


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


@kernel("ScaleAndTranslate")
def scale_and_translate(
    images: jax.Array,
    size: Const,
    scale: Const,
    translation: Const,
    *,
    kernel_type: str,
    antialias: bool,
) -> jax.Array:
    """A new pixel whose centre lies outside the old image is 0."""
    if kernel_type.lower() not in _FILTERS:
        raise Invalid(f"does not know the filter {kernel_type!r}")
    if scale.shape != (2,) or translation.shape != (2,) or not np.all(scale > 0):
        raise Invalid("needs two positive scales and two translations")
    radius, weigh = _FILTERS[kernel_type.lower()]

    def resample(x: jax.Array, axis: Axis) -> jax.Array:
        step, shift = 1 / scale[axis.number - 1], translation[axis.number - 1]
        width = max(step, np.float32(1)) if antialias else np.float32(1)
        centres = (np.arange(axis.new, dtype=np.float32)[:, None] + 0.5) * step - step * shift
        taps = np.arange(min(2 * np.ceil(radius * width) + 1, axis.old), dtype=np.float32)
        pixels = np.maximum(np.ceil(centres - radius * width - 0.5), 0) + taps
        inside = (pixels < axis.old) & (centres >= 0) & (centres <= axis.old)
        weights = weigh(np.abs((pixels + 0.5 - centres) * (1 / width))) * inside
        return _blend(x, axis, pixels, _normalized(weights))

    return _resize(resample, images.astype(jnp.float32), size)


@kernel("ScaleAndTranslateGrad")
def scale_and_translate_grad(
    gradient: jax.Array,
    images: jax.Array,
    scale: Const,
    translation: Const,
    *,
    kernel_type: str,
    antialias: bool,
) -> jax.Array:
    size = np.array(gradient.shape[1:3])

    def forward(x: jax.Array) -> jax.Array:
        return scale_and_translate(
            x, size, scale, translation, kernel_type=kernel_type, antialias=antialias
        )

    return pull_back(forward, images.shape, gradient)

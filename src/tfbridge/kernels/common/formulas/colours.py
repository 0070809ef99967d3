"""Colour spaces and adjustments. Hue runs from 0 to 1."""

import math

import numpy as np

from tfbridge.kernels.common.arithmetic import summed
from tfbridge.kernels.common.expectations import (
    Tensor,
    expect_least_rank,
    expect_rank,
    expect_shape,
)
from tfbridge.kernels.common.operands import (
    widened,
)
from tfbridge.kernels.common.registry import common_kernel, namespace


def _channels(images: Tensor) -> tuple[Tensor, ...]:
    expect_shape(images, (*images.shape[:-1], 3), "images")
    xp = namespace(images)
    return tuple(xp.moveaxis(widened(images), -1, 0))


def _hue_and_range(images: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """The hue, the brightest channel, and how far below it the darkest is."""
    red, green, blue = _channels(images)
    xp = namespace(images)
    value = xp.maximum(xp.maximum(red, green), blue)
    chroma = value - xp.minimum(xp.minimum(red, green), blue)
    sixth = 1 / xp.where(chroma > 0, chroma, 1) * (1 / 6)
    others = xp.where(green == value, sixth * (blue - red) + 2 / 6, sixth * (red - green) + 4 / 6)
    hue = xp.where(chroma > 0, xp.where(red == value, sixth * (green - blue), others), 0)
    return xp.where(hue < 0, hue + 1, hue), value, chroma


def _rgb(hue: Tensor, value: Tensor, chroma: Tensor) -> Tensor:
    angle = hue * 6
    xp = namespace(hue)
    shares = xp.abs(angle - 3) - 1, 2 - xp.abs(angle - 2), 2 - xp.abs(angle - 4)
    return xp.stack([value - chroma * (1 - xp.clip(each, 0, 1)) for each in shares], axis=-1)


@common_kernel("RGBToHSV")
def rgb_to_hsv(images: Tensor) -> Tensor:
    hue, value, chroma = _hue_and_range(images)
    xp = namespace(images)
    saturation = xp.where(value > 0, chroma / xp.where(value > 0, value, 1), 0)
    return xp.stack([hue, saturation, value], axis=-1).astype(images.dtype)


@common_kernel("HSVToRGB")
def hsv_to_rgb(images: Tensor) -> Tensor:
    hue, saturation, value = _channels(images)
    return _rgb(hue, value, saturation * value).astype(images.dtype)


@common_kernel("AdjustHue")
def adjust_hue(images: Tensor, delta: Tensor) -> Tensor:
    expect_least_rank(images, 3, "images")
    expect_rank(delta, 0, "a delta")
    hue, value, chroma = _hue_and_range(images)
    return _rgb((hue + delta) % 1, value, chroma).astype(images.dtype)


@common_kernel("AdjustSaturation")
def adjust_saturation(images: Tensor, scale: Tensor) -> Tensor:
    expect_least_rank(images, 3, "images")
    expect_rank(scale, 0, "a scale")
    hue, saturation, value = _channels(rgb_to_hsv(widened(images)))
    xp = namespace(images)
    return _rgb(hue, value, xp.clip(saturation * scale, 0, 1) * value).astype(images.dtype)


@common_kernel("AdjustContrastv2")
def adjust_contrast(images: Tensor, factor: Tensor) -> Tensor:
    expect_least_rank(images, 3, "images")
    expect_rank(factor, 0, "a contrast factor")
    pixels = namespace(images).asarray(math.prod(images.shape[-3:-1]), np.float32)
    mean = summed(widened(images), (-3, -2))[..., None, None, :] / pixels
    return ((widened(images) - mean) * factor + mean).astype(images.dtype)

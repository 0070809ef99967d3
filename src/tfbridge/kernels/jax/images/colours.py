"""Colour spaces and adjustments. Hue runs from 0 to 1."""

import jax
import jax.numpy as jnp

from tfbridge.kernels.common.expectations import expect_least_rank, expect_rank, expect_shape
from tfbridge.kernels.common.operands import widened
from tfbridge.kernels.jax_registry import kernel


def _channels(images: jax.Array) -> tuple[jax.Array, ...]:
    expect_shape(images, (*images.shape[:-1], 3), "images")
    return jnp.unstack(widened(images), axis=-1)


def _hue_and_range(images: jax.Array) -> tuple[jax.Array, jax.Array, jax.Array]:
    """The hue, the brightest channel, and how far below it the darkest is."""
    red, green, blue = _channels(images)
    value = jnp.maximum(jnp.maximum(red, green), blue)
    chroma = value - jnp.minimum(jnp.minimum(red, green), blue)
    sixth = 1 / jnp.where(chroma > 0, chroma, 1) * (1 / 6)
    others = jnp.where(green == value, sixth * (blue - red) + 2 / 6, sixth * (red - green) + 4 / 6)
    hue = jnp.where(chroma > 0, jnp.where(red == value, sixth * (green - blue), others), 0)
    return jnp.where(hue < 0, hue + 1, hue), value, chroma


def _rgb(hue: jax.Array, value: jax.Array, chroma: jax.Array) -> jax.Array:
    angle = hue * 6
    shares = jnp.abs(angle - 3) - 1, 2 - jnp.abs(angle - 2), 2 - jnp.abs(angle - 4)
    return jnp.stack([value - chroma * (1 - jnp.clip(each, 0, 1)) for each in shares], axis=-1)


@kernel("RGBToHSV")
def rgb_to_hsv(images: jax.Array) -> jax.Array:
    hue, value, chroma = _hue_and_range(images)
    saturation = jnp.where(value > 0, chroma / jnp.where(value > 0, value, 1), 0)
    return jnp.stack([hue, saturation, value], axis=-1).astype(images.dtype)


@kernel("HSVToRGB")
def hsv_to_rgb(images: jax.Array) -> jax.Array:
    hue, saturation, value = _channels(images)
    return _rgb(hue, value, saturation * value).astype(images.dtype)


@kernel("AdjustHue")
def adjust_hue(images: jax.Array, delta: jax.Array) -> jax.Array:
    expect_least_rank(images, 3, "images")
    expect_rank(delta, 0, "a delta")
    hue, value, chroma = _hue_and_range(images)
    return _rgb((hue + delta) % 1, value, chroma).astype(images.dtype)


@kernel("AdjustSaturation")
def adjust_saturation(images: jax.Array, scale: jax.Array) -> jax.Array:
    expect_least_rank(images, 3, "images")
    expect_rank(scale, 0, "a scale")
    hue, saturation, value = _channels(rgb_to_hsv(widened(images)))
    return _rgb(hue, value, jnp.clip(saturation * scale, 0, 1) * value).astype(images.dtype)


@kernel("AdjustContrastv2")
def adjust_contrast(images: jax.Array, factor: jax.Array) -> jax.Array:
    expect_least_rank(images, 3, "images")
    expect_rank(factor, 0, "a contrast factor")
    mean = jnp.mean(widened(images), axis=(-3, -2), keepdims=True)
    return ((images - mean) * factor + mean).astype(images.dtype)

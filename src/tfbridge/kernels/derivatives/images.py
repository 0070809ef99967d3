"""Derivatives of image ops."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from tfbridge.dialects.tf.calling import Const
from tfbridge.kernels.derivatives.registry import (
    Gradients,
    kernel_of,
    no_gradient,
    pullback,
    surrogate,
)
from tfbridge.kernels.jax.operands import Arrays

no_gradient("DrawBoundingBoxes", "ExtractGlimpse", "HSVToRGB", "ResizeBilinearGrad")


@surrogate("CropAndResize")
def crop_and_resize(
    images: jax.Array, boxes: jax.Array, which: jax.Array, size: Const, *, method: str
) -> jax.Array:
    """The boxes get the gradient of bilinear sampling, whatever the method."""

    def crop(images: jax.Array, boxes: jax.Array, method: str) -> jax.Array:
        kernel = kernel_of("CropAndResize")
        return jnp.asarray(kernel(images, boxes, which, size, method=method, extrapolation_value=0))

    by_images = crop(images, lax.stop_gradient(boxes), method)
    return by_images + crop(lax.stop_gradient(images), boxes, "bilinear")


@pullback("ImageProjectiveTransformV2", "ImageProjectiveTransformV3")
def projective_transform(
    gradients: Arrays,
    _: Arrays,
    images: jax.Array,
    transforms: jax.Array,
    *rest: Any,
    interpolation: str,
    fill_mode: str,
) -> Gradients:
    """The gradient goes through the inverse transform, which only approximates the adjoint."""
    matrices = jnp.pad(transforms, ((0, 0), (0, 1)), constant_values=1).reshape(-1, 3, 3)
    inverse = jnp.linalg.inv(matrices).reshape(-1, 9)
    pulled = kernel_of("ImageProjectiveTransformV2")(
        *(gradients[0], inverse[:, :8] / inverse[:, 8:], np.array(images.shape[1:3])),
        interpolation=interpolation,
        fill_mode=fill_mode,
    )
    return (pulled,)


@surrogate("RGBToHSV")
def rgb_to_hsv(images: jax.Array) -> jax.Array:
    """Among equals the first channel is the greatest, and the last the least.

    A channel that is not positive has no effect on the saturation.
    """
    r, g, b = jnp.moveaxis(images, -1, 0)
    is_red, is_green = (r >= g) & (r >= b), (g > r) & (g >= b)
    value = jnp.where(is_red, r, jnp.where(is_green, g, b))
    least = jnp.where((b <= r) & (b <= g), b, jnp.where(g <= r, g, r))
    has_hue = (value > least) & (value > 0)
    turn = jnp.where(is_red, g - b, jnp.where(is_green, b - r, r - g))
    hue = jnp.where(has_hue, turn / jnp.where(has_hue, 6 * (value - least), 1), 0)
    floor = jnp.where(least > 0, least, lax.stop_gradient(least))
    saturation = jnp.where(value > 0, -floor / jnp.where(value > 0, value, 1), 0)
    return jnp.stack([hue, saturation, value], -1)

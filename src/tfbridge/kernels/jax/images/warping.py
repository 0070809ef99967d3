"""The gradients of cropping and resizing."""

from functools import partial

import jax
import jax.numpy as jnp
from jax.typing import DTypeLike

from tfbridge.dialects.tf import Const
from tfbridge.kernels.common.expectations import expect_rank, expect_shape
from tfbridge.kernels.common.formulas.warping import check_boxes, cropped
from tfbridge.kernels.common.operands import sizes_in
from tfbridge.kernels.jax.gradients import pull_back
from tfbridge.kernels.jax_registry import kernel


@kernel("CropAndResizeGradImage")
def crop_and_resize_image_grad(
    gradient: jax.Array,
    boxes: jax.Array,
    which: jax.Array,
    image_size: Const,
    *,
    method: str,
    T: DTypeLike,
) -> jax.Array:
    expect_rank(gradient, 4, "a gradient")
    shape = sizes_in(image_size, 4, "the image size")
    check_boxes(shape, boxes, which)
    crop = partial(cropped, boxes=boxes, which=which, size=gradient.shape[1:3], method=method)
    return pull_back(crop, shape, gradient).astype(T)


@kernel("CropAndResizeGradBoxes")
def crop_and_resize_boxes_grad(
    gradient: jax.Array, images: jax.Array, boxes: jax.Array, which: jax.Array, *, method: str
) -> jax.Array:
    expect_rank(gradient, 4, "a gradient")
    check_boxes(images.shape, boxes, which)
    crop = partial(cropped, images, which=which, size=gradient.shape[1:3], method=method)
    crops, pull = jax.vjp(crop, boxes)
    expect_shape(gradient, crops.shape, "a gradient")
    return jnp.asarray(pull(gradient)[0])

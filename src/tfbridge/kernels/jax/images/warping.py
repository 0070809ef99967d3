"""Sampling images at positions that are known only at run time."""

from collections.abc import Callable
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.typing import DTypeLike

from tfbridge.dialects.tf import Const, Invalid
from tfbridge.kernels.common.expectations import expect_rank, expect_shape
from tfbridge.kernels.common.operands import sizes_in
from tfbridge.kernels.jax.gradients import pull_back
from tfbridge.kernels.jax.precision import quotient
from tfbridge.kernels.jax_registry import check, kernel

Read = Callable[[jax.Array, jax.Array], jax.Array]
"""Gives the pixels at whole-numbered rows and columns."""


def _pixels(images: jax.Array, which: jax.Array, y: jax.Array, x: jax.Array) -> jax.Array:
    rows, columns = y.astype(jnp.int32), x.astype(jnp.int32)
    return images.at[which[:, None, None], rows, columns].get(mode="clip")


def _bilinear(read: Read, y: jax.Array, x: jax.Array) -> jax.Array:
    def between(position: jax.Array, at: Callable[[jax.Array], jax.Array]) -> jax.Array:
        start = jnp.floor(position)
        low, high = at(start).astype(jnp.float32), at(jnp.ceil(position)).astype(jnp.float32)
        return low + (high - low) * (position - start)[..., None]

    return between(y, lambda row: between(x, partial(read, row)))


def _inside(images: jax.Array, y: jax.Array, x: jax.Array) -> jax.Array:
    _, height, width, _ = images.shape
    return ((y >= 0) & (y <= height - 1) & (x >= 0) & (x <= width - 1))[..., None]


def _crop_positions(start: jax.Array, end: jax.Array, size: int, count: int) -> jax.Array:
    if count == 1:
        return (0.5 * (start + end) * (size - 1))[:, None]
    step = quotient((end - start) * (size - 1), count - 1)
    terms = start[:, None] * (size - 1), step[:, None] * np.arange(count, dtype=np.float32)
    # A fused multiply-add could round the last position to the other side of the image's edge.
    first, offsets = (jnp.where(jnp.isnan(each), jnp.nan, each) for each in terms)
    return first + offsets


def _crop(
    images: jax.Array,
    boxes: jax.Array,
    which: jax.Array,
    size: tuple[int, ...],
    method: str,
    outside: float = 0,
) -> jax.Array:
    if boxes.size == 0 or images.size == 0:
        return jnp.zeros((which.size, *size, images.shape[3]), jnp.float32)
    y = _crop_positions(boxes[:, 0], boxes[:, 2], images.shape[1], size[0])[:, :, None]
    x = _crop_positions(boxes[:, 1], boxes[:, 3], images.shape[2], size[1])[:, None, :]
    read = partial(_pixels, images, which)
    crops = read(lax.round(y), lax.round(x)) if method == "nearest" else _bilinear(read, y, x)
    return jnp.where(_inside(images, y, x), crops.astype(jnp.float32), outside)


def _check_boxes(shape: tuple[int, ...], boxes: jax.Array, which: jax.Array) -> None:
    if len(shape) != 4 or 0 in shape[1:3]:
        raise Invalid(f"needs a batch of images that have pixels, not the shape {list(shape)}")
    expect_rank(which, 1, "box indices")
    expect_shape(boxes, (which.size, 4), "boxes")
    check((which >= 0) & (which < shape[0]), "got the box index {}, outside the batch", which)


@kernel("CropAndResize")
def crop_and_resize(
    images: jax.Array,
    boxes: jax.Array,
    which: jax.Array,
    size: Const,
    *,
    method: str,
    extrapolation_value: float,
) -> jax.Array:
    _check_boxes(images.shape, boxes, which)
    check(jnp.isfinite(boxes), "got a box that is not finite")
    crop_size = sizes_in(size, 2, "the crop size", least=1)
    return _crop(images, boxes, which, crop_size, method, extrapolation_value)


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
    _check_boxes(shape, boxes, which)
    crop = partial(_crop, boxes=boxes, which=which, size=gradient.shape[1:3], method=method)
    return pull_back(crop, shape, gradient).astype(T)


@kernel("CropAndResizeGradBoxes")
def crop_and_resize_boxes_grad(
    gradient: jax.Array, images: jax.Array, boxes: jax.Array, which: jax.Array, *, method: str
) -> jax.Array:
    expect_rank(gradient, 4, "a gradient")
    _check_boxes(images.shape, boxes, which)
    crop = partial(_crop, images, which=which, size=gradient.shape[1:3], method=method)
    crops, pull = jax.vjp(crop, boxes)
    expect_shape(gradient, crops.shape, "a gradient")
    return jnp.asarray(pull(gradient)[0])


def _reflect(x: jax.Array, size: int) -> jax.Array:
    folded = jnp.fmod(x, 2 * size)
    from_below = jnp.where(folded < -size, folded + 2 * size, -folded - 1)
    return jnp.where(x < 0, from_below, jnp.where(folded >= size, 2 * size - folded - 1, folded))


def _wrap(x: jax.Array, size: int) -> jax.Array:
    turns = jnp.trunc(quotient(jnp.abs(x), max(size - 1, 1)))
    return jnp.where(x < 0, x + size * (turns + 1), jnp.where(x > size - 1, x - size * turns, x))


_FOLDS: dict[str, Callable[[jax.Array, int], jax.Array]] = {
    "NEAREST": lambda x, _: x,
    "REFLECT": _reflect,
    "WRAP": _wrap,
}


@kernel("ImageProjectiveTransformV2", "ImageProjectiveTransformV3")
def projective_transform(
    images: jax.Array,
    transforms: jax.Array,
    size: Const,
    fill_value: jax.Array | None = None,
    *,
    interpolation: str,
    fill_mode: str,
) -> jax.Array:
    """A transform's eight numbers take a position in the output to one in the input."""
    expect_rank(images, 4, "images")
    if transforms.shape not in ((1, 8), (images.shape[0], 8)):
        raise Invalid(f"needs 8 numbers for each image or for all, not {list(transforms.shape)}")
    if interpolation not in ("NEAREST", "BILINEAR") or fill_mode not in ("CONSTANT", *_FOLDS):
        raise Invalid(f"does not support {interpolation!r} with the fill mode {fill_mode!r}")
    height, width = sizes_in(size, 2, "the output shape", least=1)
    fill = jnp.asarray(0 if fill_value is None else fill_value).astype(images.dtype)
    expect_rank(fill, 0, "a fill value")
    if images.size == 0:
        return jnp.full((images.shape[0], height, width, images.shape[3]), fill)
    t = transforms.T[:, :, None, None]
    rows, columns = jnp.indices((height, width), jnp.float32)
    depth = t[6] * columns + t[7] * rows + 1
    x, y = ((t[n] * columns + t[n + 1] * rows + t[n + 2]) / depth for n in (0, 3))
    if fill_mode != "CONSTANT":
        y, x = (
            jnp.clip(_FOLDS[fill_mode](each, extent), 0, extent - 1)
            for each, extent in zip((y, x), images.shape[1:3], strict=True)
        )

    def read(y: jax.Array, x: jax.Array) -> jax.Array:
        pixels = _pixels(images, jnp.arange(images.shape[0]), y, x)
        return jnp.where(_inside(images, y, x), pixels, fill)

    is_nearest = interpolation == "NEAREST"
    warped = read(lax.round(y), lax.round(x)) if is_nearest else _bilinear(read, y, x)
    return jnp.where(depth[..., None] == 0, fill, warped.astype(images.dtype))

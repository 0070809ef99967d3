"""Sampling images at positions that are known only at run time."""

from collections.abc import Callable
from functools import partial

import numpy as np

from tfbridge.dialects.tf import Const, Invalid
from tfbridge.kernels.common.arithmetic import quotient, rounded, unfused
from tfbridge.kernels.common.expectations import Tensor, expect_rank, expect_shape
from tfbridge.kernels.common.operands import sizes_in
from tfbridge.kernels.common.registry import check, common_kernel, namespace

Read = Callable[[Tensor, Tensor], Tensor]
"""Gives the pixels at whole-numbered rows and columns."""


def _pixels(images: Tensor, which: Tensor, y: Tensor, x: Tensor) -> Tensor:
    batch = which.clip(0, images.shape[0] - 1)[:, None, None]
    rows, columns = y.astype(np.int32), x.astype(np.int32)
    return images[batch, rows.clip(0, images.shape[1] - 1), columns.clip(0, images.shape[2] - 1)]


def _bilinear(read: Read, y: Tensor, x: Tensor) -> Tensor:
    xp = namespace(y)

    def between(position: Tensor, at: Callable[[Tensor], Tensor]) -> Tensor:
        start = xp.floor(position)
        low, high = (at(each).astype(np.float32, copy=False) for each in (start, xp.ceil(position)))
        high -= low
        high *= (position - start)[..., None]
        high += low
        return high

    return between(y, lambda row: between(x, partial(read, row)))


def _inside(images: Tensor, y: Tensor, x: Tensor) -> Tensor:
    _, height, width, _ = images.shape
    return ((y >= 0) & (y <= height - 1) & (x >= 0) & (x <= width - 1))[..., None]


def _crop_positions(start: Tensor, end: Tensor, size: int, count: int) -> Tensor:
    if count == 1:
        return (0.5 * (start + end) * (size - 1))[:, None]
    step = quotient((end - start) * (size - 1), count - 1)
    first, offsets = start[:, None] * (size - 1), step[:, None] * np.arange(count, dtype=np.float32)
    # A fused multiply-add could round the last position to the other side of the image's edge.
    return unfused(first) + unfused(offsets)


def cropped(
    images: Tensor,
    boxes: Tensor,
    which: Tensor,
    size: tuple[int, ...],
    method: str,
    outside: float = 0,
) -> Tensor:
    xp = namespace(images)
    if boxes.size == 0 or images.size == 0:
        return xp.zeros((which.size, *size, images.shape[3]), np.float32)
    y = _crop_positions(boxes[:, 0], boxes[:, 2], images.shape[1], size[0])[:, :, None]
    x = _crop_positions(boxes[:, 1], boxes[:, 3], images.shape[2], size[1])[:, None, :]
    read = partial(_pixels, images, which)
    crops = read(rounded(y), rounded(x)) if method == "nearest" else _bilinear(read, y, x)
    return xp.where(_inside(images, y, x), crops.astype(np.float32, copy=False), outside)


def check_boxes(shape: tuple[int, ...], boxes: Tensor, which: Tensor) -> None:
    if len(shape) != 4 or 0 in shape[1:3]:
        raise Invalid(f"needs a batch of images that have pixels, not the shape {list(shape)}")
    expect_rank(which, 1, "box indices")
    expect_shape(boxes, (which.size, 4), "boxes")
    check((which >= 0) & (which < shape[0]), "got the box index {}, outside the batch", which)


@common_kernel("CropAndResize")
def crop_and_resize(
    images: Tensor,
    boxes: Tensor,
    which: Tensor,
    size: Const,
    *,
    method: str,
    extrapolation_value: float,
) -> Tensor:
    check_boxes(images.shape, boxes, which)
    xp = namespace(images)
    check(xp.isfinite(boxes), "got a box that is not finite")
    crop_size = sizes_in(size, 2, "the crop size", least=1)
    return cropped(images, boxes, which, crop_size, method, extrapolation_value)


def _reflect(x: Tensor, size: int) -> Tensor:
    xp = namespace(x)
    folded = xp.fmod(x, 2 * size)
    from_below = xp.where(folded < -size, folded + 2 * size, -folded - 1)
    return xp.where(x < 0, from_below, xp.where(folded >= size, 2 * size - folded - 1, folded))


def _wrap(x: Tensor, size: int) -> Tensor:
    xp = namespace(x)
    turns = xp.trunc(quotient(xp.abs(x), max(size - 1, 1)))
    return xp.where(x < 0, x + size * (turns + 1), xp.where(x > size - 1, x - size * turns, x))


_FOLDS: dict[str, Callable[[Tensor, int], Tensor]] = {
    "NEAREST": lambda x, _: x,
    "REFLECT": _reflect,
    "WRAP": _wrap,
}


@common_kernel("ImageProjectiveTransformV2", "ImageProjectiveTransformV3")
def projective_transform(
    images: Tensor,
    transforms: Tensor,
    size: Const,
    fill_value: Tensor | None = None,
    *,
    interpolation: str,
    fill_mode: str,
) -> Tensor:
    """A transform's eight numbers take a position in the output to one in the input."""
    expect_rank(images, 4, "images")
    if transforms.shape not in ((1, 8), (images.shape[0], 8)):
        raise Invalid(f"needs 8 numbers for each image or for all, not {list(transforms.shape)}")
    if interpolation not in ("NEAREST", "BILINEAR") or fill_mode not in ("CONSTANT", *_FOLDS):
        raise Invalid(f"does not support {interpolation!r} with the fill mode {fill_mode!r}")
    height, width = sizes_in(size, 2, "the output shape", least=1)
    xp = namespace(images)
    fill = xp.asarray(0 if fill_value is None else fill_value).astype(images.dtype)
    expect_rank(fill, 0, "a fill value")
    if images.size == 0:
        return xp.full((images.shape[0], height, width, images.shape[3]), fill)
    t = transforms.T[:, :, None, None]
    rows, columns = xp.indices((height, width), np.float32)
    depth = t[6] * columns + t[7] * rows + 1
    x, y = ((t[n] * columns + t[n + 1] * rows + t[n + 2]) / depth for n in (0, 3))
    if fill_mode != "CONSTANT":
        y, x = (
            xp.clip(_FOLDS[fill_mode](each, extent), 0, extent - 1)
            for each, extent in zip((y, x), images.shape[1:3], strict=True)
        )

    def read(y: Tensor, x: Tensor) -> Tensor:
        pixels = _pixels(images, xp.arange(images.shape[0]), y, x)
        return xp.where(_inside(images, y, x), pixels, fill)

    is_nearest = interpolation == "NEAREST"
    warped = read(rounded(y), rounded(x)) if is_nearest else _bilinear(read, y, x)
    return xp.where(depth[..., None] == 0, fill, warped.astype(images.dtype))

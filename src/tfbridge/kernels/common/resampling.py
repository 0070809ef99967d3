"""The geometry of resizing an image, which the NumPy and JAX kernels share."""

from typing import NamedTuple, TypedDict

import numpy as np

from tfbridge.dialects.tf import Invalid
from tfbridge.dialects.tf.sizes import check_size
from tfbridge.ir import Array
from tfbridge.kernels.common.expectations import Tensor, expect_rank
from tfbridge.kernels.common.operands import sizes_in


class Alignment(TypedDict, total=False):
    """The attributes that say where the new pixels lie among the old."""

    align_corners: bool
    half_pixel_centers: bool


class Axis(NamedTuple):
    """The height or the width of an NHWC image, with its old and new sizes."""

    number: int
    old: int
    new: int
    align_corners: bool
    half_pixel_centers: bool

    @property
    def scale(self) -> np.float32:
        ends = self.align_corners and self.new > 1
        return np.float32(self.old - ends) / np.float32(self.new - ends)

    def positions(self, shift: float = 0.5) -> Array:
        """Where each new pixel lies among the old."""
        steps = np.arange(self.new, dtype=np.float32)
        positions: Array = (
            (steps + 0.5) * self.scale - shift if self.half_pixel_centers else steps * self.scale
        )
        return positions

    def nearest(self) -> Array:
        pixels: Array = np.floor(self.positions(0).astype(np.float64) + 0.5 * self.align_corners)
        return pixels

    def along(self, values: Array) -> Array:
        return values.astype(np.float32).reshape(values.shape + (1,) * (3 - self.number))


def resized_axes(
    images: Tensor, size: Array, align_corners: bool = False, half_pixel_centers: bool = False
) -> list[Axis]:
    """The height, then the width."""
    expect_rank(images, 4, "images")
    if align_corners and half_pixel_centers:
        raise Invalid("cannot have both align_corners and half_pixel_centers")
    if 0 in images.shape[1:]:
        raise Invalid(f"cannot resize empty images, of shape {list(images.shape)}")
    new = sizes_in(size, 2, "the size", least=1)
    check_size((images.shape[0], *new, images.shape[3]), images.dtype.itemsize)
    return [Axis(n, images.shape[n], new[n - 1], align_corners, half_pixel_centers) for n in (1, 2)]

"""Nearest, bilinear and bicubic resizing, and the gradients of all resizes."""

from functools import partial
from typing import Any, Unpack

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from tfbridge.dialects.tf import Const
from tfbridge.ir import Array
from tfbridge.kernels.common.expectations import Tensor, expect_rank
from tfbridge.kernels.common.formulas.resizing import (
    Filtering,
    Resample,
    cubic,
    resize_by,
    scale_and_translate,
    take_pixels,
)
from tfbridge.kernels.common.operands import Ints, sizes_in
from tfbridge.kernels.common.registry import namespace
from tfbridge.kernels.common.resampling import Alignment, Axis
from tfbridge.kernels.jax.gradients import pull_back
from tfbridge.kernels.jax_registry import kernel


def _is_open(axis: Axis) -> bool:
    return jax.export.is_symbolic_dim(axis.old) or jax.export.is_symbolic_dim(axis.new)


def _positions(axis: Axis, shift: float = 0.5) -> Tensor:
    """`Axis.positions`, which for an open size are worked out as the program runs."""
    if not _is_open(axis):
        return axis.positions(shift)
    old, new = (jnp.asarray(size).astype(jnp.float64) for size in (axis.old, axis.new))
    ends = axis.align_corners & (new > 1)
    scale = ((old - ends) / (new - ends)).astype(jnp.float32)  # XLA's own may be off by a bit.
    steps = jnp.arange(axis.new, dtype=jnp.float32)
    return (steps + 0.5) * scale - shift if axis.half_pixel_centers else steps * scale


def _nearest(x: jax.Array, axis: Axis) -> Tensor:
    if not _is_open(axis):
        return take_pixels(x, axis, axis.nearest())
    to_whole: Any = lax.round if axis.align_corners else jnp.floor
    return take_pixels(x, axis, to_whole(_positions(axis, 0)))


def _linear(x: jax.Array, axis: Axis) -> Tensor:
    if axis.old == axis.new:
        return x
    xp = namespace(positions := _positions(axis))
    low, high = (take_pixels(x, axis, to_whole(positions)) for to_whole in (xp.floor, xp.ceil))
    return low + (high - low) * axis.along(positions - xp.floor(positions))


def _cubic(x: jax.Array, axis: Axis) -> Tensor:
    return cubic(x, axis, _positions(axis))


def _pulled(resample: Resample, dy: jax.Array, old: Ints, alignment: Alignment) -> Tensor:
    expect_rank(dy, 4, "a gradient")
    batch, *new, channels = dy.shape
    resize = partial(resize_by, resample, size=np.array(new), **alignment)
    return pull_back(resize, (batch, *old, channels), dy)


@kernel("ResizeNearestNeighbor")
def resize_nearest(images: jax.Array, size: Const, **alignment: Unpack[Alignment]) -> Tensor:
    return resize_by(_nearest, images, size, **alignment)


@kernel("ResizeNearestNeighborGrad")
def resize_nearest_grad(dy: jax.Array, size: Const, **alignment: Unpack[Alignment]) -> Tensor:
    return _pulled(_nearest, dy, sizes_in(size, 2, "the size", least=1), alignment)


def _register_interpolation(op_type: str, resample: Resample) -> None:
    @kernel(op_type)
    def resize(images: jax.Array, size: Const, **alignment: Unpack[Alignment]) -> Tensor:
        return resize_by(resample, images.astype(jnp.float32), size, **alignment)

    @kernel(f"{op_type}Grad")
    def gradient(dy: jax.Array, images: jax.Array, **alignment: Unpack[Alignment]) -> Tensor:
        expect_rank(images, 4, "images")
        wide = dy.astype(jnp.promote_types(dy.dtype, images.dtype))
        return _pulled(resample, wide, images.shape[1:3], alignment).astype(images.dtype)


def resize_bilinear(images: jax.Array, size: Array, align_corners: bool) -> Tensor:
    return resize_by(_linear, images, size, align_corners=align_corners).astype(images.dtype)


_register_interpolation("ResizeBilinear", _linear)
_register_interpolation("ResizeBicubic", _cubic)


@kernel("ScaleAndTranslateGrad")
def scale_and_translate_grad(
    dy: jax.Array, images: jax.Array, scale: Const, shift: Const, **options: Unpack[Filtering]
) -> Tensor:
    moves = np.array(dy.shape[1:3]), scale, shift
    return pull_back(lambda x: scale_and_translate(x, *moves, **options), images.shape, dy)

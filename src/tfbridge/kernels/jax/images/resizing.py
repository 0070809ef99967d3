"""Nearest, bilinear and bicubic resizing, and the gradients of all resizes."""

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from tfbridge.dialects.tf import Const
from tfbridge.ir import Array
from tfbridge.kernels.common.expectations import Tensor, expect_rank
from tfbridge.kernels.common.formulas.resizing import (
    Resample,
    cubic,
    resize_by,
    scale_and_translate,
    take_pixels,
)
from tfbridge.kernels.common.operands import sizes_in
from tfbridge.kernels.common.resampling import Axis
from tfbridge.kernels.jax.gradients import pull_back
from tfbridge.kernels.jax_registry import kernel


def _is_open(axis: Axis) -> bool:
    return jax.export.is_symbolic_dim(axis.old) or jax.export.is_symbolic_dim(axis.new)


def _open_positions(axis: Axis, shift: float) -> jax.Array:
    """`Axis.positions`, worked out as the program runs."""
    old, new = (jnp.asarray(size).astype(jnp.float64) for size in (axis.old, axis.new))
    ends = axis.align_corners & (new > 1)
    scale = ((old - ends) / (new - ends)).astype(
        jnp.float32
    )  # XLA's own quotient may be off a bit.
    steps = jnp.arange(axis.new, dtype=jnp.float32)
    return (steps + 0.5) * scale - shift if axis.half_pixel_centers else steps * scale


def _take(x: jax.Array, axis: Axis, pixels: jax.Array) -> jax.Array:
    return jnp.take(x, jnp.maximum(pixels, 0).astype(jnp.int32), axis.number, mode="clip")


def _nearest(x: jax.Array, axis: Axis) -> Tensor:
    if not _is_open(axis):
        return take_pixels(x, axis, axis.nearest())
    positions = _open_positions(axis, 0)
    return _take(x, axis, lax.round(positions) if axis.align_corners else jnp.floor(positions))


def _linear(x: jax.Array, axis: Axis) -> Tensor:
    if axis.old == axis.new:
        return x
    if _is_open(axis):
        places = _open_positions(axis, 0.5)
        below, above = (_take(x, axis, each(places)) for each in (jnp.floor, jnp.ceil))
        share = (places - jnp.floor(places))[(..., *[None] * (3 - axis.number))]
        return below + (above - below) * share
    positions = axis.positions()
    low, high = take_pixels(x, axis, np.floor(positions)), take_pixels(x, axis, np.ceil(positions))
    return low + (high - low) * axis.along(positions - np.floor(positions))


def _cubic(x: jax.Array, axis: Axis) -> Tensor:
    return cubic(x, axis, _open_positions(axis, 0.5) if _is_open(axis) else None)


@kernel("ResizeBicubic")
def resize_cubic(
    images: jax.Array, size: Const, *, align_corners: bool, half_pixel_centers: bool
) -> Tensor:
    return resize_by(_cubic, images.astype(jnp.float32), size, align_corners, half_pixel_centers)


@kernel("ResizeNearestNeighbor")
def resize_nearest(
    images: jax.Array, size: Const, *, align_corners: bool, half_pixel_centers: bool
) -> Tensor:
    return resize_by(_nearest, images, size, align_corners, half_pixel_centers)


@kernel("ResizeNearestNeighborGrad")
def resize_nearest_grad(
    gradient: jax.Array, size: Const, *, align_corners: bool, half_pixel_centers: bool
) -> Tensor:
    old = sizes_in(size, 2, "the size", least=1)
    return _resize_grad(_nearest, gradient, old, align_corners, half_pixel_centers)


def _resize_grad(
    resample: Resample, gradient: jax.Array, old: tuple[int, ...], *alignment: bool
) -> Tensor:
    expect_rank(gradient, 4, "a gradient")
    batch, *new, channels = gradient.shape
    return pull_back(
        lambda x: resize_by(resample, x, np.array(new), *alignment),
        (batch, *old, channels),
        gradient,
    )


@kernel("ResizeBilinear")
def resize_linear(
    images: jax.Array, size: Const, *, align_corners: bool, half_pixel_centers: bool
) -> Tensor:
    return resize_by(_linear, images.astype(jnp.float32), size, align_corners, half_pixel_centers)


def _register_gradient(op_type: str, resample: Resample) -> None:
    @kernel(f"{op_type}Grad")
    def resize_grad(
        gradient: jax.Array, images: jax.Array, *, align_corners: bool, half_pixel_centers: bool
    ) -> Tensor:
        expect_rank(images, 4, "images")
        old = images.shape[1:3]
        wide = gradient.astype(jnp.promote_types(gradient.dtype, images.dtype))
        pulled = _resize_grad(resample, wide, old, align_corners, half_pixel_centers)
        return pulled.astype(images.dtype)


def resize_bilinear(images: jax.Array, size: Array, align_corners: bool) -> Tensor:
    return resize_by(_linear, images, size, align_corners).astype(images.dtype)


_register_gradient("ResizeBilinear", _linear)
_register_gradient("ResizeBicubic", _cubic)


@kernel("ScaleAndTranslateGrad")
def scale_and_translate_grad(
    gradient: jax.Array,
    images: jax.Array,
    scale: Const,
    translation: Const,
    *,
    kernel_type: str,
    antialias: bool,
) -> Tensor:
    size = np.array(gradient.shape[1:3])

    def forward(x: jax.Array) -> Tensor:
        return scale_and_translate(
            x, size, scale, translation, kernel_type=kernel_type, antialias=antialias
        )

    return pull_back(forward, images.shape, gradient)

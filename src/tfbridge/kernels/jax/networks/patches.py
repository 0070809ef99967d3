"""Ops that look at each element of a window: patch extraction and grayscale dilation."""

from typing import TypedDict, Unpack

import jax
import jax.numpy as jnp
from jax import lax

from tfbridge.dialects.tf.windows import Layout, Slide, slides
from tfbridge.kernels.common.expectations import expect_rank, expect_shape
from tfbridge.kernels.common.operands import Ints
from tfbridge.kernels.jax.gradients import pull_back
from tfbridge.kernels.jax.networks.windows import lowest, windows_of
from tfbridge.kernels.jax_registry import kernel


def _window(shape: Ints, taps: Ints, strides: Ints, rates: Ints, padding: str) -> list[Slide]:
    layout = Layout.of("CHANNELS_LAST", len(taps) + 2)
    spatial = slides(layout, shape, taps, strides=strides, padding=padding, dilations=rates)
    return [Slide(shape[0], 1), *spatial, Slide(shape[-1], 1)]


@kernel("ExtractImagePatches", "ExtractVolumePatches")
def extract_patches(
    images: jax.Array, *, ksizes: Ints, strides: Ints, padding: str, rates: Ints = ()
) -> jax.Array:
    taps = Layout.of("CHANNELS_LAST", 4 if rates else 5).steps(ksizes, "ksizes")
    patches = windows_of(images, _window(images.shape, taps, strides, rates, padding), 0)
    return lax.collapse(jnp.moveaxis(patches, 0, -2), images.ndim - 1)


class Moves(TypedDict):
    """The attributes that move the filter of a dilation."""

    strides: Ints
    rates: Ints
    padding: str


def _sums(x: jax.Array, filters: jax.Array, moves: Moves) -> tuple[jax.Array, list[Slide]]:
    """Input plus filter at each tap. Padding and NaN count as the least finite value."""
    expect_rank(filters, 3, "a filter")
    window = _window(x.shape, filters.shape[:2], **moves)
    expect_shape(filters, (*filters.shape[:2], x.shape[-1]), "a filter")
    sums = windows_of(x, window, 0) + lax.collapse(filters, 0, 2)[:, None, None, None]
    inside = windows_of(jnp.ones(x.shape, bool), window, False)
    return jnp.where(inside & (sums > lowest(x)), sums, lowest(x)), window


@kernel("Dilation2D")
def dilation(x: jax.Array, filters: jax.Array, **moves: Unpack[Moves]) -> jax.Array:
    return jnp.max(_sums(x, filters, moves)[0], axis=0)


def _routed(sums: jax.Array, gradient: jax.Array) -> jax.Array:
    """The gradient at the first tap that has the greatest sum, and zero at the others."""
    expect_shape(gradient, sums.shape[1:], "a gradient")
    taps = lax.broadcasted_iota(jnp.int32, sums.shape, 0)
    return jnp.where(taps == jnp.argmax(sums, axis=0), gradient, 0)


@kernel("Dilation2DBackpropInput")
def dilation_input_grad(
    x: jax.Array, filters: jax.Array, gradient: jax.Array, **moves: Unpack[Moves]
) -> jax.Array:
    sums, window = _sums(x, filters, moves)
    return pull_back(lambda each: windows_of(each, window, 0), x.shape, _routed(sums, gradient))


@kernel("Dilation2DBackpropFilter")
def dilation_filter_grad(
    x: jax.Array, filters: jax.Array, gradient: jax.Array, **moves: Unpack[Moves]
) -> jax.Array:
    routed = _routed(_sums(x, filters, moves)[0], gradient)
    return jnp.sum(routed, axis=(1, 2, 3)).reshape(filters.shape).astype(x.dtype)

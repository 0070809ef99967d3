"""Convolutions and their gradients."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Unpack

import jax
import jax.numpy as jnp
from jax import lax

from tfbridge.dialects.tf import Const
from tfbridge.dialects.tf.windows import Layout, Slide, slides
from tfbridge.kernels.common.expectations import Tensor
from tfbridge.kernels.common.operands import sizes_in, widened
from tfbridge.kernels.common.windows import (
    Convolving,
    Sliding,
    batched_format,
    convolution,
    grouped_filter_shape,
    input_shape,
)
from tfbridge.kernels.jax.gradients import pull_back
from tfbridge.kernels.jax.precision import HIGHEST
from tfbridge.kernels.jax_registry import kernel

Convolve = Callable[..., jax.Array]


@kernel("Conv2D", "Conv3D")
def convolve(
    x: jax.Array, filters: jax.Array, *, data_format: str, **sliding: Unpack[Sliding]
) -> jax.Array:
    layout, window, groups, shape = convolution(x.shape, filters.shape, data_format, **sliding)
    rank = layout.rank
    if x.size == 0 or 0 in shape:
        return jnp.zeros(shape, x.dtype)
    wide, filter_order = widened(x), (rank - 1, rank - 2, *range(rank - 2))
    wide, paddings = _with_narrow_padding(wide, layout, window)
    return lax.conv_general_dilated(
        wide,
        filters.astype(wide.dtype),
        window_strides=[each.stride for each in window],
        padding=paddings,
        rhs_dilation=[each.dilation for each in window],
        dimension_numbers=lax.ConvDimensionNumbers(layout.order, filter_order, layout.order),
        feature_group_count=groups,
        precision=HIGHEST,
    ).astype(x.dtype)


def _with_narrow_padding(
    x: jax.Array, layout: Layout, window: Sequence[Slide]
) -> tuple[jax.Array, list[tuple[int, int]]]:
    """The input and its padding, which goes into the input if it is as wide as the filter, or open.

    The transposed convolution would otherwise be padded by less than nothing, where jaxlib 0.10
    reads outside its input.
    """
    paddings = [each.padding for each in window]
    is_open = any(jax.export.is_symbolic_dim(size) for pair in paddings for size in pair)
    if not is_open and not any(s.given_padding and s.given_padding[0] >= s.span for s in window):
        return x, paddings
    return jnp.pad(x, layout.arrange((0, 0), paddings, (0, 0))), [(0, 0)] * len(window)


@kernel("Conv")
def convolve_batches(
    x: jax.Array,
    filters: jax.Array,
    *,
    data_format: str,
    batch_dims: int,
    groups: int,
    **sliding: Unpack[Sliding],
) -> jax.Array:
    letters = batched_format(x, filters, data_format, batch_dims, groups)
    y = convolve(lax.collapse(x, 0, batch_dims), filters, data_format=letters, **sliding)
    return y.reshape(x.shape[:batch_dims] + y.shape[1:])


@kernel("DepthwiseConv2dNative")
def convolve_depthwise(x: jax.Array, filters: jax.Array, **conv: Unpack[Convolving]) -> jax.Array:
    grouped = grouped_filter_shape(x.shape, filters.shape, conv["data_format"])
    return convolve(x, filters.reshape(grouped), **conv)


def _without_slack(
    forward: Convolve,
    x: jax.Array,
    filters: jax.Array,
    data_format: str,
    **sliding: Unpack[Sliding],
) -> jax.Array:
    """Pads or crops an image of open size to just what the windows cover.

    JAX transposes a convolution only if what is left over after the last stride is a number.
    """
    layout = Layout.of(data_format, len(data_format))
    is_open = any(map(jax.export.is_symbolic_dim, x.shape[1:]))
    if not is_open or max(sliding["strides"], default=1) == 1:
        return forward(x, filters, data_format=data_format, **sliding)
    edges = [
        (s.padding[0], (s.output - 1) * s.stride + s.span - s.size - s.padding[0], 0)
        for s in slides(layout, x.shape, filters.shape[:-2], **sliding)
    ]
    x = lax.pad(x, jnp.zeros((), x.dtype), layout.arrange((0, 0, 0), edges, (0, 0, 0)))
    unpadded = {**sliding, "padding": "VALID", "explicit_paddings": ()}
    return forward(x, filters, data_format=data_format, **unpadded)


def _input_gradient(
    forward: Convolve, sizes: Const, filters: jax.Array, dy: jax.Array, **conv: Unpack[Convolving]
) -> jax.Array:
    shape = input_shape(sizes, filters, dy, conv["data_format"])
    return pull_back(partial(_without_slack, forward, filters=filters, **conv), shape, dy)


def _filter_gradient(
    forward: Convolve, x: jax.Array, sizes: Const, dy: jax.Array, **conv: Unpack[Convolving]
) -> jax.Array:
    shape = sizes_in(sizes, len(conv["data_format"]), "the filter's sizes")
    return pull_back(partial(_without_slack, forward, widened(x), **conv), shape, dy)


kernel("Conv2DBackpropInput", "Conv3DBackpropInputV2")(partial(_input_gradient, convolve))
kernel("Conv2DBackpropFilter", "Conv3DBackpropFilterV2")(partial(_filter_gradient, convolve))
kernel("DepthwiseConv2dNativeBackpropInput")(partial(_input_gradient, convolve_depthwise))
kernel("DepthwiseConv2dNativeBackpropFilter")(partial(_filter_gradient, convolve_depthwise))


@kernel("Conv2DBackpropInputV2", "Conv3DBackpropInput")
def gradient_like_input(
    x: Tensor, filters: Tensor, dy: Tensor, *, data_format: str = "NDHWC", **rest: Unpack[Sliding]
) -> jax.Array:
    linear = partial(_without_slack, convolve, filters=filters, data_format=data_format, **rest)
    return pull_back(linear, x.shape, dy)


@kernel("Conv2DBackpropFilterV2", "Conv3DBackpropFilter")
def gradient_like_filter(
    x: Tensor, filters: Tensor, dy: Tensor, *, data_format: str = "NDHWC", **rest: Unpack[Sliding]
) -> jax.Array:
    linear = partial(_without_slack, convolve, widened(x), data_format=data_format, **rest)
    return pull_back(linear, filters.shape, dy)

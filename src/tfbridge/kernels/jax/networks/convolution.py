"""Convolutions and their gradients."""

from collections.abc import Callable
from functools import partial

import jax
import jax.numpy as jnp
from jax import lax

from tfbridge.dialects.tf import Const, Invalid
from tfbridge.dialects.tf.windows import Layout, feature_groups, slides
from tfbridge.kernels.common.expectations import expect_rank
from tfbridge.kernels.common.operands import Ints, sizes_in, widened
from tfbridge.kernels.jax.gradients import pull_back
from tfbridge.kernels.jax.precision import HIGHEST
from tfbridge.kernels.jax_registry import kernel

Convolve = Callable[..., jax.Array]


@kernel("Conv2D", "Conv3D")
def convolve(
    x: jax.Array,
    filters: jax.Array,
    *,
    strides: Ints,
    padding: str,
    data_format: str,
    dilations: Ints = (),
    explicit_paddings: Ints = (),
) -> jax.Array:
    """A filter with fewer input channels than `x` splits them into groups."""
    layout = Layout.of(data_format, len(data_format))
    rank = layout.rank
    expect_rank(filters, rank, "a filter")
    window = slides(
        layout,
        x.shape,
        filters.shape[:-2],
        strides=strides,
        padding=padding,
        dilations=dilations,
        explicit_paddings=explicit_paddings,
    )
    groups = feature_groups(x.shape[layout.feature], filters.shape)
    if 0 in filters.shape[:-2]:
        raise Invalid(f"has an empty filter, of shape {list(filters.shape)}")
    shape = layout.arrange(x.shape[0], [each.output for each in window], filters.shape[-1])
    if x.size == 0 or 0 in shape:
        return jnp.zeros(shape, x.dtype)
    wide, filter_order = widened(x), (rank - 1, rank - 2, *range(rank - 2))
    return lax.conv_general_dilated(
        wide,
        filters.astype(wide.dtype),
        window_strides=[each.stride for each in window],
        padding=[each.padding for each in window],
        rhs_dilation=[each.dilation for each in window],
        dimension_numbers=lax.ConvDimensionNumbers(layout.order, filter_order, layout.order),
        feature_group_count=groups,
        precision=HIGHEST,
    ).astype(x.dtype)


@kernel("Conv")
def convolve_batches(
    x: jax.Array,
    filters: jax.Array,
    *,
    strides: Ints,
    padding: str,
    data_format: str,
    dilations: Ints,
    explicit_paddings: Ints,
    batch_dims: int,
    groups: int,
) -> jax.Array:
    """With `groups` left at 1, the shapes decide the groups."""
    if batch_dims < 0 or not 3 <= filters.ndim <= 5:
        raise Invalid(f"cannot apply a filter of rank {filters.ndim} over {batch_dims} batch axes")
    expect_rank(x, batch_dims + filters.ndim - 1, "an input")
    spatial = "DHW"[5 - filters.ndim :]
    letters = f"NC{spatial}" if data_format == "CHANNELS_FIRST" else f"N{spatial}C"
    flat = lax.collapse(x, 0, batch_dims)
    if groups not in (1, feature_groups(flat.shape[letters.index("C")], filters.shape)):
        raise Invalid(f"has channels that do not make {groups} groups")
    y = convolve(
        flat,
        filters,
        strides=strides,
        padding=padding,
        data_format=letters,
        dilations=dilations,
        explicit_paddings=explicit_paddings,
    )
    return y.reshape(x.shape[:batch_dims] + y.shape[1:])


@kernel("DepthwiseConv2dNative")
def convolve_depthwise(
    x: jax.Array,
    filters: jax.Array,
    *,
    strides: Ints,
    padding: str,
    data_format: str,
    dilations: Ints,
    explicit_paddings: Ints = (),
) -> jax.Array:
    expect_rank(x, 4, "an input")
    expect_rank(filters, 4, "a filter")
    height, width, channels, multiplier = filters.shape
    if (given := x.shape[Layout.of(data_format, 4).feature]) != channels:
        raise Invalid(f"has {given} input channels, but a filter for {channels}")
    return convolve(
        x,
        filters.reshape(height, width, 1, channels * multiplier),
        strides=strides,
        padding=padding,
        data_format=data_format,
        dilations=dilations,
        explicit_paddings=explicit_paddings,
    )


def _register_gradients(op_type: str, forward: Convolve) -> None:
    """The gradients that are given their result's shape as an operand."""

    @kernel(op_type.format("Input"))
    def input_gradient(
        sizes: Const,
        filters: jax.Array,
        gradient: jax.Array,
        *,
        strides: Ints,
        padding: str,
        data_format: str,
        dilations: Ints,
        explicit_paddings: Ints = (),
    ) -> jax.Array:
        """In two dimensions, `sizes` may leave out the batch and the channels."""
        layout = Layout.of(data_format, len(data_format))
        expect_rank(gradient, layout.rank, "a gradient")
        expect_rank(filters, layout.rank, "a filter")
        if sizes.shape == (2,) and layout.rank == 4:
            spatial = sizes_in(sizes, 2, "the input's sizes")
            shape = layout.arrange(gradient.shape[0], spatial, filters.shape[-2])
        else:
            shape = sizes_in(sizes, layout.rank, "the input's sizes")
        linear = partial(
            forward,
            filters=filters,
            strides=strides,
            padding=padding,
            data_format=data_format,
            dilations=dilations,
            explicit_paddings=explicit_paddings,
        )
        return pull_back(linear, shape, gradient)

    @kernel(op_type.format("Filter"))
    def filter_gradient(
        x: jax.Array,
        sizes: Const,
        gradient: jax.Array,
        *,
        strides: Ints,
        padding: str,
        data_format: str,
        dilations: Ints,
        explicit_paddings: Ints = (),
    ) -> jax.Array:
        linear = partial(
            forward,
            widened(x),
            strides=strides,
            padding=padding,
            data_format=data_format,
            dilations=dilations,
            explicit_paddings=explicit_paddings,
        )
        return pull_back(linear, sizes_in(sizes, len(data_format), "the filter's sizes"), gradient)


_register_gradients("Conv2DBackprop{}", convolve)
_register_gradients("Conv3DBackprop{}V2", convolve)
_register_gradients("DepthwiseConv2dNativeBackprop{}", convolve_depthwise)


def _register_gradient_like(op_type: str, operand: int) -> None:
    """A gradient that is given the input and the filter, and takes the shape of one."""

    @kernel(op_type)
    def gradient_like(
        x: jax.Array,
        filters: jax.Array,
        gradient: jax.Array,
        *,
        strides: Ints,
        padding: str,
        dilations: Ints,
        data_format: str = "NDHWC",
        explicit_paddings: Ints = (),
    ) -> jax.Array:
        def linear(varied: jax.Array) -> jax.Array:
            return convolve(
                *((widened(x), varied) if operand else (varied, filters)),
                strides=strides,
                padding=padding,
                data_format=data_format,
                dilations=dilations,
                explicit_paddings=explicit_paddings,
            )

        return pull_back(linear, (x, filters)[operand].shape, gradient)


for _op_type in ("Conv2DBackprop{}V2", "Conv3DBackprop{}"):
    _register_gradient_like(_op_type.format("Input"), 0)
    _register_gradient_like(_op_type.format("Filter"), 1)

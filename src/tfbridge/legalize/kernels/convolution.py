"""Convolutions and their gradients."""

from collections.abc import Callable, Sequence
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from tfbridge.dialects.tf import Const, Invalid
from tfbridge.dialects.tf.windows import Layout, feature_groups, slides
from tfbridge.legalize.kernel_registry import kernel
from tfbridge.legalize.kernels.expectations import expect_rank, sizes_in
from tfbridge.legalize.kernels.precision import HIGHEST, widened
from tfbridge.legalize.kernels.sliding import pull_back

Ints = Sequence[int]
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
    filter_order = (rank - 1, rank - 2, *range(rank - 2))
    return lax.conv_general_dilated(
        widened(x),
        widened(filters),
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


def _input_gradient(
    forward: Convolve, layout: Layout, sizes: Const, filters: jax.Array, gradient: jax.Array
) -> jax.Array:
    """`sizes` may leave out the batch and the channels of a 2-D convolution."""
    expect_rank(gradient, layout.rank, "a gradient")
    expect_rank(filters, layout.rank, "a filter")
    if sizes.shape == (2,) and layout.rank == 4:
        shape = layout.arrange(gradient.shape[0], sizes_in(sizes, 2, "sizes"), filters.shape[-2])
    else:
        shape = sizes_in(sizes, layout.rank, "the input's sizes")
    return pull_back(lambda x: forward(x, widened(filters)), shape, gradient)


def _filter_gradient(
    forward: Convolve, layout: Layout, x: jax.Array, sizes: Const, gradient: jax.Array
) -> jax.Array:
    shape = sizes_in(sizes, layout.rank, "the filter's sizes")
    return pull_back(partial(forward, widened(x)), shape, gradient)


def _register_gradient(
    op_type: str, forward: Convolve, gradient_of: Convolve, shape_operand: int, is_sizes: bool
) -> None:
    """The operand at `shape_operand` gives the result's shape: as its value, or as its own."""

    def gradient(
        first: jax.Array,
        second: jax.Array,
        backprop: jax.Array,
        *,
        strides: Ints,
        padding: str,
        dilations: Ints,
        data_format: str = "NDHWC",
        explicit_paddings: Ints = (),
    ) -> jax.Array:
        configured = partial(
            forward,
            strides=strides,
            padding=padding,
            dilations=dilations,
            data_format=data_format,
            explicit_paddings=explicit_paddings,
        )
        operands: list[object] = [first, second]
        if not is_sizes:
            operands[shape_operand] = np.array((first, second)[shape_operand].shape)
        layout = Layout.of(data_format, len(data_format))
        return gradient_of(configured, layout, *operands, backprop)

    if is_sizes:
        gradient.__annotations__[("first", "second")[shape_operand]] = Const
    kernel(op_type)(gradient)


for _op_type, _forward, _is_sizes in [
    ("Conv2DBackprop{}", convolve, True),
    ("Conv2DBackprop{}V2", convolve, False),
    ("Conv3DBackprop{}", convolve, False),
    ("Conv3DBackprop{}V2", convolve, True),
    ("DepthwiseConv2dNativeBackprop{}", convolve_depthwise, True),
]:
    _register_gradient(_op_type.format("Input"), _forward, _input_gradient, 0, _is_sizes)
    _register_gradient(_op_type.format("Filter"), _forward, _filter_gradient, 1, _is_sizes)

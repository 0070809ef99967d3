"""The checks and geometry of convolutions and pools."""

from collections.abc import Callable, Sequence
from functools import reduce
from typing import NamedTuple, NotRequired, TypedDict, Unpack

import numpy as np

from tfbridge.dialects.tf import Invalid
from tfbridge.dialects.tf.dimensions import check_rank
from tfbridge.dialects.tf.windows import Layout, Slide, feature_groups, slides
from tfbridge.ir import Array
from tfbridge.kernels.common.expectations import Tensor, expect_rank
from tfbridge.kernels.common.operands import Ints, sizes_in

TIE_3D = 1e-5
"""How near to a maximum an element must be to share its gradient, in three dimensions."""


class Sliding(TypedDict):
    """The attributes that move a convolution's filter."""

    strides: Ints
    padding: str
    dilations: NotRequired[Ints]
    explicit_paddings: NotRequired[Ints]


class Convolving(Sliding):
    """The attributes of a convolution."""

    data_format: str


class Pooling(TypedDict):
    """The attributes of a pool."""

    ksize: Ints
    strides: Ints
    padding: str
    data_format: str
    explicit_paddings: NotRequired[Ints]


class Convolution(NamedTuple):
    """How a filter moves over an input."""

    layout: Layout
    window: list[Slide]
    """One for each spatial dimension."""
    groups: int
    shape: tuple[int, ...]
    """Of the result."""


def convolution(
    shape: Ints, filter_shape: Ints, data_format: str, **sliding: Unpack[Sliding]
) -> Convolution:
    """A filter with fewer input channels than the input splits them into groups."""
    layout = Layout.of(data_format, len(data_format))
    check_rank(tuple(filter_shape), "a filter", layout.rank)
    window = slides(layout, shape, filter_shape[:-2], **sliding)
    groups = feature_groups(shape[layout.feature], filter_shape)
    if 0 in filter_shape[:-2]:
        raise Invalid(f"has an empty filter, of shape {list(filter_shape)}")
    result = layout.arrange(shape[0], [each.output for each in window], filter_shape[-1])
    return Convolution(layout, window, groups, result)


def grouped_filter_shape(shape: Ints, filter_shape: Ints, data_format: str) -> tuple[int, ...]:
    """A depthwise filter is one with a group for each channel."""
    check_rank(tuple(shape), "an input", 4)
    check_rank(tuple(filter_shape), "a filter", 4)
    height, width, channels, multiplier = filter_shape
    if (given := shape[Layout.of(data_format, 4).feature]) != channels:
        raise Invalid(f"has {given} input channels, but a filter for {channels}")
    return height, width, 1, channels * multiplier


def batched_format(
    x: Tensor, filters: Tensor, data_format: str, batch_dims: int, groups: int
) -> str:
    """Of a Conv, once its batch axes are one. With `groups` left at 1, the shapes decide them."""
    if batch_dims < 0 or not 3 <= filters.ndim <= 5:
        raise Invalid(f"cannot apply a filter of rank {filters.ndim} over {batch_dims} batch axes")
    expect_rank(x, batch_dims + filters.ndim - 1, "an input")
    spatial, is_first = "DHW"[5 - filters.ndim :], data_format == "CHANNELS_FIRST"
    if groups not in (1, feature_groups(x.shape[batch_dims if is_first else -1], filters.shape)):
        raise Invalid(f"has channels that do not make {groups} groups")
    return f"NC{spatial}" if is_first else f"N{spatial}C"


def input_shape(sizes: Array, filters: Tensor, gradient: Tensor, data_format: str) -> Ints:
    """Of a gradient op. In two dimensions, `sizes` may leave out the batch and the channels."""
    layout = Layout.of(data_format, len(data_format))
    expect_rank(gradient, layout.rank, "a gradient")
    expect_rank(filters, layout.rank, "a filter")
    if sizes.shape == (2,) and layout.rank == 4:
        spatial = sizes_in(sizes, 2, "the input's sizes")
        return layout.arrange(gradient.shape[0], spatial, filters.shape[-2])
    return sizes_in(sizes, layout.rank, "the input's sizes")


def pool_window(
    shape: Ints,
    ksize: Ints,
    strides: Ints,
    padding: str,
    data_format: str = "NHWC",
    explicit_paddings: Ints = (),
) -> list[Slide]:
    """One slide for each axis, since a pool may also run across the batch or the channels."""
    layout = Layout.of(data_format, len(data_format))
    if not len(shape) == len(ksize) == len(strides) == layout.rank:
        raise Invalid(f"needs an input, a window and strides of {layout.rank} dimensions")
    if min(*ksize, *strides) < 1:
        raise Invalid(f"needs a positive window and strides, not {list(ksize)} and {list(strides)}")
    outer = None if padding == "SAME" else (0, 0)
    paddings = layout.arrange(outer, layout.paddings(padding, explicit_paddings), outer)
    return [
        Slide(size, taps, stride, 1, given)
        for size, taps, stride, given in zip(shape, ksize, strides, paddings, strict=True)
    ]


def with_window_operands(pool: Callable[..., Tensor]) -> Callable[..., Tensor]:
    """The V2 of a pool's kernel, whose last two operands are `ksize` and `strides`."""

    def apply(*operands: Tensor, padding: str, data_format: str) -> Tensor:
        taps, steps = sizes_in(operands[-2], 4, "ksize"), sizes_in(operands[-1], 4, "strides")
        tensors = operands[:-2]
        return pool(*tensors, ksize=taps, strides=steps, padding=padding, data_format=data_format)

    return apply


def pooled_shape(window: Sequence[Slide]) -> tuple[int, ...]:
    return tuple(each.output for each in window)


def pooled_counts(window: Sequence[Slide]) -> Array:
    """How many elements of the input each window covers. It broadcasts against the result."""
    covered = [each.elements_covered if any(each.padding) else [each.taps] for each in window]
    return reduce(np.multiply.outer, map(np.array, covered))


def channel_radius(x: Tensor, radius: int) -> int:
    """How far local response normalization looks to each side."""
    expect_rank(x, 4, "an input")
    if radius < 0:
        raise Invalid(f"has the negative depth radius {radius}")
    return min(radius, int(x.shape[3]))

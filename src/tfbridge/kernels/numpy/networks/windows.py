"""Walking the windows of convolutions and pools, without copying them."""

import math
from collections.abc import Iterator, Sequence
from itertools import product

from numpy.lib.stride_tricks import as_strided

from tfbridge.dialects.tf.windows import Layout, Slide, slides
from tfbridge.ir import Array
from tfbridge.kernels.common.operands import (
    Ints,
    on_numbers,
)
from tfbridge.kernels.numpy.arrays.padding import padded
from tfbridge.kernels.numpy_registry import numpy_kernel

Subscript = tuple[slice, ...]


def windows_of(x: Array, window: Sequence[Slide]) -> Array:
    """A view of (batch, places..., taps..., channels), from (batch, sizes..., channels)."""
    x = padded(x, [(0, 0), *[each.padding for each in window], (0, 0)], 0)
    batch, *spatial, channel = x.strides
    pairs = list(zip(window, spatial, strict=True))
    shape = (len(x), *[each.output for each in window], *[each.taps for each in window])
    steps = [each.stride * n for each, n in pairs] + [each.dilation * n for each, n in pairs]
    return as_strided(x, (*shape, x.shape[-1]), (batch, *steps, channel), writeable=False)


def reaches(slide: Slide) -> list[tuple[int, slice, slice]]:
    """For each tap that ever lies on the input: its number, at which places, and on what."""
    found, stride, output, before = [], slide.stride, slide.output, slide.padding[0]
    for tap in range(slide.taps):
        offset = tap * slide.dilation - before
        first, end = (
            max(-(offset // stride), 0),
            min((slide.size - 1 - offset) // stride + 1, output),
        )
        if first < end:
            covered = slice(first * stride + offset, (end - 1) * stride + offset + 1, stride)
            found.append((tap, slice(first, end), covered))
    return found


def taps_of(window: Sequence[Slide]) -> Iterator[tuple[tuple[int, ...], Subscript, Subscript]]:
    """`reaches`, for all dimensions at once and in row-major order."""
    for parts in product(*map(reaches, window)):
        tap, places, covered = zip(*parts, strict=True)
        yield tap, places, covered


@numpy_kernel("ExtractImagePatches", "ExtractVolumePatches", when=on_numbers)
def extract_patches(
    images: Array, *, ksizes: Ints, strides: Ints, padding: str, rates: Ints = ()
) -> Array:
    layout = Layout.of("CHANNELS_LAST", 4 if rates else 5)
    taps = layout.steps(ksizes, "ksizes")
    window = slides(layout, images.shape, taps, strides=strides, padding=padding, dilations=rates)
    patches = windows_of(images, window)
    return patches.reshape(*patches.shape[: layout.rank - 1], math.prod(taps) * images.shape[-1])

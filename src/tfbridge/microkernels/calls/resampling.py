"""Running `tfbridge.resample` and `tfbridge.concat`, which only move or blend pixels."""

import math
from collections.abc import Callable, Sequence
from functools import cache, lru_cache, partial
from itertools import accumulate
from typing import NamedTuple

import numpy as np

from tfbridge.dialects.tf.sizes import check_size
from tfbridge.dialects.tf.windows import Slide
from tfbridge.ir import Array, Operation
from tfbridge.kernels.common.arrays import concatenation_axis
from tfbridge.kernels.common.expectations import expect, expect_rank
from tfbridge.kernels.common.resampling import Axis, resized_axes
from tfbridge.kernels.common.windows import input_shape
from tfbridge.microkernels.calls.buffers import FLOAT, empty
from tfbridge.microkernels.calls.fusions import copied
from tfbridge.microkernels.calls.machine import PLANS, Launch, Machine, launch_of
from tfbridge.microkernels.calls.rooms import Allocator
from tfbridge.microkernels.calls.shapes import Layout, Shape, pixel_step
from tfbridge.microkernels.interface import FLOAT_BYTES, TILES, Resampling, ResamplingSchedule
from tfbridge.microkernels.scheduling import shared
from tfbridge.microkernels.windows import Window

# In multiply-adds, for each float: memory sets the pace.
_MOVING_COST = 8
_ABSENT = -1 << 60


class _Tables(NamedTuple):
    """As in `ResamplingSchedule`, with the result's shape."""

    shape: Shape
    resampling: Resampling
    lines: Array
    places: Array


_Tabulate = Callable[[Layout, Shape], _Tables]
"""From the image's layout, and the sizes that the op is given."""


def resample_runner(op: Operation, machine: Machine) -> Callable[..., Array]:
    attributes = op.attributes
    tabulate: _Tabulate
    if window := Window.of(op):
        tabulate = partial(_overlapped, window)
    elif "factors" in attributes:
        tabulate = partial(_repeated, tuple(map(int, attributes["factors"])))
    else:
        flags = (attributes[each] for each in ("is_linear", "align_corners", "half_pixel_centers"))
        tabulate = partial(_resized, *flags)
    return partial(_resample, machine, tabulate)


def _resample(
    machine: Machine, tabulate: _Tabulate, image: Array, *sizes: Array, out: Allocator = empty
) -> Array:
    if image.dtype != FLOAT or not pixel_step(image.shape, image.strides):
        image = copied(image, machine)
    for each in sizes:
        expect_rank(each, 1, "its sizes")
    key = tabulate, (image.shape, image.strides), tuple(sizes[0].tolist()) if sizes else ()
    result = out(_tables(*key).shape)
    if result.size and not image.size:
        return np.zeros(result.shape, FLOAT)
    if result.size:
        _launch(machine, *key, result.strides[-2])(image, result)
    return result


@lru_cache(PLANS)
def _tables(tabulate: _Tabulate, image: Layout, sizes: Shape) -> _Tables:
    return tabulate(image, sizes)


@lru_cache(PLANS)
def _launch(
    machine: Machine, tabulate: _Tabulate, image: Layout, sizes: Shape, output_step: int
) -> Launch:
    shape, resampling, lines, places = _tables(tabulate, image, sizes)
    floats = len(places) * max(shape[-1], TILES[machine.vector_bits].columns)
    work = shared(shape[0] * len(lines), floats * places.shape[1] * _MOVING_COST)
    steps = image[1][0], output_step
    head = ResamplingSchedule._make(
        [*work, resampling, shape[-1], *steps, *lines.shape, *places.shape]
    )
    return launch_of("resample", np.concatenate([head, lines.ravel(), places.ravel()]), machine)


def _resized(is_linear: bool, corners: bool, half: bool, image: Layout, sizes: Shape) -> _Tables:
    def table(axis: Axis) -> Array:
        def offsets(pixels: Array) -> Array:
            found: Array = pixels.astype(np.int64).clip(0, axis.old - 1) * image[1][axis.number]
            return found

        if not interpolates:
            return offsets(axis.nearest())[:, None]
        floor = np.floor(positions := axis.positions())
        fractions = (positions - floor).astype(np.float32).view(np.uint32)
        return np.stack([offsets(floor), offsets(np.ceil(positions)), fractions], 1)

    outline = np.broadcast_to(FLOAT.type(0), image[0])
    axes = resized_axes(outline, np.array(sizes), corners, half)
    shape = image[0][0], *sizes, image[0][3]
    interpolates = is_linear and shape != image[0]
    return _Tables(shape, Resampling.LERP if interpolates else Resampling.COPY, *map(table, axes))


def _joined(tables: Sequence[Array]) -> Array:
    """The table for lines, from those of each axis before the width."""
    joined = np.zeros((1, 1), np.int64)
    for each in tables:
        sums = joined[:, None, :, None] + each[None, :, None, :]
        joined = sums.reshape(len(joined) * len(each), joined.shape[1] * each.shape[1])
    return joined


def _repeated(factors: Shape, image: Layout, _: Shape = ()) -> _Tables:
    """Each pixel, so many times along each axis between the first and the last."""
    (batch, *sizes, channels), strides = image
    expect(len(sizes) == len(factors), f"needs an input of rank {len(factors) + 2}")
    shape = batch, *(n * factor for n, factor in zip(sizes, factors, strict=True)), channels
    check_size(shape, FLOAT_BYTES)
    axes = zip(shape[1:], factors, strides[1:], strict=False)
    *outer, places = ((np.arange(n) // factor * step)[:, None] for n, factor, step in axes)
    return _Tables(shape, Resampling.COPY, _joined(outer), places)


def _overlapped(window: Window, image: Layout, sizes: Shape) -> _Tables:
    """The second half of a transposed convolution. Each pixel holds what it gives by each tap."""
    *pixels, depth = image[0]
    channels, rank = depth // math.prod(window.taps), len(window.taps) + 2
    filters, gradient = (
        np.broadcast_to(0, each) for each in ((*window.taps, channels, 1), image[0])
    )
    shape = tuple(input_shape(np.array(sizes), filters, gradient, "NHWC" if rank == 4 else "NDHWC"))
    check_size(shape, FLOAT_BYTES)
    moves = window.slides(shape[1:-1])
    wanted = [shape[0], *(each.output for each in moves)]
    expect(wanted == pixels, f"needs a gradient whose shape starts with {wanted}, not {pixels}")
    expect(shape[-1] == channels, f"has a filter for {channels} channels, not {shape[-1]}")
    tap_bytes = (math.prod(window.taps[n + 1 :]) * channels * FLOAT_BYTES for n in range(rank - 2))
    *outer, places = map(_contributions, moves, image[1][1:], tap_bytes)
    return _Tables(shape, Resampling.SUM, _joined(outer), places)


def _contributions(move: Slide, pixel_bytes: int, tap_bytes: int) -> Array:
    """For each place, the taps that reach it from some pixel."""
    taps = np.arange(move.taps)
    distances = np.arange(move.size)[:, None] + move.padding[0] - taps * move.dilation
    pixels, rest = np.divmod(distances, move.stride)
    reaches = (rest == 0) & (pixels >= 0) & (pixels < move.output)
    offsets = np.where(reaches, pixels * pixel_bytes + taps * tap_bytes, _ABSENT)
    return np.sort(offsets)[:, -reaches.sum(1).max(initial=1) :]


def concat_runner(op: Operation, machine: Machine) -> Callable[..., Array]:
    """It copies the parts that are not in their places yet."""
    is_placed = op.attributes["is_placed"]

    def run(*parts: Array, out: Allocator = empty) -> Array:
        shapes = tuple([each.shape for each in parts])
        shape, starts = _concatenated(shapes)
        result = out(shape)
        for part, start, stop, is_meant in zip(parts, starts, starts[1:], is_placed, strict=False):
            if part.size and not (is_meant and part.base is result.base is not None):
                _copy(machine, part, result[..., start:stop])
        return result

    return run


@lru_cache(PLANS)
def _concatenated(shapes: tuple[Shape, ...]) -> tuple[Shape, list[int]]:
    concatenation_axis(shapes, np.array(-1))
    starts = list(accumulate((each[-1] for each in shapes), initial=0))
    return (*shapes[0][:-1], starts[-1]), starts


def _copy(machine: Machine, part: Array, place: Array) -> None:
    if part.ndim == 2:
        part, place = part[None], place[None]
    _resample(machine, _as_it_is(part.ndim), part, out=lambda _: place)


@cache
def _as_it_is(rank: int) -> _Tabulate:
    return partial(_repeated, (1,) * (rank - 2))

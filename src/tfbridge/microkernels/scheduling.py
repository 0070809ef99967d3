"""Cutting a kernel's work into units that suit the caches and the threads."""

import math
from typing import NamedTuple

import numpy as np

from tfbridge.microkernels.interface import (
    CACHE_LINE,
    FLOAT_BYTES,
    MOST_PADDED_CHANNELS,
    WINOGRAD_POINTS,
    WORD,
    Activation,
    Schedule,
    Tile,
    WinogradLayout,
    Work,
    panel_columns,
)
from tfbridge.microkernels.windows import Geometry

# Two blocks, the one in use and the one being fetched, fit the second level of the cache.
_BLOCK_BYTES = 128 << 10
# With few rows the weights come no faster than they are used, and short blocks start sooner.
_BLOCK_BYTES_A_ROW_TILE = 16 << 10
# Of a band's inputs and outputs, which fit the second level. Since each band reads all the weights,
# it is as large as they are, up to a core's share of the third level.
_LEAST_BAND_BYTES, _MOST_BAND_BYTES = 256 << 10, 2 << 20
_LEAST_BAND_TILES = 16
# A microsecond or two of multiply-adds: less is not worth waking a thread for.
_LEAST_SHARE = 100_000
# Enough tiles to repay transforming the weights, and few enough to stay in the cache.
_WINOGRAD_BAND = 56
# With few panels the transformed pixels are seldom read again, and bands are all there is to share.
_FEW_PANELS, _SHORT_WINOGRAD_BAND = 4, 30
# One point's part of a chunk of weights stays in the first level of the cache.
_WINOGRAD_CHUNK_FLOATS = 4096
_MOST_WINOGRAD_DEPTH = 2048
# In multiply-adds: what transforming a channel takes, of a tile's pixels and sums, and of a filter.
_PIXELS_COST, _SUMS_COST, _FILTER_COST = 128, 200, 96


class LayerShape(NamedTuple):
    """All that a layer's schedule follows from. The fields are as in `Schedule`."""

    geometry: Geometry
    channels: int
    outputs: int
    groups: int
    """1 for a depthwise layer too."""
    is_depthwise: bool
    has_scale: bool
    has_residual: bool
    activation: Activation
    slope: float
    streams_image: bool = False
    image_step: int = 0
    output_step: int = 0
    """Zero where the pixels have nothing between them."""
    has_gate: bool = False
    has_means: bool = False


def shared(units: int, unit_cost: int) -> Work:
    """The cost is in multiply-adds, or in what takes as long."""
    least_units = ceil(_LEAST_SHARE, unit_cost)
    # Threads are woken one by one, and `work / n + n` is least at the square root.
    return Work(units, least_units, min(math.isqrt(units * unit_cost // _LEAST_SHARE), units))


def layer_schedule(layer: LayerShape, tile: Tile) -> Schedule:
    geometry, width, pixel_bytes = (
        layer.geometry,
        layer.geometry.width,
        layer.channels * FLOAT_BYTES,
    )
    pixels, image_step = geometry.batch * geometry.image_pixels, layer.image_step or pixel_bytes
    image_tiles = ceil(geometry.image_pixels, tile.rows) * layer.has_means
    columns = panel_columns(tile, layer.outputs, layer.groups)
    row_tiles = geometry.batch * image_tiles or ceil(pixels, tile.rows)
    panels = ceil(layer.outputs, columns)
    group_channels = 1 if layer.is_depthwise else layer.channels // layer.groups
    panel_size = geometry.taps * group_channels * tile.columns
    block_bytes = min(_BLOCK_BYTES, row_tiles * _BLOCK_BYTES_A_ROW_TILE)
    most_panels = panels if layer.streams_image else ceil(block_bytes, panel_size * FLOAT_BYTES)
    blocks, block_panels = even_parts(panels, most_panels)
    tile_bytes = tile.rows * (layer.channels + layer.outputs) * FLOAT_BYTES
    band_bytes = min(max(panels * panel_size * FLOAT_BYTES, _LEAST_BAND_BYTES), _MOST_BAND_BYTES)
    bands, band_tiles = even_parts(row_tiles, max(band_bytes // tile_bytes, _LEAST_BAND_TILES))
    is_one_run = (group_channels, image_step, width.dilation) == (layer.channels, pixel_bytes, 1)
    fits_zeros = width.taps * layer.channels <= MOST_PADDED_CHANNELS
    if layer.streams_image:
        prefetch_step = ceil(tile.rows * FLOAT_BYTES, panels)
    else:
        prefetch_step = ceil(tile.columns * FLOAT_BYTES, band_tiles)
    return Schedule(
        *shared(bands * blocks * band_tiles, tile.rows * block_panels * panel_size),
        band_tiles=band_tiles,
        blocks=blocks,
        block_panels=block_panels,
        row_tiles=row_tiles,
        pixels=pixels,
        image_pixels=geometry.image_pixels,
        image_tiles=image_tiles,
        channels=layer.channels,
        outputs=layer.outputs,
        image_step=image_step,
        output_step=layer.output_step or layer.outputs * FLOAT_BYTES,
        panel_columns=columns,
        group_channels=group_channels,
        group_panels=panels // layer.groups,
        is_depthwise=layer.is_depthwise,
        is_pointwise=all(each.is_pointwise for each in geometry.axes),
        joins_taps=is_one_run and fits_zeros and not layer.is_depthwise,
        has_gate=layer.has_gate,
        has_scale=layer.has_scale,
        has_residual=layer.has_residual,
        activation=layer.activation,
        slope_bits=int(np.float32(layer.slope).view(np.uint32)),
        streams_image=layer.streams_image,
        prefetch_step=prefetch_step,
        planes=geometry.planes,
        height=geometry.height,
        width=width,
    )


def winograd_schedule(layer: LayerShape, tile: Tile) -> tuple[Schedule, WinogradLayout] | None:
    """None unless the layer has that form, and is likely to gain by it."""
    batch, planes, height, width = geometry = layer.geometry
    is_dense = layer.groups == 1 and not layer.is_depthwise
    if not is_dense or any((x.taps, x.stride, x.dilation) != (3, 1, 1) for x in (height, width)):
        return None
    tiles = batch * planes.output * ceil(height.output, 2) * ceil(width.output, 2)
    panels, depth = ceil(layer.outputs, tile.columns), planes.taps * layer.channels
    most_tiles = _WINOGRAD_BAND if panels > _FEW_PANELS else _SHORT_WINOGRAD_BAND
    bands, band_tiles = even_parts(tiles, most_tiles)
    sums = max(band_tiles, tile.rows) * (WINOGRAD_POINTS * depth + _SUMS_COST)
    unit_cost = (sums + depth * _FILTER_COST) * tile.columns
    lanes = tile.columns // 2
    cost = bands * panels * unit_cost + tiles * planes.taps * _PIXELS_COST * lanes * ceil(
        layer.channels, lanes
    )
    plain_cost = batch * geometry.image_pixels * 9 * depth * panels * tile.columns
    if cost > 0.9 * plain_cost or depth > _MOST_WINOGRAD_DEPTH:
        return None
    line_bytes = tile.columns * FLOAT_BYTES
    schedule = layer_schedule(layer._replace(has_means=False), tile)._replace(
        **shared(bands * panels, unit_cost)._asdict(),
        band_tiles=band_tiles,
        blocks=panels,
        row_tiles=tiles,
        prefetch_step=ceil(9 * line_bytes, WINOGRAD_POINTS * ceil(band_tiles, tile.rows)),
    )
    return schedule, _winograd_layout(layer, tile, band_tiles)


def _winograd_layout(layer: LayerShape, tile: Tile, band_tiles: int) -> WinogradLayout:
    def part(floats: int) -> int:
        """An odd number of cache lines, or the sixteen would compete for the same few sets."""
        return (ceil(floats * FLOAT_BYTES, CACHE_LINE) | 1) * CACHE_LINE

    lanes, rows = tile.columns // 2, band_tiles + tile.rows
    chunks, vectors = even_parts(
        ceil(layer.channels, lanes), _WINOGRAD_CHUNK_FLOATS // tile.columns // lanes
    )
    channels = vectors * lanes
    pixels, weights = part(rows * channels), part(channels * tile.columns)
    sums = part(rows * tile.columns)
    weights_start = layer.geometry.planes.taps * chunks * WINOGRAD_POINTS * pixels
    sums_start = weights_start + WINOGRAD_POINTS * weights
    places = sums_start + WINOGRAD_POINTS * sums
    size = places + ceil(band_tiles * 4 * WORD, CACHE_LINE) * CACHE_LINE
    parts = pixels, weights_start, weights, sums_start, sums
    return WinogradLayout(chunks, channels, *parts, places, size)


def even_parts(total: int, largest: int) -> tuple[int, int]:
    """How many parts, and of what size."""
    count = ceil(total, largest)
    return count, ceil(total, count)


def ceil(dividend: int, divisor: int) -> int:
    return -(-dividend // divisor)

"""Cutting a kernel's work into units that suit the caches and the threads."""

import math
from typing import NamedTuple

import numpy as np

from tfbridge.microkernels.interface import (
    FLOAT_BYTES,
    Activation,
    Schedule,
    Tile,
    Work,
    panel_columns,
)
from tfbridge.microkernels.windows import Geometry

# Two blocks, the one in use and the one being fetched, fit the second level of the cache.
_BLOCK_BYTES = 128 << 10
# With few rows the weights come no faster than they are used, and short blocks start sooner.
_BLOCK_BYTES_A_ROW_TILE = 16 << 10
# Of a band's inputs and outputs, which should fit a core's share of the third level.
_BAND_BYTES = 2 << 20
_LEAST_BAND_TILES = 16
# A microsecond or two of multiply-adds: less is not worth waking a thread for.
_LEAST_SHARE = 100_000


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


def shared(units: int, unit_cost: int) -> Work:
    """The cost is in multiply-adds, or in what takes as long."""
    least_units = ceil(_LEAST_SHARE, unit_cost)
    # Threads are woken one by one, and `work / n + n` is least at the square root.
    return Work(units, least_units, math.isqrt(units // least_units))


def layer_schedule(layer: LayerShape, tile: Tile) -> Schedule:
    batch, height, width = layer.geometry
    pixels = batch * height.output * width.output
    columns = panel_columns(tile, layer.outputs, layer.groups)
    row_tiles, panels = ceil(pixels, tile.rows), ceil(layer.outputs, columns)
    group_channels = 1 if layer.is_depthwise else layer.channels // layer.groups
    panel_size = height.taps * width.taps * group_channels * tile.columns
    block_bytes = min(_BLOCK_BYTES, row_tiles * _BLOCK_BYTES_A_ROW_TILE)
    most_panels = panels if layer.streams_image else ceil(block_bytes, panel_size * FLOAT_BYTES)
    blocks, block_panels = even_parts(panels, most_panels)
    tile_bytes = tile.rows * (layer.channels + layer.outputs) * FLOAT_BYTES
    bands, band_tiles = even_parts(row_tiles, max(_BAND_BYTES // tile_bytes, _LEAST_BAND_TILES))
    if layer.streams_image:
        prefetch_step = ceil(tile.rows * FLOAT_BYTES, panels)
    else:
        prefetch_step = ceil(tile.columns * FLOAT_BYTES, band_tiles)
    return Schedule(
        *shared(bands * blocks * band_tiles, tile.rows * block_panels * panel_size),
        band_tiles=band_tiles,
        blocks=blocks,
        block_panels=block_panels,
        pixels=pixels,
        channels=layer.channels,
        outputs=layer.outputs,
        panel_columns=columns,
        group_channels=group_channels,
        group_panels=panels // layer.groups,
        is_depthwise=layer.is_depthwise,
        is_pointwise=height.is_pointwise and width.is_pointwise,
        has_scale=layer.has_scale,
        has_residual=layer.has_residual,
        activation=layer.activation,
        slope_bits=int(np.float32(layer.slope).view(np.uint32)),
        streams_image=layer.streams_image,
        prefetch_step=prefetch_step,
        height=height,
        width=width,
    )


def even_parts(total: int, largest: int) -> tuple[int, int]:
    """How many parts, and of what size."""
    count = ceil(total, largest)
    return count, ceil(total, count)


def ceil(dividend: int, divisor: int) -> int:
    return -(-dividend // divisor)

"""What a caller of a kernel and its code agree on.

A kernel is `kernel(buffers, first, stop, seat)`, which does those units of its work. `buffers` is
the address of some addresses. The first is that of its schedule: integers, of which the first three
are a `Work`. No two threads of one call have the same `seat`, which is below their number.
"""

from enum import IntEnum
from typing import NamedTuple

from tfbridge.dialects.stablehlo.custom_calls import MICROKERNEL_TARGET

TARGET = MICROKERNEL_TARGET
"""Of the custom call. It takes a `Schedule` as a vector of i64, then the buffers of `OPERANDS`."""

HANDLER, LAUNCH = "tfbridge_layer", "tfbridge_launch"
"""The symbols that XLA and the general tier call."""

INSTRUCTION_SETS = {512: "x86-64-v4", 256: "x86-64-v3"}
"""LLVM's names, by the bits of a vector."""

MOST_BUFFERS = 64

OPERANDS = ("image", "weights", "bias", "scale", "offset", "residual")
"""All float32. The image is NHWC; the weights are [panel, tap, depth, `Tile.columns`]."""

MOST_TAPS = 512
MOST_PIXELS = (1 << 31) - 16
"""In a batch of padded images. Places in it are worked out in 32 bits."""
MOST_PADDED_CHANNELS = 1 << 14
"""Padding is read from one run of zeros, which is this long."""

FLOAT_BYTES, WORD, CACHE_LINE = 4, 8, 64
"""A word is an integer or an address."""


class Work(NamedTuple):
    """How much there is to share among threads."""

    units: int
    least_units: int
    """The fewest that are worth handing to a thread."""
    most_threads: int


class PoolState(NamedTuple):
    """The cache lines of a thread pool, by number. All zeros is a pool that has no workers yet.

    After them, each thread has a line for the counter of its part of the work.
    """

    busy: int = 0
    workers: int = 1
    epoch: int = 2
    """Counts the jobs. Workers sleep on it."""
    sleepers: int = 3
    is_open: int = 4
    inside: int = 5
    """The workers that may be reading the job."""
    job: int = 6
    named: int = 7
    """The workers that have taken a number."""


class Tile(NamedTuple):
    """The block of the output that is summed in registers: pixels by channels."""

    rows: int
    columns: int


TILES = {256: Tile(6, 16), 512: Tile(8, 32)}
"""By the bits of a vector. The sums, two vectors of weights and an input fit the registers."""


def panel_columns(tile: Tile, outputs: int, groups: int) -> int:
    """How many of a panel's columns are in use. No panel holds those of two groups."""
    if groups == 1:
        return tile.columns
    return max(n for n in range(1, tile.columns + 1) if outputs // groups % n == 0)


def tile_for(vector_bits: int, outputs: int) -> Tile:
    """For a group of so many outputs. It is one vector wide if the second would be idle."""
    rows, columns = TILES[vector_bits]
    return Tile(8, columns // 2) if outputs <= columns // 2 else Tile(rows, columns)


class Activation(IntEnum):
    """The activations that a layer may end with."""

    NONE = 0
    RELU = 1
    RELU6 = 2
    LEAKY_RELU = 3
    SWISH = 4


class Axis(NamedTuple):
    """How the window moves along the height or the width."""

    size: int
    output: int
    taps: int
    stride: int
    dilation: int
    padding: int
    """Before the first element."""

    @property
    def reach(self) -> int:
        """More than the distance between any two places that are, or might be, read."""
        return self.size + self.padding + self.output * self.stride + self.taps * self.dilation

    @property
    def is_pointwise(self) -> bool:
        return (self.taps, self.stride, self.padding, self.output) == (1, 1, 0, self.size)


class Schedule(NamedTuple):
    """A layer's sizes, and how its work is cut up.

    A panel is the weights for one tile's width of channels. A unit of work is one tile's rows
    against one block of panels. Units run down a band of rows before they go on to the next block,
    and through all blocks before the next band, so that both stay in a cache.
    """

    units: int
    least_units: int
    most_threads: int
    band_tiles: int
    blocks: int
    block_panels: int
    pixels: int
    """Of the output, in the whole batch."""
    channels: int
    outputs: int
    panel_columns: int
    group_channels: int
    group_panels: int
    is_depthwise: int
    is_pointwise: int
    """Whether each pixel of the output reads only the image's pixel of the same number."""
    has_scale: int
    """Whether the biased sums are multiplied by `scale`, and `offset` is added."""
    has_residual: int
    activation: int
    slope_bits: int
    """Of a leaky ReLU, as the bits of a float32."""
    streams_image: int
    """Whether it is the image that has to be fetched ahead from memory, and not the weights."""
    prefetch_step: int
    """How many bytes to fetch ahead for each row of a panel that is used."""
    height: Axis
    width: Axis

    def flattened(self) -> list[int]:
        return [*map(int, self[:-2]), *self.height, *self.width]


SHORT_TILE = 4
"""The rows that a product sums where no more are left."""


class ProductSchedule(NamedTuple):
    """Of `z = x @ y`, whose strides are any, in bytes. A unit is a band of rows by one panel.

    For each batch dimension, the innermost first, a size and the strides of x, y and z follow.
    """

    units: int
    least_units: int
    most_threads: int
    rows: int
    depth: int
    columns: int
    band_rows: int
    bands: int
    panels: int
    x_row: int
    x_depth: int
    y_depth: int
    y_column: int
    z_row: int
    z_column: int
    batch_rank: int
    streams_y: int
    """Whether it is the next panel that is fetched ahead, and not the next rows of x."""
    prefetch_step: int


class PoolingSchedule(NamedTuple):
    """Of a maximum or mean over windows. A unit is one line of the output, a tile wide in channels.

    The `Axis` of the height and that of the width follow. Every window holds some pixel.
    """

    units: int
    least_units: int
    most_threads: int
    channels: int
    blocks: int
    is_maximum: int

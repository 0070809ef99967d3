"""What a caller of the microkernel and its code agree on."""

from enum import IntEnum
from typing import NamedTuple

from tfbridge.dialects.stablehlo.custom_calls import MICROKERNEL_TARGET

TARGET = MICROKERNEL_TARGET
"""Of the custom call. It takes a `Schedule` as a vector of i64, then the buffers of `OPERANDS`."""

HANDLER = "tfbridge_layer"
"""The symbol in the object file."""

OPERANDS = ("image", "weights", "bias", "scale", "offset", "residual")
"""All float32. The image is NHWC; the weights are [panel, tap, depth, `Tile.columns`]."""

MOST_TAPS = 128
MOST_PIXELS = (1 << 31) - 16
"""In a batch of padded images. Places in it are worked out in 32 bits."""
MOST_PADDED_CHANNELS = 1 << 14
"""Padding is read from one run of zeros, which is this long."""

FLOAT_BYTES = 4


class Tile(NamedTuple):
    """The block of the output that is summed in registers: pixels by channels."""

    rows: int
    columns: int


TILES = {256: Tile(6, 16), 512: Tile(8, 32)}
"""By the bits of a vector. The sums, two vectors of weights and an input fit the registers."""


class Activation(IntEnum):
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
    """The fewest that are worth handing to a thread."""
    most_threads: int
    band_tiles: int
    blocks: int
    block_panels: int
    pixels: int
    """Of the output, in the whole batch."""
    channels: int
    outputs: int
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

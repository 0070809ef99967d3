"""What a caller of a kernel and its code agree on.

A kernel is `kernel(buffers, first, stop, seat)`, which does those units of its work. `buffers` is
the address of some addresses. The first is that of its schedule: integers, of which the first three
are a `Work`. No two threads of one call have the same `seat`, which is below their number.
"""

from enum import IntEnum
from typing import NamedTuple

from tfbridge.dialects.tfbridge import LAYER

TARGET = LAYER
"""Of the custom call. It takes a `Schedule` as a vector of i64, then the buffers of `OPERANDS`."""

HANDLER, LAUNCH = "tfbridge_layer", "tfbridge_launch"
"""The symbols that XLA and the general tier call."""

X86, ARM = "x86_64-unknown-linux-gnu", "aarch64-unknown-linux-gnu"


class InstructionSet(NamedTuple):
    """By LLVM's names."""

    triple: str
    processor: str


INSTRUCTION_SETS = {
    512: InstructionSet(X86, "x86-64-v4"),
    256: InstructionSet(X86, "x86-64-v3"),
    128: InstructionSet(ARM, "generic"),
}
"""By the bits of a vector."""

MOST_BUFFERS = 64

OPERANDS = ("image", "weights", "bias", "scale", "offset", "residual")
"""All float32. The image has its channels last; the weights are [panel, tap, depth, columns]."""
LAYER_BUFFERS = ("schedule", *OPERANDS, "output")
EXTRA_BUFFERS = ("gate", "means", "workspace", "status")
"""They follow, and are not touched unless the schedule asks for them."""

MOST_TAPS = 512
MOST_PIXELS = (1 << 31) - 16
"""In a batch of padded images. Places in it are worked out in 32 bits."""
MOST_PADDED_CHANNELS = 1 << 14
"""Padding is read from one run of zeros, which is this long."""
MOST_GATED_CHANNELS = 1 << 12
"""A tile's gated pixels are on the stack."""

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


TILES = {128: Tile(6, 16), 256: Tile(6, 16), 512: Tile(8, 32)}
"""By the bits of a vector. The sums, a row of weights and an input fit the registers."""


def panel_columns(tile: Tile, outputs: int, groups: int) -> int:
    """How many of a panel's columns are in use. No panel holds those of two groups."""
    if groups == 1:
        return tile.columns
    return max(n for n in range(1, tile.columns + 1) if outputs // groups % n == 0)


def tile_for(vector_bits: int, outputs: int) -> Tile:
    """For a group of so many outputs. It is half as wide if the other half would be idle."""
    rows, columns = TILES[vector_bits]
    return Tile(8, columns // 2) if outputs <= columns // 2 else Tile(rows, columns)


class Activation(IntEnum):
    """The activations that a layer may end with."""

    NONE = 0
    RELU = 1
    RELU6 = 2
    LEAKY_RELU = 3
    SWISH = 4
    SIGMOID = 5
    GELU = 6
    TANH_GELU = 7


class Axis(NamedTuple):
    """How the window moves along the planes, the height or the width."""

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


POINT = Axis(1, 1, 1, 1, 1, 0)
"""An axis that the image does not have."""
AXES = ("planes", "height", "width")


class Schedule(NamedTuple):
    """A layer's sizes, and how its work is cut up.

    A panel is the weights for one tile's width of channels. A unit of work is one tile's rows
    against one block of panels. Units run down a band of rows before they go on to the next block,
    and through all blocks before the next band, so that both stay in a cache.

    In Winograd's form a tile is two by two pixels, and a unit is a band of them against one panel.
    """

    units: int
    least_units: int
    most_threads: int
    band_tiles: int
    blocks: int
    block_panels: int
    row_tiles: int
    pixels: int
    """Of the output, in the whole batch."""
    image_pixels: int
    """Of the output, in one image."""
    image_tiles: int
    """If not zero, no tile spans two images, and each leaves its share of their mean in `means`."""
    channels: int
    outputs: int
    image_step: int
    output_step: int
    """The bytes from one pixel to the next."""
    panel_columns: int
    group_channels: int
    group_panels: int
    is_depthwise: int
    is_pointwise: int
    """Whether each pixel of the output reads only the image's pixel of the same number."""
    joins_taps: int
    """Whether the taps along the width read one run of memory, where none meets the padding."""
    has_gate: int
    """Whether each image's channels are first multiplied by its row of `gate`."""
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
    planes: Axis
    height: Axis
    width: Axis

    def flattened(self) -> list[int]:
        return [*map(int, self[:-3]), *self.planes, *self.height, *self.width]


class WinogradLayout(NamedTuple):
    """It follows a `Schedule`. These are in bytes, but for the chunks' number and channels.

    Each seat's workspace holds transformed pixels for every chunk of channels of every plane, then
    one chunk's transformed weights, then the sums. Each of these has a part for each of 16 points.
    The first word of `status` becomes 1 if a sum is not finite. Each seat's word, after it, starts
    as 0, and then names the band that its workspace holds.
    """

    chunks: int
    chunk_channels: int
    pixels_part: int
    weights_start: int
    weights_part: int
    sums_start: int
    sums_part: int
    places_start: int
    seat_bytes: int


WINOGRAD_POINTS = 16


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


class AttentionSchedule(NamedTuple):
    """A unit is a band of rows of one matrix of scores, which exist only in the seat's workspace.

    The buffers are `ATTENTION_BUFFERS` and then those of the fusion. The products' units are those
    of the same bands, and the fusion's blocks divide a band.
    """

    units: int
    least_units: int
    most_threads: int
    product_kernel: int
    fusion_kernel: int
    fusion_buffers: int
    """How many. The scores are its first input, and its last buffer."""
    seat_bytes: int


ATTENTION_BUFFERS = ("schedule", "scoring", "mixing", "queries", "keys", "values", "output", "work")
"""The second and third are the schedules of the two products."""


class Pooling(IntEnum):
    """What a pool makes of a window."""

    MAXIMUM = 0
    MEAN = 1
    SQUARE_MEAN = 2


class PoolingSchedule(NamedTuple):
    """A unit is one line of the output, a tile wide in channels. Every window holds some pixel.

    An `Axis` for each of `AXES` follows.
    """

    units: int
    least_units: int
    most_threads: int
    channels: int
    blocks: int
    image_step: int
    output_step: int
    pooling: int
    counts_padding: int
    """Whether the padding is zeros. If not, it is no part of a window."""
    has_centre: int
    """Whether each image's row of `centre` is first taken from its pixels."""


class Resampling(IntEnum):
    """How a pixel of the output comes from those of the image that its tables name."""

    COPY = 0
    SUM = 1
    LERP = 2


class ResamplingSchedule(NamedTuple):
    """A unit is one line of the output.

    A table for the lines follows, and then one for the places in a line. Each has a row of `terms`
    offsets into an image for each, and a pixel is at the sum of two. A sum skips those that are
    negative. To interpolate, a row is two offsets and the bits of a float32 fraction.
    """

    units: int
    least_units: int
    most_threads: int
    resampling: int
    channels: int
    image_bytes: int
    output_step: int
    lines: int
    line_terms: int
    places: int
    place_terms: int

"""The code for a layer of 3x3 taps by Winograd's F(2x2, 3x3): 16 products do the work of 36.

A tile of the output is `At ((G g Gt) * (Bt d B)) A`, for the filter `g` and the 4x4 pixels `d`.
This is the largest tile in which each output depends on its own window alone, and whose constants
are exact. The weights are those of the plain layer, and are transformed in the cache as they are
used, so the choice between the two is made for each call. Planes of a volume count as channels.

The transforms make an infinity NaN. So a sum that is not finite is reported, and the caller then
runs the plain layer.
"""

from collections.abc import Callable
from typing import Any

from llvmlite import ir

from tfbridge.microkernels.code.emitter import F32, Emitter, Term
from tfbridge.microkernels.code.epilogue import Panel, read_layer
from tfbridge.microkernels.code.layer import zeros
from tfbridge.microkernels.interface import (
    AXES,
    FLOAT_BYTES,
    WINOGRAD_POINTS,
    WORD,
    Axis,
    Schedule,
    Tile,
    WinogradLayout,
)

_SCHEDULE_WORDS = len(Schedule._fields) + len(AXES) * (len(Axis._fields) - 1)
_CORNERS = ((1, 1), (1, 0), (0, 1), (0, 0))
"""One that is beyond the edge goes to its neighbour's place, which is written later."""


def emit_winograd(module: Any, name: str, tile: Tile) -> None:
    """Defines a kernel with the buffers of a layer. A `WinogradLayout` follows its schedule."""
    _Winograd(Emitter(module, name, parameters=4), tile).emit()


def _of_pixels(a: Term, b: Term, c: Term, d: Term) -> list[Term]:
    return [a - c, b + c, c - b, b - d]


def _of_weights(a: Term, b: Term, c: Term) -> list[Term]:
    ends = (a + c) * 0.5
    return [a, b.times_plus(0.5, ends), b.times_plus(-0.5, ends), c]


def _of_sums(a: Term, b: Term, c: Term, d: Term) -> list[Term]:
    return [a + b + c, b - c - d]


def _both_ways(transform: Callable[..., list[Term]], square: list[Term]) -> list[Term]:
    """Both squares are row by row."""
    size = round(len(square) ** 0.5)
    columns = [transform(*square[n::size]) for n in range(size)]
    return [each for row in zip(*columns, strict=True) for each in transform(*row)]


class _Winograd:
    """Emits the LLVM IR of the kernel."""

    def __init__(self, code: Emitter, tile: Tile) -> None:
        self.code, self.tile, self.lanes = code, tile, tile.columns // 2
        self.floats, self.halves = (ir.VectorType(F32, n) for n in (tile.columns, self.lanes))
        self.line_bytes = tile.columns * FLOAT_BYTES
        self.buffers, self.schedule = read_layer(code)
        at = self.buffers.schedule + _SCHEDULE_WORDS * WORD
        self.layout = code.words(at, WinogradLayout._fields)
        self.work = self.buffers.workspace + code.parameters[3] * self.layout.seat_bytes
        self.row_bytes = self.layout.chunk_channels * FLOAT_BYTES
        self.lookahead = code.variable(0)

    def emit(self) -> None:
        code, s, layout = self.code, self.schedule, self.layout
        held = self.buffers.status + (code.parameters[3] + 1) * WORD
        tap_bytes = s.channels * self.line_bytes
        panel_bytes = s.planes.taps * 9 * tap_bytes
        with code.loop(*code.parameters[1:3]) as unit:
            band, panel = unit // s.blocks, unit % s.blocks
            first = band * s.band_tiles
            tiles = (s.row_tiles - first).at_most(s.band_tiles)
            with code.when(code.load(held).equals(band + 1).equals(0)):
                code.store(held, band + 1)
                with code.loop(0, tiles) as row:
                    self._transform_pixels(first + row, row)
            weights = self.buffers.weights + panel * panel_bytes
            self.lookahead.set(weights + panel_bytes)
            with code.loop(0, s.planes.taps * layout.chunks) as chunk:
                plane, channel = chunk // layout.chunks, chunk % layout.chunks
                channel *= layout.chunk_channels
                depth = (s.channels - channel).at_most(layout.chunk_channels)
                start = weights + plane * 9 * tap_bytes + channel * self.line_bytes
                self._transform_weights(start, tap_bytes, depth)
                self._multiply(chunk, tiles, depth)
            self._finish(Panel(code, self.buffers, s, panel, code.term(0.0, self.floats)), tiles)
        code.emit("ret_void")

    def _transform_pixels(self, tile: Term, row: Term) -> None:
        """It also notes which pixels of the output the tile has."""
        code, s, layout = self.code, self.schedule, self.layout
        planes, height, width = s.planes, s.height, s.width
        across, down = (width.output + 1) >> 1, (height.output + 1) >> 1
        x, line = tile % across * 2, tile // across
        y, plane = line % down * 2, line // down
        for number, (below, beside) in enumerate(_CORNERS):
            pixel = plane * height.output + (y + below).at_most(height.output - 1)
            pixel = pixel * width.output + (x + beside).at_most(width.output - 1)
            code.store(self._places(row) + number * WORD, pixel)
        top, left, padding = y - height.padding, x - width.padding, zeros(code)
        front = plane % planes.output * planes.stride - planes.padding
        with code.loop(0, planes.taps) as tap:
            z = front + tap * planes.dilation
            first_line = (plane // planes.output * planes.size + z) * height.size + top
            corner = self.buffers.image + (first_line * width.size + left) * s.image_step
            has_plane = z.is_index_into(planes.size)
            has_lines = [has_plane & (top + n).is_index_into(height.size) for n in range(4)]
            has_places = [(left + n).is_index_into(width.size) for n in range(4)]
            sources = [
                (has_line & has_place).select(corner + (width.size * i + j) * s.image_step, padding)
                for i, has_line in enumerate(has_lines)
                for j, has_place in enumerate(has_places)
            ]
            with code.loop(0, layout.chunks) as chunk:
                start = chunk * layout.chunk_channels
                target = self._pixels_of(tap * layout.chunks + chunk) + row * self.row_bytes
                stop = (start + layout.chunk_channels).at_most(s.channels)
                with code.loop(start, stop, self.lanes) as channel:
                    mask, offset = code.first_lanes(stop - channel, self.lanes), channel * 4
                    pixels = [code.load(each + offset, self.halves, mask) for each in sources]
                    place = target + (channel - start) * FLOAT_BYTES
                    self._store_points(place, layout.pixels_part, _both_ways(_of_pixels, pixels))

    def _pixels_of(self, chunk: Term) -> Term:
        address: Term = self.work + chunk * WINOGRAD_POINTS * self.layout.pixels_part
        return address

    def _places(self, row: Term) -> Term:
        address: Term = self.work + self.layout.places_start + row * len(_CORNERS) * WORD
        return address

    def _store_points(self, first: Term, part: Term, points: list[Term]) -> None:
        for each in points:
            self.code.store(first, each)
            first += part

    def _transform_weights(self, weights: Term, tap_bytes: Term, depth: Term) -> None:
        code, target = self.code, self.work + self.layout.weights_start
        with code.loop(0, depth * self.line_bytes, self.lanes * FLOAT_BYTES) as at:
            taps = [code.load(weights + at + tap_bytes * n, self.halves) for n in range(9)]
            self._store_points(target + at, self.layout.weights_part, _both_ways(_of_weights, taps))

    def _multiply(self, chunk: Term, tiles: Term, depth: Term) -> None:
        """The rows go in groups that are nearly equal, since a short one waits for its own sums."""
        code, layout, most = self.code, self.layout, self.tile.rows
        groups = (tiles + (most - 1)) // most
        heights = range(most // 2 + 1, most + 1)  # Only the last group can be shorter.
        least, longer = tiles // groups, tiles % groups
        with code.loop(0, WINOGRAD_POINTS) as point:
            weights = self.work + layout.weights_start + point * layout.weights_part
            pixels = code.variable(self._pixels_of(chunk) + point * layout.pixels_part)
            sums = code.variable(self.work + layout.sums_start + point * layout.sums_part)
            with code.loop(0, groups) as group:
                count = (group < longer).select(least + 1, least)
                for rows in code.cases(count.at_least(heights[0]), heights):
                    lines = [sums.get() + n * self.line_bytes for n in range(rows)]
                    self._sum(pixels.get(), weights, lines, depth, chunk > 0)
                pixels.set(pixels.get() + count * self.row_bytes)
                sums.set(sums.get() + count * self.line_bytes)

    def _sum(self, x: Term, weights: Term, lines: list[Term], depth: Term, adds: Term) -> None:
        code = self.code
        sums = [code.variable(0.0, self.floats) for _ in lines]
        with code.when(adds):
            for total, line in zip(sums, lines, strict=True):
                total.set(code.load(line, self.floats))
        sources = [x + self.row_bytes * n for n in range(len(lines))]
        with code.loop(0, depth * FLOAT_BYTES, FLOAT_BYTES) as at:
            row = code.load(weights + at * self.tile.columns, self.floats)
            code.prefetch(self.lookahead.get())
            self.lookahead.set(self.lookahead.get() + self.schedule.prefetch_step)
            for total, source in zip(sums, sources, strict=True):
                total.set(row.times_plus(code.load(source + at, F32), total.get()))
        for total, line in zip(sums, lines, strict=True):
            code.store(line, total.get())

    def _finish(self, panel: Panel, tiles: Term) -> None:
        code, layout = self.code, self.layout
        bias, unusual = panel.load(self.buffers.bias), code.variable(0.0, self.floats)
        with code.loop(0, tiles) as row:
            first = self.work + layout.sums_start + row * self.line_bytes
            places = (first + layout.sums_part * n for n in range(WINOGRAD_POINTS))
            square = _both_ways(_of_sums, [code.load(each, self.floats) for each in places])
            unusual.set(sum(square[1:], square[0]).times_plus(0.0, unusual.get()))
            sums = [code.variable(square[2 * below + beside] + bias) for below, beside in _CORNERS]
            panel.finish(sums, [code.load(self._places(row) + n * WORD) for n in range(len(sums))])
        with code.when(unusual.get().folded(Term.__add__).is_nan()):
            code.exchange(self.buffers.status, 1)

"""The code for `activation((convolve(image, weights) + bias) * scale + offset + residual)`.

It works a tile at a time.
A matrix product is the convolution with one tap. Nothing is copied: for each tap, a tile's rows
are read through a table of addresses, in which padding points at zeros.
"""

import itertools
from types import SimpleNamespace
from typing import Any

from llvmlite import ir

from tfbridge.microkernels.code.activations import ACTIVATIONS
from tfbridge.microkernels.code.emitter import F32, I32, I64, Emitter, Term, Variable
from tfbridge.microkernels.interface import (
    FLOAT_BYTES,
    MOST_PADDED_CHANNELS,
    MOST_TAPS,
    OPERANDS,
    WORD,
    Axis,
    Schedule,
    Tile,
)

BUFFERS = ("schedule", *OPERANDS, "output")
_TABLE_LANES = 8
_PLACES, _ADDRESSES = ir.VectorType(I32, _TABLE_LANES), ir.VectorType(I64, _TABLE_LANES)
_IMAGE_LOOKAHEAD_TILES = 2
_SHORT_TILES = (2, 4)


def emit_layer(module: Any, name: str, tile: Tile) -> None:
    """Defines a kernel whose buffers are `BUFFERS`."""
    _Layer(Emitter(module, name, parameters=4), tile).emit()


def _read_schedule(code: Emitter, address: Term) -> SimpleNamespace:
    words = (code.load(address + offset) for offset in itertools.count(0, WORD))
    fields: dict[str, Any] = {name: next(words) for name in Schedule._fields[:-2]}
    for axis in Schedule._fields[-2:]:
        fields[axis] = SimpleNamespace(**{name: next(words) for name in Axis._fields})
    return SimpleNamespace(**fields)


class _Layer:
    """Emits the LLVM IR of the layer kernel."""

    def __init__(self, code: Emitter, tile: Tile) -> None:
        self.code, self.tile = code, tile
        self.floats = ir.VectorType(F32, tile.columns)
        self.panel_row_bytes = tile.columns * FLOAT_BYTES
        self.buffers = code.words(code.parameters[0], BUFFERS)
        s = self.schedule = _read_schedule(code, self.buffers.schedule)
        self.taps = s.height.taps * s.width.taps
        self.pixel_bytes = s.channels * FLOAT_BYTES
        self.panel_rows = self.taps * s.group_channels
        self.table = code.address_of(code.allocate(I64, MOST_TAPS * _TABLE_LANES))
        self.lookahead = code.variable(0)

    def emit(self) -> None:
        code, s, tile = self.code, self.schedule, self.tile
        panels = (s.outputs + s.panel_columns - 1) // s.panel_columns
        with code.loop(*code.parameters[1:3]) as unit:
            sweep, place = unit // s.band_tiles, unit % s.band_tiles
            row_tile = sweep // s.blocks * s.band_tiles + place
            first_panel = sweep % s.blocks * s.block_panels
            # Rows past the end repeat the last, and so store what it stores.
            pixels = [(row_tile * tile.rows + n).at_most(s.pixels - 1) for n in range(tile.rows)]
            self._fill_table(pixels)
            self._aim_lookahead(row_tile, place, first_panel + s.block_panels)
            with code.loop(first_panel, (first_panel + s.block_panels).at_most(panels)) as panel:
                self._tile(pixels, panel)
        code.emit("ret_void")

    def _weights_of(self, panel: Term) -> Term:
        address: Term = self.buffers.weights + panel * self.panel_rows * self.panel_row_bytes
        return address

    def _aim_lookahead(self, row_tile: Term, place: Term, next_panel: Term) -> None:
        """Each tile of a band fetches its share of the next block, or else later rows."""
        s = self.schedule
        share = s.block_panels * self.panel_rows * s.prefetch_step
        later_rows = (row_tile + _IMAGE_LOOKAHEAD_TILES) * self.tile.rows * self.pixel_bytes
        in_weights = self._weights_of(next_panel) + place * share
        self.lookahead.set(
            (s.streams_image > 0).select(self.buffers.image + later_rows, in_weights)
        )

    def _fill_table(self, pixels: list[Term]) -> None:
        """Where each tap finds each row's pixel."""
        for is_pointwise in self.code.either(self.schedule.is_pointwise > 0):
            if is_pointwise:
                for row, pixel in enumerate(pixels):
                    address = self.buffers.image + pixel * self.pixel_bytes
                    self.code.store(self.table + row * WORD, address)
            else:
                self._fill_from_windows(pixels)

    def _fill_from_windows(self, pixels: list[Term]) -> None:
        """The rows are the lanes of a vector."""
        code, height, width = self.code, self.schedule.height, self.schedule.width
        image, y, x = self._coordinates(pixels)
        top, left = y * height.stride - height.padding, x * width.stride - width.padding
        corner = code.emit("sext", (image * height.size + top) * width.size + left, _ADDRESSES)
        corner = corner * self.pixel_bytes + self.buffers.image
        zeros = code.term(self._zeros(), _ADDRESSES)
        with code.loop(0, height.taps) as tap_y:
            down = tap_y * height.dilation
            has_line = (top + down).is_index_into(height.size)
            with code.loop(0, width.taps) as tap_x:
                across = tap_x * width.dilation
                inside = has_line & (left + across).is_index_into(width.size)
                found = corner + (down * width.size + across) * self.pixel_bytes
                code.store(self._table_row(tap_y * width.taps + tap_x), inside.select(found, zeros))

    def _coordinates(self, pixels: list[Term]) -> list[Term]:
        """The image, line and place in the line of each pixel. Only the first takes a division."""
        code, height, width = self.code, self.schedule.height.output, self.schedule.width.output
        line, x = pixels[0] // width, pixels[0] % width
        image, y, x = (code.term(each, _PLACES) for each in (line // height, line % height, x))
        x += code.term(list(range(_TABLE_LANES)), _PLACES).at_most(pixels[-1] - pixels[0])
        kept = [code.variable(each) for each in (image, y, x)]
        with code.forever() as after:
            image, y, x = (each.get() for each in kept)
            past_line = x >= width
            any_lane = code.emit("bitcast", past_line, ir.IntType(_TABLE_LANES))
            code.leave_if(any_lane.equals(0), after)
            y = past_line.select(y + 1, y)
            past_image = y >= height
            kept[0].set(past_image.select(image + 1, image))
            kept[1].set(past_image.select(0, y))
            kept[2].set(past_line.select(x - width, x))
        return [each.get() for each in kept]

    def _zeros(self) -> Term:
        type = ir.ArrayType(F32, MOST_PADDED_CHANNELS)
        zeros = ir.GlobalVariable(self.code.module, type, "zeros")
        zeros.initializer, zeros.linkage, zeros.align = ir.Constant(type, None), "internal", 64
        return self.code.address_of(zeros)

    def _table_row(self, tap: Term) -> Term:
        return self.table + tap * (_TABLE_LANES * WORD)

    def _sources(self, tap: Term) -> list[Term]:
        row = self._table_row(tap)
        return [self.code.load(row + n * WORD) for n in range(self.tile.rows)]

    def _tile(self, pixels: list[Term], panel: Term) -> None:
        code, s = self.code, self.schedule
        column = panel * s.panel_columns
        left = (s.outputs - column).at_most(s.panel_columns)
        is_whole = left >= self.tile.columns
        mask = code.first_lanes(left, self.tile.columns)
        offset = column * FLOAT_BYTES
        bias = code.load(self.buffers.bias + offset, self.floats, mask)
        sums = [code.variable(bias) for _ in pixels]
        for is_depthwise in code.either(s.is_depthwise > 0):
            if is_depthwise:
                for whole in code.either(is_whole):
                    self._sum_by_channel(sums, panel, None if whole else mask)
            else:
                self._sum_distinct_rows(sums, pixels, panel)
        with code.when(s.has_scale > 0):
            scale, addend = (
                code.load(vector + offset, self.floats, mask)
                for vector in (self.buffers.scale, self.buffers.offset)
            )
            for total in sums:
                total.set(total.get().times_plus(scale, addend))
        places = [pixel * s.outputs * FLOAT_BYTES + offset for pixel in pixels]
        with code.when(s.has_residual > 0):
            for total, place in zip(sums, places, strict=True):
                total.set(total.get() + code.load(self.buffers.residual + place, self.floats, mask))
        self._activate(sums)
        outputs = [self.buffers.output + place for place in places]
        for whole in code.either(is_whole):
            if whole:
                for total, output in zip(sums, outputs, strict=True):
                    code.store(output, total.get())
            else:
                self._store_part(sums, outputs, left)

    def _store_part(self, sums: list[Variable], outputs: list[Term], count: Term) -> None:
        """In pieces that are powers of two, since a masked store is slow on AMD's processors."""
        code, size = self.code, self.tile.columns
        while size := size // 2:
            with code.when((count & size) > 0):
                stored = (count & -2 * size) * FLOAT_BYTES
                for total, output in zip(sums, outputs, strict=True):
                    code.store(output + stored, total.get().lanes(range(size)))
                    total.set(total.get().lanes(range(size, size + self.tile.columns)))

    def _sum_distinct_rows(self, sums: list[Variable], pixels: list[Term], panel: Term) -> None:
        """The last tile may be mostly repeats, which counts where there are few rows in all."""
        code, count = self.code, pixels[-1] - pixels[0] + 1
        chosen = code.term(len(sums))
        for rows in _SHORT_TILES[::-1]:
            chosen = (count > rows).select(chosen, code.term(rows))
        s, first = self.schedule, code.variable(0)
        with code.when(panel >= s.group_panels):
            first.set(panel // s.group_panels * s.group_channels * FLOAT_BYTES)
        channels = first.get(), first.get() + s.group_channels * FLOAT_BYTES
        for rows in code.cases(chosen, (*_SHORT_TILES, len(sums))):
            self._sum_across_channels(sums[:rows], panel, *channels)
            for repeat in sums[rows:]:
                repeat.set(sums[rows - 1].get())

    def _sum_across_channels(
        self, sums: list[Variable], panel: Term, start: Term, stop: Term
    ) -> None:
        """Over those bytes of each pixel."""
        code = self.code
        cursor = code.variable(self._weights_of(panel))
        with code.loop(0, self.taps) as tap:
            sources = self._sources(tap)[: len(sums)]
            with code.loop(start, stop, FLOAT_BYTES) as channel:
                weights = self._next_weights(cursor)
                code.prefetch(self.lookahead.get())
                self.lookahead.set(self.lookahead.get() + self.schedule.prefetch_step)
                for total, source in zip(sums, sources, strict=True):
                    total.set(weights.times_plus(code.load(source + channel, F32), total.get()))

    def _sum_by_channel(self, sums: list[Variable], panel: Term, mask: Term | None) -> None:
        code = self.code
        cursor = code.variable(self._weights_of(panel))
        with code.loop(0, self.taps) as tap:
            weights = self._next_weights(cursor)
            for total, source in zip(sums, self._sources(tap), strict=True):
                values = code.load(source + panel * self.panel_row_bytes, self.floats, mask)
                total.set(weights.times_plus(values, total.get()))

    def _next_weights(self, cursor: Variable) -> Term:
        address = cursor.get()
        cursor.set(address + self.panel_row_bytes)
        return self.code.load(address, self.floats)

    def _activate(self, sums: list[Variable]) -> None:
        code, s = self.code, self.schedule
        slope = code.emit("bitcast", code.emit("trunc", s.slope_bits, I32), F32)
        for activation, apply in ACTIVATIONS.items():
            with code.when(s.activation.equals(int(activation))):
                for total in sums:
                    total.set(apply(total.get(), slope))

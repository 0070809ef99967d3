"""The code for `activation((convolve(image, weights) + bias) * scale + offset + residual)`.

It works a tile at a time.
A matrix product is the convolution with one tap. Nothing is copied: for each tap, a tile's rows
are read through a table of addresses, in which padding points at zeros.
"""

from typing import Any

from llvmlite import ir

from tfbridge.microkernels.code.emitter import F32, I32, I64, Emitter, Term, Variable
from tfbridge.microkernels.code.epilogue import Panel, read_layer
from tfbridge.microkernels.interface import (
    AXES,
    FLOAT_BYTES,
    MOST_GATED_CHANNELS,
    MOST_PADDED_CHANNELS,
    MOST_TAPS,
    WORD,
    Tile,
)

_TABLE_LANES = 8
_PLACES, _ADDRESSES = ir.VectorType(I32, _TABLE_LANES), ir.VectorType(I64, _TABLE_LANES)
_IMAGE_LOOKAHEAD_TILES = 2
_SHORT_TILES = (2, 4)


def emit_layer(module: Any, name: str, tile: Tile) -> None:
    """Defines a kernel whose buffers are `LAYER_BUFFERS`."""
    _Layer(Emitter(module, name, parameters=4), tile).emit()


def zeros(code: Emitter) -> Term:
    """The address of what padding reads."""
    type = ir.ArrayType(F32, MOST_PADDED_CHANNELS)
    run = ir.GlobalVariable(code.module, type, "zeros")
    run.initializer, run.linkage, run.align = ir.Constant(type, None), "internal", 64
    return code.address_of(run)


def _any(lanes: Term) -> Term:
    return lanes.code.emit("bitcast", lanes, ir.IntType(_TABLE_LANES)).equals(0).equals(0)


class _Layer:
    """Emits the LLVM IR of the layer kernel."""

    def __init__(self, code: Emitter, tile: Tile) -> None:
        self.code, self.tile = code, tile
        self.floats = ir.VectorType(F32, tile.columns)
        self.panel_row_bytes = tile.columns * FLOAT_BYTES
        self.buffers, s = read_layer(code)
        self.schedule, self.axes = s, [getattr(s, each) for each in AXES]
        self.panel_rows = s.planes.taps * s.height.taps * s.width.taps * s.group_channels
        self.table = code.scratch(MOST_TAPS * _TABLE_LANES * WORD)
        self.table_end, self.run_bytes = code.variable(0), code.variable(0)
        """How much of the table is filled, and how much is read at each of its addresses."""
        self.lookahead = code.variable(0)

    def emit(self) -> None:
        code, s = self.code, self.schedule
        panels = (s.outputs + s.panel_columns - 1) // s.panel_columns
        with code.loop(*code.parameters[1:3]) as unit:
            sweep, place = unit // s.band_tiles, unit % s.band_tiles
            row_tile = sweep // s.blocks * s.band_tiles + place
            first_panel = sweep % s.blocks * s.block_panels
            with code.when(row_tile < s.row_tiles):
                pixels = self._pixels(row_tile)
                self._fill_table(pixels)
                self._aim_lookahead(row_tile, place, first_panel + s.block_panels)
                with code.loop(first_panel, (first_panel + s.block_panels).at_most(panels)) as n:
                    panel = Panel(code, self.buffers, s, n, code.term(0.0, self.floats))
                    self._tile(row_tile, pixels, panel)
        code.emit("ret_void")

    def _pixels(self, row_tile: Term) -> list[Term]:
        """Rows past the end repeat the last, and so store what it stores."""
        code, s, rows = self.code, self.schedule, self.tile.rows
        first, stop = code.variable(row_tile * rows), code.variable(s.pixels)
        with code.when(s.image_tiles > 0):
            start = row_tile // s.image_tiles * s.image_pixels
            first.set(start + row_tile % s.image_tiles * rows)
            stop.set(start + s.image_pixels)
        return [(first.get() + n).at_most(stop.get() - 1) for n in range(rows)]

    def _weights_of(self, panel: Term) -> Term:
        address: Term = self.buffers.weights + panel * self.panel_rows * self.panel_row_bytes
        return address

    def _aim_lookahead(self, row_tile: Term, place: Term, next_panel: Term) -> None:
        """Each tile of a band fetches its share of the next block, or else later rows."""
        s = self.schedule
        share = s.block_panels * self.panel_rows * s.prefetch_step
        later_rows = (row_tile + _IMAGE_LOOKAHEAD_TILES) * self.tile.rows * s.image_step
        in_weights = self._weights_of(next_panel) + place * share
        self.lookahead.set(
            (s.streams_image > 0).select(self.buffers.image + later_rows, in_weights)
        )

    def _fill_table(self, pixels: list[Term]) -> None:
        """Where each tap finds each row's pixel."""
        code, s = self.code, self.schedule
        self.run_bytes.set(s.group_channels * FLOAT_BYTES)
        for is_pointwise in code.either(s.is_pointwise > 0):
            if not is_pointwise:
                self._fill_from_windows(pixels)
                continue
            for row, pixel in enumerate(pixels):
                code.store(self.table + row * WORD, self.buffers.image + pixel * s.image_step)
            self.table_end.set(self.table + _TABLE_LANES * WORD)
            with code.when(s.has_gate > 0):
                self._gate(pixels)

    def _gate(self, pixels: list[Term]) -> None:
        """Points the table at copies of the pixels, multiplied by their images' gates."""
        code, s, row_bytes = self.code, self.schedule, self.schedule.channels * FLOAT_BYTES
        copies = code.scratch(self.tile.rows * (MOST_GATED_CHANNELS + self.tile.columns) * 4)
        whole = (s.channels & -self.tile.columns) * FLOAT_BYTES
        mask = code.first_lanes(s.channels & self.tile.columns - 1, self.tile.columns)
        with code.loop(0, self.tile.rows) as row:
            image = (pixels[0] + row).at_most(pixels[-1]) // s.image_pixels
            entry, copy = self.table + row * WORD, copies + row * (whole + self.panel_row_bytes)
            factors = code.load(entry), self.buffers.gate + image * row_bytes
            with code.guarded_loop(0, whole, self.panel_row_bytes) as at:
                x, gate = (code.load(each + at, self.floats) for each in factors)
                code.store(copy + at, x * gate)
            x, gate = (code.load(each + whole, self.floats, mask) for each in factors)
            code.store(copy + whole, x * gate)
            code.store(entry, copy)

    def _fill_from_windows(self, pixels: list[Term]) -> None:
        """The rows are the lanes of a vector."""
        code, s, (planes, height, width) = self.code, self.schedule, self.axes
        corner, *places = self._coordinates(pixels)
        front, top, left = starts = [
            place * axis.stride - axis.padding
            for place, axis in zip(places, self.axes, strict=True)
        ]
        for start, axis in zip(starts, self.axes, strict=True):
            corner = corner * axis.size + start
        corner = code.emit("sext", corner, _ADDRESSES) * s.image_step + self.buffers.image
        meets_padding = _any((left < 0) | (left + width.taps > width.size))
        is_joined = (s.joins_taps > 0) & meets_padding.equals(0)
        runs = is_joined.select(1, width.taps)
        self.run_bytes.set(self.run_bytes.get() * is_joined.select(width.taps, code.term(1)))
        padding = code.term(zeros(code), _ADDRESSES)
        self.table_end.set(self.table)
        with code.loop(0, planes.taps * planes.dilation, planes.dilation) as back:
            has_plane = (front + back).is_index_into(planes.size)
            with code.loop(0, height.taps * height.dilation, height.dilation) as down:
                has_line = has_plane & (top + down).is_index_into(height.size)
                line = (back * height.size + down) * width.size
                with code.loop(0, runs * width.dilation, width.dilation) as across:
                    inside = has_line & (left + across).is_index_into(width.size)
                    found = corner + (line + across) * s.image_step
                    code.store(self.table_end.get(), inside.select(found, padding))
                    self.table_end.set(self.table_end.get() + _TABLE_LANES * WORD)

    def _coordinates(self, pixels: list[Term]) -> list[Term]:
        """Each pixel's image, and its place on each axis. Only the first takes divisions."""
        code, sizes = self.code, [axis.output for axis in self.axes]
        first = [pixels[0]]
        for size in sizes[::-1]:
            first[:1] = first[0] // size, first[0] % size
        *outer, x = (code.term(each, _PLACES) for each in first)
        x += code.term(list(range(_TABLE_LANES)), _PLACES).at_most(pixels[-1] - pixels[0])
        kept = [code.variable(each) for each in (*outer, x)]
        with code.forever() as after:
            code.leave_if(_any(kept[-1].get() >= sizes[-1]).equals(0), after)
            for number in reversed(range(len(sizes))):
                higher, lower = kept[number].get(), kept[number + 1].get()
                carries = lower >= sizes[number]
                kept[number].set(carries.select(higher + 1, higher))
                kept[number + 1].set(carries.select(lower - sizes[number], lower))
        return [each.get() for each in kept]

    def _tile(self, row_tile: Term, pixels: list[Term], panel: Panel) -> None:
        code, s = self.code, self.schedule
        bias = panel.load(self.buffers.bias)
        sums = [code.variable(bias) for _ in pixels]
        for is_depthwise in code.either(s.is_depthwise > 0):
            if is_depthwise:
                for whole in code.either(panel.columns >= self.tile.columns):
                    mask = None if whole else code.first_lanes(panel.columns, self.tile.columns)
                    self._sum_by_channel(sums, panel.number, mask)
            else:
                self._sum_distinct_rows(sums, pixels, panel)
        panel.finish(sums, pixels)
        with code.when(s.image_tiles > 0):
            total, nothing = sums[0].get(), code.term(0.0, self.floats)
            for row in range(1, len(sums)):
                total += (pixels[row] > pixels[row - 1]).select(sums[row].get(), nothing)
            tiles, count = (code.emit("sitofp", n, F32) for n in (s.image_tiles, s.image_pixels))
            place = self.buffers.means + row_tile * s.outputs * FLOAT_BYTES + panel.offset
            code.store_first(place, total * (tiles / count), panel.columns)

    def _sum_distinct_rows(self, sums: list[Variable], pixels: list[Term], panel: Panel) -> None:
        """In a shorter or a narrower tile, where the rest would be idle."""
        code, s, (rows, columns) = self.code, self.schedule, self.tile
        tiles = [*(Tile(n, columns) for n in _SHORT_TILES), Tile(rows, columns // 2), self.tile]
        chosen = (panel.columns > columns // 2).select(len(tiles) - 1, code.term(len(tiles) - 2))
        for number, short in reversed(list(enumerate(_SHORT_TILES))):
            chosen = (pixels[-1] - pixels[0] >= short).select(chosen, code.term(number))
        first = code.variable(0)
        with code.when(panel.number >= s.group_panels):
            first.set(panel.number // s.group_panels * s.group_channels * FLOAT_BYTES)
        for number in code.cases(chosen, range(len(tiles))):
            height, width = tiles[number]
            used = [code.variable(each.get().lanes(range(width))) for each in sums[:height]]
            self._sum_across_channels(used, panel.number, first.get())
            for row, total in enumerate(sums):
                total.set(used[min(row, height - 1)].get().lanes(range(columns)))

    def _sources(self, entry: Term, rows: int) -> list[Term]:
        return [self.code.load(entry + n * WORD) for n in range(rows)]

    def _sum_across_channels(self, sums: list[Variable], panel: Term, start: Term) -> None:
        """From that byte of each pixel."""
        code = self.code
        cursor, floats = code.variable(self._weights_of(panel)), sums[0].get().type
        with code.loop(self.table, self.table_end.get(), _TABLE_LANES * WORD) as entry:
            sources = self._sources(entry, len(sums))
            with code.loop(start, start + self.run_bytes.get(), FLOAT_BYTES) as channel:
                weights = code.load(self._advance(cursor), floats)
                code.prefetch(self.lookahead.get())
                self.lookahead.set(self.lookahead.get() + self.schedule.prefetch_step)
                for total, source in zip(sums, sources, strict=True):
                    total.set(weights.times_plus(code.load(source + channel, F32), total.get()))

    def _sum_by_channel(self, sums: list[Variable], panel: Term, mask: Term | None) -> None:
        code = self.code
        cursor = code.variable(self._weights_of(panel))
        with code.loop(self.table, self.table_end.get(), _TABLE_LANES * WORD) as entry:
            weights = code.load(self._advance(cursor), self.floats)
            for total, source in zip(sums, self._sources(entry, len(sums)), strict=True):
                values = code.load(source + panel * self.panel_row_bytes, self.floats, mask)
                total.set(weights.times_plus(values, total.get()))

    def _advance(self, cursor: Variable) -> Term:
        address = cursor.get()
        cursor.set(address + self.panel_row_bytes)
        return address

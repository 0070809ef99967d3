"""The code for batched matrix products whose operands are not packed, and have any strides.

One panel of the right operand is copied to the stack, and a band of rows goes past it.
"""

from types import SimpleNamespace
from typing import Any

from llvmlite import ir

from tfbridge.microkernels.code.emitter import F32, Emitter, Term
from tfbridge.microkernels.interface import FLOAT_BYTES, SHORT_TILE, WORD, ProductSchedule, Tile

_PANEL_DEPTH = 768
_BLOCK = 8
_BLOCK_LINE = ir.VectorType(F32, _BLOCK)
_BATCH_FIELDS = ("size", "x", "y", "z")


def emit_product(module: Any, name: str, tile: Tile) -> None:
    """Defines a kernel whose buffers are a `ProductSchedule`, x, y and z."""
    _Product(Emitter(module, name, parameters=4), tile).emit()


def _transposed(lines: list[Term]) -> list[Term]:
    """A square of vectors, by perfect shuffles."""
    size, half = len(lines), len(lines) // 2
    for _ in range(size.bit_length() - 1):
        lines = [
            first.lanes([at + n // 2 + n % 2 * size for n in range(size)], second)
            for first, second in zip(lines[:half], lines[half:], strict=True)
            for at in (0, half)
        ]
    return lines


class _Product:
    """Emits the LLVM IR of the product kernel."""

    def __init__(self, code: Emitter, tile: Tile) -> None:
        self.code, self.tile, self.line_bytes = code, tile, tile.columns * FLOAT_BYTES
        self.floats = ir.VectorType(F32, tile.columns)
        self.buffers = code.words(code.parameters[0], ("schedule", "x", "y", "z"))
        self.schedule = code.words(self.buffers.schedule, ProductSchedule._fields)
        self.panel = code.scratch(_PANEL_DEPTH * self.line_bytes)
        self.lookahead = code.variable(0)
        self.sums = code.scratch(tile.rows * self.line_bytes)

    def emit(self) -> None:
        code, s, tile = self.code, self.schedule, self.tile
        with code.loop(*code.parameters[1:3]) as unit:
            strip, column = unit // s.panels, unit % s.panels * tile.columns
            x, y, z = self._matrices(strip // s.bands)
            first_row = strip % s.bands * s.band_rows
            stop_row = (first_row + s.band_rows).at_most(s.rows)
            columns = (s.columns - column).at_most(tile.columns)
            with code.loop(0, s.depth, _PANEL_DEPTH) as start:
                depth = (s.depth - start).at_most(_PANEL_DEPTH)
                self._pack(y + start * s.y_depth + column * s.y_column, depth, columns)
                # The aim is true for a matrix whose depth is contiguous, as in a tied embedding.
                passed = start * FLOAT_BYTES
                self.lookahead.set(y + (column + tile.columns) * s.y_column + passed * tile.columns)
                with code.loop(first_row, stop_row, tile.rows) as row:
                    rows = (stop_row - row).at_most(tile.rows)
                    with code.when(s.streams_y.equals(0)):
                        self.lookahead.set(x + (row + tile.rows) * s.x_row + passed * tile.rows)
                    self._sum(x + row * s.x_row + start * s.x_depth, rows, depth, columns)
                    part = SimpleNamespace(rows=rows, columns=columns, is_first=start.equals(0))
                    self._write(z + row * s.z_row + column * s.z_column, part)
        code.emit("ret_void")

    def _matrices(self, batch: Term) -> list[Term]:
        code, names = self.code, _BATCH_FIELDS[1:]
        starts = [code.variable(getattr(self.buffers, name)) for name in names]
        rest, table = code.variable(batch), len(ProductSchedule._fields) * WORD
        with code.guarded_loop(0, self.schedule.batch_rank) as n:
            entry = self.buffers.schedule + table + n * len(_BATCH_FIELDS) * WORD
            axis = code.words(entry, _BATCH_FIELDS)
            for start, name in zip(starts, names, strict=True):
                start.set(start.get() + rest.get() % axis.size * getattr(axis, name))
            rest.set(rest.get() // axis.size)
        return [each.get() for each in starts]

    def _pack(self, y: Term, depth: Term, columns: Term) -> None:
        code, s = self.code, self.schedule
        mask = code.first_lanes(columns, self.tile.columns)
        for is_dense in code.either(s.y_column.equals(FLOAT_BYTES)):
            if is_dense:
                with code.loop(0, depth) as k:
                    line = code.load(y + k * s.y_depth, self.floats, mask)
                    code.store(self.panel + k * self.line_bytes, line)
                continue
            is_transposed = s.y_depth.equals(FLOAT_BYTES)
            by_blocks = is_transposed.select(depth & -_BLOCK, code.term(0))
            with code.guarded_loop(0, by_blocks, _BLOCK) as k, code.loop(0, columns, _BLOCK) as n:
                # Columns past the end repeat the last.
                starts = ((n + each).at_most(columns - 1) * s.y_column for each in range(_BLOCK))
                block = [code.load(y + each + k * FLOAT_BYTES, _BLOCK_LINE) for each in starts]
                for row, line in enumerate(_transposed(block)):
                    code.store(self.panel + (k + row) * self.line_bytes + n * FLOAT_BYTES, line)
            with code.guarded_loop(by_blocks, depth) as k, code.loop(0, columns) as n:
                scalar = code.load(y + k * s.y_depth + n * s.y_column, F32)
                code.store(self.panel + k * self.line_bytes + n * FLOAT_BYTES, scalar)

    def _sum(self, x: Term, rows: Term, depth: Term, columns: Term) -> None:
        """In a tile of half the width, or else of half the height, where that is enough."""
        code, (height, width) = self.code, self.tile
        tiles = [self.tile, Tile(height, width // 2), Tile(SHORT_TILE, width)]
        if_wide = (rows > SHORT_TILE).select(0, code.term(2))
        chosen = (columns > width // 2).select(if_wide, code.term(1))
        for number in code.cases(chosen, range(len(tiles))):
            self._sum_in(tiles[number], x, rows, depth)

    def _sum_in(self, tile: Tile, x: Term, rows: Term, depth: Term) -> None:
        """Rows past the end repeat the last."""
        code, s, floats = self.code, self.schedule, ir.VectorType(F32, tile.columns)
        sources = [x + (rows - 1).at_most(n) * s.x_row for n in range(tile.rows)]
        sums = [code.variable(0.0, floats) for _ in sources]
        with code.loop(0, depth) as k:
            line, offset = code.load(self.panel + k * self.line_bytes, floats), k * s.x_depth
            code.prefetch(self.lookahead.get())
            self.lookahead.set(self.lookahead.get() + s.prefetch_step)
            for total, source in zip(sums, sources, strict=True):
                total.set(line.times_plus(code.load(source + offset, F32), total.get()))
        for n, total in enumerate(sums):
            code.store(self.sums + n * self.line_bytes, total.get())

    def _write(self, z: Term, part: SimpleNamespace) -> None:
        code, s = self.code, self.schedule
        with code.loop(0, part.rows) as row:
            sums, line = self.sums + row * self.line_bytes, z + row * s.z_row
            for is_dense in code.either(part.is_first & s.z_column.equals(FLOAT_BYTES)):
                if is_dense:
                    code.store_first(line, code.load(sums, self.floats), part.columns)
                    continue
                with code.loop(0, part.columns) as n:
                    total, place = code.load(sums + n * FLOAT_BYTES, F32), line + n * s.z_column
                    for is_first in code.either(part.is_first):
                        code.store(place, total if is_first else total + code.load(place, F32))

"""The code that runs vector programs, which `bytecode` describes."""

import math
import operator
from collections.abc import Callable
from functools import reduce
from types import SimpleNamespace
from typing import Any

from llvmlite import ir

from tfbridge.microkernels.bytecode import (
    FIRST_INPUT,
    MOST_DIMENSIONS,
    ROW_REDUCTIONS,
    STACK_BYTES,
    FusionSchedule,
    Instruction,
    Opcode,
)
from tfbridge.microkernels.code import functions
from tfbridge.microkernels.code.emitter import F32, I8, Emitter, Operand, Term
from tfbridge.microkernels.interface import FLOAT_BYTES, WORD

_ELEMENTWISE: dict[Opcode, tuple[int, Callable[..., Term]]] = {
    Opcode.ADD: (2, operator.add),
    Opcode.SUBTRACT: (2, operator.sub),
    Opcode.MULTIPLY: (2, operator.mul),
    Opcode.DIVIDE: (2, operator.truediv),
    Opcode.MAXIMUM: (2, functions.maximum),
    Opcode.MINIMUM: (2, functions.minimum),
    Opcode.SELECT: (3, lambda x, y, z: (x > 0.0).select(y, z)),
    Opcode.ABS: (1, lambda x: x.intrinsic("fabs")),
    Opcode.ROUND_TO_HALF: (1, functions.round_to_half),
    Opcode.ROUND_TO_BFLOAT: (1, functions.round_to_bfloat),
    Opcode.SQRT: (1, lambda x: x.intrinsic("sqrt")),
    Opcode.EXP: (1, functions.exp),
    Opcode.LOG: (1, functions.log),
    Opcode.TANH: (1, functions.tanh),
    Opcode.SIGMOID: (1, functions.sigmoid),
    Opcode.ERF: (1, functions.erf),
    Opcode.ERFC: (1, functions.erfc),
}
"""How many operands each takes, and its value."""
# A long row is summed in pieces, so that rounding errors grow slowly.
_PIECE = 1024
# A reduction keeps so many vectors, or each step would wait for the one before.
_CHAINS = 4


def emit_interpreter(module: Any, name: str, lanes: int) -> None:
    """Defines a kernel whose schedule is a `FusionSchedule`."""
    _Interpreter(Emitter(module, name, parameters=4), lanes).emit()


class _Interpreter:
    """Registers have room past their ends, so only memory needs masks."""

    def __init__(self, code: Emitter, lanes: int) -> None:
        self.code, self.lanes, self.floats = code, lanes, ir.VectorType(F32, lanes)
        self.addresses, _, _, seat = code.parameters
        self.buffers = code.words(self.addresses, ("schedule", "program", "registers"))
        s = self.schedule = code.words(self.buffers.schedule, FusionSchedule._fields)
        self.outer_sizes = self.buffers.schedule + len(FusionSchedule._fields) * WORD
        self.outer_index = code.scratch(MOST_DIMENSIONS * WORD)
        given = self.buffers.registers + seat * s.seat_bytes
        self.registers = (s.seat_bytes > STACK_BYTES).select(given, code.scratch(STACK_BYTES))

    def emit(self) -> None:
        code = self.code
        with code.loop(*code.parameters[1:3]) as unit:
            block, cursor = self._block(unit), code.variable(self.buffers.program)
            with code.forever() as after:
                step = code.words(cursor.get(), Instruction._fields)
                code.leave_if(step.opcode.equals(int(Opcode.END)), after)
                cursor.set(cursor.get() + len(Instruction._fields) * WORD)
                self._execute(step, block)
        code.emit("ret_void")

    def _block(self, unit: Term) -> SimpleNamespace:
        code, s = self.code, self.schedule
        strip = unit // s.column_blocks
        outer = strip // s.row_blocks
        row, column = strip % s.row_blocks * s.block_rows, unit % s.column_blocks * s.block_columns
        rest = code.variable(outer)
        with code.guarded_loop(0, s.outer_rank * WORD, WORD) as at:
            size = code.load(self.outer_sizes + at)
            code.store(self.outer_index + at, rest.get() % size)
            rest.set(rest.get() // size)
        return SimpleNamespace(
            row=row,
            column=column,
            flat_row=outer * s.rows + row,
            rows=(s.rows - row).at_most(s.block_rows),
            columns=(s.columns - column).at_most(s.block_columns),
        )

    def _register(self, number: Term) -> Term:
        address: Term = self.registers + number * self.schedule.register_bytes
        return address

    def _execute(self, step: SimpleNamespace, block: SimpleNamespace) -> None:
        code, result = self.code, self._register(step.result)
        count = (step.is_wide > 0).select(block.rows * block.columns, block.rows)
        # A constant is read from the same place each time.
        sources = [
            ((n < 0).select(self.buffers.program - n, self._register(n)), code.term(-1) - (n >> 63))
            for n in (step.x, step.y, step.z)
        ]
        for opcode in code.cases(step.opcode, list(Opcode)[1:]):
            if opcode is Opcode.LOAD:
                self._load(step, block, result)
            elif opcode is Opcode.STORE:
                self._store(step, block, count)
            elif opcode is Opcode.SPREAD:
                self._repeat(result, sources[0][0], FLOAT_BYTES, block.rows, block.columns)
            elif opcode in ROW_REDUCTIONS:
                self._reduce(opcode, result, sources[0][0], block)
            else:
                # Two vectors at once, since a polynomial is one long chain of dependent steps.
                (arity, function), pair = _ELEMENTWISE[opcode], ir.VectorType(F32, 2 * self.lanes)
                with code.loop(0, count * FLOAT_BYTES, pair.count * FLOAT_BYTES) as at:
                    operands = [code.load(x + (at & mask), pair) for x, mask in sources[:arity]]
                    code.store(result + at, function(*operands))

    def _load(self, step: SimpleNamespace, block: SimpleNamespace, result: Term) -> None:
        code, rank = self.code, self.schedule.outer_rank
        strides = self.outer_sizes + (rank + (step.x - FIRST_INPUT) * (rank + 2)) * WORD
        across, down = code.load(strides), code.load(strides + WORD)
        buffer = code.load(self.addresses + step.x * WORD)
        start = code.variable(buffer + block.row * down + (block.column + step.y) * across)
        with code.guarded_loop(0, rank * WORD, WORD) as at:
            start.set(
                start.get() + code.load(self.outer_index + at) * code.load(strides + at + 2 * WORD)
            )
        source, is_wide = start.get(), step.is_wide > 0
        columns, across = is_wide.select(block.columns, code.term(1)), is_wide.select(across, down)
        is_one_run = down.equals(columns * across)
        rows = is_one_run.select(1, block.rows)
        columns = is_one_run.select(block.rows * columns, columns)
        for is_boolean in code.either(step.z > 0):
            for is_repeated in code.either(across.equals(0)):
                if is_repeated:
                    self._repeat(result, source, down, rows, columns, is_boolean)
                    continue
                with code.loop(0, rows) as row:
                    line = result + row * columns * FLOAT_BYTES
                    self._copy(line, source + row * down, across, columns, is_boolean)

    def _scalar(self, address: Term, is_boolean: bool) -> Term:
        code = self.code
        if not is_boolean:
            return code.load(address, F32)
        return code.load(address, I8).equals(0).select(0.0, code.term(1.0, F32))

    def _repeat(
        self,
        result: Term,
        source: Term,
        down: Operand,
        rows: Term,
        columns: Term,
        is_boolean: bool = False,
    ) -> None:
        """Each row overwrites what the one before wrote too much."""
        code, row_bytes = self.code, columns * FLOAT_BYTES
        with code.loop(0, rows) as row:
            vector = code.term(self._scalar(source + row * down, is_boolean), self.floats)
            line = result + row * row_bytes
            with code.loop(line, line + row_bytes, self.lanes * FLOAT_BYTES) as address:
                code.store(address, vector)

    def _copy(self, line: Term, source: Term, across: Term, count: Term, is_boolean: bool) -> None:
        code = self.code
        for is_dense in [False] if is_boolean else code.either(across.equals(FLOAT_BYTES)):
            if not is_dense:
                with code.loop(0, count) as n:
                    code.store(
                        line + n * FLOAT_BYTES, self._scalar(source + n * across, is_boolean)
                    )
                continue
            whole = self._copy_whole_vectors(line, source, count)
            mask = code.first_lanes(count & self.lanes - 1, self.lanes)
            code.store(line + whole, code.load(source + whole, self.floats, mask))

    def _copy_whole_vectors(self, target: Term, source: Term, count: Term) -> Term:
        """Gives how many bytes they are."""
        code = self.code
        whole: Term = (count & -self.lanes) * FLOAT_BYTES
        with code.guarded_loop(0, whole, self.lanes * FLOAT_BYTES) as at:
            code.store(target + at, code.load(source + at, self.floats))
        return whole

    def _store(self, step: SimpleNamespace, block: SimpleNamespace, count: Term) -> None:
        code, source = self.code, self._register(step.x)
        element = block.flat_row * self.schedule.columns + block.column
        first = (step.is_wide > 0).select(element, block.flat_row)
        output = code.load(self.addresses + step.y * WORD) + first * FLOAT_BYTES
        whole, rest = self._copy_whole_vectors(output, source, count), count & self.lanes - 1
        with code.when(rest > 0):
            code.store_first(output + whole, code.load(source + whole, self.floats), rest)

    def _reduce(self, opcode: Opcode, result: Term, source: Term, block: SimpleNamespace) -> None:
        code, is_maximum = self.code, opcode is Opcode.ROW_MAX
        combine: Callable[[Term, Term], Term] = functions.maximum if is_maximum else operator.add
        identity = code.term(-math.inf if is_maximum else 0.0, self.floats)
        step = _CHAINS * self.lanes
        whole, by_chains = block.columns & -self.lanes, block.columns & -step
        in_tail = code.first_lanes(block.columns - whole, self.lanes)
        with code.loop(0, block.rows) as row:
            line = source + row * block.columns * FLOAT_BYTES
            tail = code.load(line + whole * FLOAT_BYTES, self.floats)
            total = code.variable(in_tail.select(tail, identity))
            with code.guarded_loop(0, by_chains, _PIECE) as first:
                pieces = [code.variable(identity) for _ in range(_CHAINS)]
                with code.loop(first, (first + _PIECE).at_most(by_chains), step) as n:
                    for at, piece in enumerate(pieces):
                        vector = code.load(line + (n + at * self.lanes) * FLOAT_BYTES, self.floats)
                        piece.set(combine(piece.get(), vector))
                total.set(reduce(combine, (each.get() for each in (*pieces, total))))
            with code.guarded_loop(by_chains, whole, self.lanes) as n:
                total.set(combine(total.get(), code.load(line + n * FLOAT_BYTES, self.floats)))
            scalar = total.get().folded(combine)
            if opcode is Opcode.ROW_MEAN:
                scalar /= code.emit("sitofp", block.columns, F32)
            code.store(result + row * FLOAT_BYTES, scalar)

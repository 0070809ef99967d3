"""The code for `f(queries @ keys) @ values`, where `f` is a fusion that works row by row.

It runs the product kernel, the fusion and the product kernel again on one band of rows, while that
is in the cache. Each believes that the whole matrix of scores exists: it is given the address at
which the matrix would have to start, for this band to be in the workspace.
"""

from typing import Any

from tfbridge.microkernels.bytecode import FIRST_INPUT, FusionSchedule
from tfbridge.microkernels.code.emitter import VOID, Emitter, Term
from tfbridge.microkernels.interface import (
    ATTENTION_BUFFERS,
    MOST_BUFFERS,
    WORD,
    AttentionSchedule,
    ProductSchedule,
)


def emit_attention(module: Any, name: str) -> None:
    """Defines a kernel whose schedule is an `AttentionSchedule`."""
    code = Emitter(module, name, parameters=4)
    addresses, first, stop, seat = code.parameters
    buffers = code.words(addresses, ATTENTION_BUFFERS)
    s = code.words(buffers.schedule, AttentionSchedule._fields)
    scoring = code.words(buffers.scoring, ProductSchedule._fields)
    fused = code.scratch(MOST_BUFFERS * WORD)
    with code.loop(0, s.fusion_buffers * WORD, WORD) as at:
        code.store(fused + at, code.load(addresses + len(ATTENTION_BUFFERS) * WORD + at))
    fusion = code.words(code.load(fused), FusionSchedule._fields)

    def multiply(unit: Term, schedule: Term, *operands: Term) -> None:
        given, panels = code.scratch(4 * WORD), code.words(schedule, ProductSchedule._fields).panels
        for number, each in enumerate((schedule, *operands)):
            code.store(given + number * WORD, each)
        code.call(s.product_kernel, VOID, given, unit * panels, (unit + 1) * panels, seat)

    with code.loop(first, stop) as unit:
        matrix, row = unit // scoring.bands, unit % scoring.bands * scoring.band_rows
        scores = buffers.work + seat * s.seat_bytes - (matrix * scoring.rows + row) * scoring.z_row
        multiply(unit, buffers.scoring, buffers.queries, buffers.keys, scores)
        for number in (code.term(FIRST_INPUT), s.fusion_buffers - 1):
            code.store(fused + number * WORD, scores)
        ends = row, (row + scoring.band_rows).at_most(scoring.rows) + fusion.block_rows - 1
        blocks = (matrix * fusion.row_blocks + each // fusion.block_rows for each in ends)
        code.call(s.fusion_kernel, VOID, fused, *blocks, seat)
        multiply(unit, buffers.mixing, scores, buffers.values, buffers.output)
    code.emit("ret_void")

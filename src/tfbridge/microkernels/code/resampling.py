"""The code that makes each pixel of an image from a few of another's, as two tables say."""

from typing import Any

from llvmlite import ir

from tfbridge.microkernels.code.emitter import F32, Emitter, Term
from tfbridge.microkernels.interface import FLOAT_BYTES, WORD, Resampling, ResamplingSchedule


def emit_resampling(module: Any, name: str, lanes: int) -> None:
    """Defines a kernel whose buffers are a `ResamplingSchedule`, the image and the output."""
    code, floats = Emitter(module, name, parameters=4), ir.VectorType(F32, lanes)
    buffers = code.words(code.parameters[0], ("schedule", "image", "output"))
    s = code.words(buffers.schedule, ResamplingSchedule._fields)
    lines = buffers.schedule + len(ResamplingSchedule._fields) * WORD
    places = lines + s.lines * s.line_terms * WORD

    def copied(start: Term, line: Term, place: Term, mask: Term) -> Term:
        return code.load(start + code.load(line) + code.load(place), floats, mask)

    def summed(start: Term, line: Term, place: Term, mask: Term) -> Term:
        total = code.variable(0.0, floats)
        with (
            code.loop(line, line + s.line_terms * WORD, WORD) as down,
            code.when(code.load(down) >= 0),
            code.loop(place, place + s.place_terms * WORD, WORD) as across,
            code.when(code.load(across) >= 0),
        ):
            total.set(total.get() + copied(start, down, across, mask))
        return total.get()

    def interpolated(start: Term, line: Term, place: Term, mask: Term) -> Term:
        def between(low: Term, high: Term, row: Term) -> Term:
            return low + (high - low) * code.load(row + 2 * WORD, F32)

        top, bottom = (
            between(copied(start, y, place, mask), copied(start, y, place + WORD, mask), place)
            for y in (line, line + WORD)
        )
        return between(top, bottom, line)

    ways = {Resampling.COPY: copied, Resampling.SUM: summed, Resampling.LERP: interpolated}
    with code.loop(*code.parameters[1:3]) as unit:
        image = buffers.image + unit // s.lines * s.image_bytes
        line = lines + unit % s.lines * s.line_terms * WORD
        for way in code.cases(s.resampling, ways):
            with code.loop(0, s.places) as x, code.loop(0, s.channels, lanes) as channel:
                left, offset = s.channels - channel, channel * FLOAT_BYTES
                place, mask = places + x * s.place_terms * WORD, code.first_lanes(left, lanes)
                output = buffers.output + (unit * s.places + x) * s.output_step + offset
                code.store_first(output, ways[way](image + offset, line, place, mask), left)
    code.emit("ret_void")

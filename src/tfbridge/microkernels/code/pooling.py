"""The code for maxima and means over the windows of images or volumes, with channels last."""

from collections.abc import Iterator
from types import SimpleNamespace
from typing import Any

import numpy as np
from llvmlite import ir

from tfbridge.microkernels.code.emitter import F32, Emitter, Term
from tfbridge.microkernels.interface import AXES, FLOAT_BYTES, Axis, Pooling, PoolingSchedule

_LOWEST = float(np.finfo(np.float32).min)
# A line is summed apart, and a long one in pieces, so that rounding errors grow slowly.
_PIECE = 256


def emit_pooling(module: Any, name: str, lanes: int) -> None:
    """Defines a kernel whose buffers are a `PoolingSchedule`, the image, a centre and the output.

    As on TensorFlow's CPU, a maximum passes over NaN and never goes below the least finite value.
    """
    code, floats = Emitter(module, name, parameters=4), ir.VectorType(F32, lanes)
    buffers = code.words(code.parameters[0], ("schedule", "image", "centre", "output"))
    kinds = PoolingSchedule._fields, *[Axis._fields] * len(AXES)
    s, planes, height, width = code.records(buffers.schedule, *kinds)
    taps, zero = planes.taps * height.taps * width.taps, code.term(0.0, floats)
    line_bytes = width.size * s.image_step

    def lines() -> Iterator[Term]:
        """A loop over where the window's lines start."""
        with code.loop(front, back) as z, code.loop(top, bottom) as y:
            yield image + (z * height.size + y) * line_bytes

    def maximum(left: Term, right: Term, count: Term) -> Term:
        has_zeros = (s.counts_padding > 0) & (count < taps)
        total = code.variable(has_zeros.select(0.0, code.term(_LOWEST, floats)))
        for start in lines():
            with code.loop(left * s.image_step, right * s.image_step, s.image_step) as at:
                total.set(total.get().at_least(code.load(start + at, floats, mask)))
        return total.get()

    def mean(left: Term, right: Term, count: Term) -> Term:
        total = code.variable(zero)
        for start in lines():
            with code.loop(left, right, _PIECE) as first:
                part = code.variable(zero)
                with code.loop(first, (first + _PIECE).at_most(right)) as x:
                    term = code.load(start + x * s.image_step, floats, mask) - centre.get()
                    part.set(part.get() + (term * term if pooling is Pooling.SQUARE_MEAN else term))
                total.set(total.get() + part.get())
        return total.get() / code.emit("sitofp", (s.counts_padding > 0).select(taps, count), F32)

    with code.loop(*code.parameters[1:3]) as unit:
        line, channel = unit // s.blocks, unit % s.blocks * lanes
        mask, offset = code.first_lanes(s.channels - channel, lanes), channel * FLOAT_BYTES
        plane = line // height.output
        number = plane // planes.output
        front, back = _window(planes, plane % planes.output)
        top, bottom = _window(height, line % height.output)
        image = buffers.image + number * planes.size * height.size * line_bytes + offset
        centre = code.variable(zero)
        with code.when(s.has_centre > 0):
            row = buffers.centre + number * s.channels * FLOAT_BYTES
            centre.set(code.load(row + offset, floats, mask))
        for pooling in code.cases(s.pooling, Pooling):
            with code.loop(0, width.output) as place:
                left, right = _window(width, place)
                count = (back - front) * (bottom - top) * (right - left)
                result = (maximum if pooling is Pooling.MAXIMUM else mean)(left, right, count)
                output = buffers.output + (line * width.output + place) * s.output_step + offset
                code.store_first(output, result, s.channels - channel)
    code.emit("ret_void")


def _window(axis: SimpleNamespace, place: Term) -> tuple[Term, Term]:
    """Its start and stop, without the padding."""
    start = place * axis.stride - axis.padding
    return start.at_least(0), (start + axis.taps).at_most(axis.size)

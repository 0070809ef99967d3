"""The code for maxima and means over the windows of NHWC images."""

from types import SimpleNamespace
from typing import Any

import numpy as np
from llvmlite import ir

from tfbridge.microkernels.code.emitter import F32, Emitter, Term
from tfbridge.microkernels.interface import FLOAT_BYTES, WORD, Axis, PoolingSchedule

_LOWEST = float(np.finfo(np.float32).min)
# A line is summed apart, and a long one in pieces, so that rounding errors grow slowly.
_PIECE = 256


def emit_pooling(module: Any, name: str, lanes: int) -> None:
    """Defines a kernel whose buffers are a `PoolingSchedule`, the image and the output.

    As on TensorFlow's CPU, a maximum passes over NaN and never goes below the least finite value.
    """
    code, floats = Emitter(module, name, parameters=4), ir.VectorType(F32, lanes)
    buffers = code.words(code.parameters[0], ("schedule", "image", "output"))
    s = code.words(buffers.schedule, PoolingSchedule._fields)
    axes = buffers.schedule + len(PoolingSchedule._fields) * WORD
    height, width = (code.words(axes + n * len(Axis._fields) * WORD, Axis._fields) for n in (0, 1))
    pixel_bytes = s.channels * FLOAT_BYTES
    with code.loop(*code.parameters[1:3]) as unit:
        line, channel = unit // s.blocks, unit % s.blocks * lanes
        mask, offset = code.first_lanes(s.channels - channel, lanes), channel * FLOAT_BYTES
        top, bottom = _window(height, line % height.output)
        image = buffers.image + line // height.output * height.size * width.size * pixel_bytes
        for is_maximum in code.either(s.is_maximum > 0):
            identity = code.term(_LOWEST if is_maximum else 0.0, floats)
            combine = Term.at_least if is_maximum else Term.__add__
            with code.loop(0, width.output) as place:
                (left, right), total = _window(width, place), code.variable(identity)
                with code.loop(top, bottom) as y, code.loop(left, right, _PIECE) as first:
                    part, start = code.variable(identity), image + y * width.size * pixel_bytes
                    with code.loop(first, (first + _PIECE).at_most(right)) as x:
                        pixel = code.load(start + x * pixel_bytes + offset, floats, mask)
                        part.set(combine(part.get(), pixel))
                    total.set(combine(total.get(), part.get()))
                result = total.get()
                if not is_maximum:
                    result /= code.emit("sitofp", (bottom - top) * (right - left), F32)
                output = buffers.output + (line * width.output + place) * pixel_bytes + offset
                code.store_first(output, result, s.channels - channel)
    code.emit("ret_void")


def _window(axis: SimpleNamespace, place: Term) -> tuple[Term, Term]:
    """Its start and stop, without the padding."""
    start = place * axis.stride - axis.padding
    return start.at_least(0), (start + axis.taps).at_most(axis.size)

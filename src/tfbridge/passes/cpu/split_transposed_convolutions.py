"""Polyphase decomposition of transposed convolutions."""

import itertools
from typing import NamedTuple

from tfbridge.analysis.weights import FixedValues
from tfbridge.dialects import tf
from tfbridge.dialects.tf.building import strided_slice
from tfbridge.dialects.tf.windows import Padding, Slide
from tfbridge.ir import Builder, Operation, Value, function_pass
from tfbridge.passes.cpu.convolutions import plain_window, slides_over

# Each phase is a convolution of its own, so compile time grows with their number.
_MOST_PHASES = 16


class _Phase(NamedTuple):
    """Along one dimension, the convolution that gives every `stride`th element of the result."""

    taps: range
    """Those of the filter that meet an input there, in the order of the inputs."""
    padding: Padding
    """Negative to crop."""


@function_pass("tfbridge-split-transposed-convolutions")
def split_transposed_convolutions(function: Operation) -> None:
    """Writes a transposed convolution with weights as plain ones, whose results interleave.

    XLA would instead put zeros between the pixels, and multiply by them all.
    """
    fixed = FixedValues(function)
    for op in function.walk("tf.Conv2DBackpropInput"):
        _, filters, image = op.operands
        if filters in fixed and (moves := _slides(op)) and _is_splittable(moves):
            op.replace([_interleaved(Builder.before(op), image, filters, moves)])


def _slides(op: Operation) -> list[Slide] | None:
    """Of the convolution that it is the transpose of."""
    (sizes, filters, image), large = op.operands, op.result.type
    if not (large.is_static and image.type.is_static) or tf.constant_ints(sizes) != [*large.dims]:
        return None
    return slides_over(plain_window(op, types=(large, filters.type, image.type)), large)


def _is_splittable(moves: list[Slide]) -> bool:
    is_dense = all(move.dilation == 1 and move.taps >= move.stride for move in moves)
    return is_dense and moves[0].stride * moves[1].stride <= _MOST_PHASES


def _length(move: Slide) -> int:
    """Of each phase. The longest sets it, and what the others give too much is cut off."""
    return len(range(0, move.size, move.stride))


def _phases(move: Slide) -> list[_Phase]:
    phases = []
    for first in range(move.stride):
        shift, least_tap = divmod(first + move.padding[0], move.stride)
        taps = range(least_tap, move.taps, move.stride)[::-1]
        phases.append(_Phase(taps, (len(taps) - 1 - shift, _length(move) + shift - move.output)))
    return phases


def _interleaved(b: Builder, image: Value, filters: Value, moves: list[Slide]) -> Value:
    swapped = tf.transpose(b, filters, [0, 1, 3, 2])
    pairs = itertools.product(*map(_phases, moves))
    phases = [_convolve(b, image, swapped, *pair) for pair in pairs]
    stacked, batch, channels = tf.build(b, "Pack", phases), image.type.dims[0], filters.type.dims[2]
    strides, lengths = [move.stride for move in moves], [_length(move) for move in moves]
    apart = tf.reshape(b, stacked, [*strides, batch, *lengths, channels])
    sizes = [stride * length for stride, length in zip(strides, lengths, strict=True)]
    whole = tf.reshape(b, tf.transpose(b, apart, [2, 3, 0, 4, 1, 5]), [batch, *sizes, channels])
    return _cropped(b, whole, [(0, n - move.size) for n, move in zip(sizes, moves, strict=True)])


def _convolve(b: Builder, image: Value, filters: Value, *phases: _Phase) -> Value:
    starts, steps = [each.taps.start for each in phases], [each.taps.step for each in phases]
    taps = strided_slice(b, filters, starts, [0, 0], steps, end_mask=0b11)
    edges = [max(edge, 0) for each in phases for edge in each.padding]
    padding = {"padding": "EXPLICIT", "explicit_paddings": (0, 0, *edges, 0, 0)}
    full = tf.build(b, "Conv2D", image, taps, strides=(1,) * 4, **padding)
    return _cropped(b, full, [(max(-p.padding[0], 0), max(-p.padding[1], 0)) for p in phases])


def _cropped(b: Builder, image: Value, edges: list[Padding]) -> Value:
    if not any(map(any, edges)):
        return image
    starts, stops = zip(*[(0, 0), *((before, -after) for before, after in edges)], strict=True)
    to_the_end = sum(1 << axis for axis, stop in enumerate(stops) if not stop)
    return strided_slice(b, image, starts, stops, [1] * len(starts), end_mask=to_the_end)

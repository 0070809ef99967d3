"""A CPU form for pooling, in place of XLA's `reduce_window`."""

import math
from collections.abc import Sequence

import numpy as np

from tfbridge.dialects import tf
from tfbridge.dialects.tf.windows import Slide
from tfbridge.ir import Builder, Operation, Value, f32, f64, function_pass
from tfbridge.passes.cpu.convolutions import each_tap, padded, pool_window, slides_over, total

_MOST_TAPS = 16


@function_pass("tfbridge-pools-to-shifts")
def pools_to_shifts(function: Operation) -> None:
    """Writes pooling over a small window on shifted slices, which vectorise as windows do not."""
    for op in function.walk("tf.MaxPool", "tf.AvgPool"):
        if moves := _small_window(op):
            pool = _maximum if op.name == "tf.MaxPool" else _average
            op.replace([pool(Builder.before(op), op.operands[0], moves)])


def _small_window(op: Operation) -> list[Slide] | None:
    types = op.operands[0].type, op.result.type
    if not all(t.is_static and t.size and t.element in (f32, f64) for t in types):
        return None
    window = pool_window(op)
    return (
        slides_over(window, types[0]) if window and math.prod(window.taps) <= _MOST_TAPS else None
    )


def _maximum(b: Builder, image: Value, moves: Sequence[Slide]) -> Value:
    """As TensorFlow's, it passes over NaN and never goes below the least finite value."""
    greatest = floor = tf.constant(b, np.finfo(image.type.dtype).min, image.type.element)
    for tap in list(each_tap(b, padded(b, image, moves, floor), moves)):
        greatest = tf.build(b, "SelectV2", tf.build(b, "Greater", tap, greatest), tap, greatest)
    return greatest


def _average(b: Builder, image: Value, moves: Sequence[Slide]) -> Value:
    rows, columns = (move.elements_covered for move in moves)
    counts = tf.constant(b, np.outer(rows, columns)[..., None], image.type.element)
    return tf.build(b, "RealDiv", total(b, [*each_tap(b, padded(b, image, moves), moves)]), counts)

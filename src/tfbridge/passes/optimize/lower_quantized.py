"""Decomposition of dequantization, for consumers that lack the op."""

import numpy as np

from tfbridge.dialects import tf
from tfbridge.dialects.tf.replacing import derive, in_place_of
from tfbridge.dialects.tf.types import qint8, quint8
from tfbridge.ir import (
    Operation,
    Rewrite,
    Rewriter,
    Value,
    apply_patterns,
    f32,
    function_pass,
    pattern_set,
)

_patterns = pattern_set()


@function_pass("tf-lower-quantized")
def lower_quantized(function: Operation) -> None:
    """Writes Dequantize as arithmetic, for 8 bits and one range in the mode MIN_COMBINED."""
    apply_patterns(function, _patterns, top_down=False)


@_patterns("tf.Dequantize")
def _dequantize(op: Operation, b: Rewriter) -> Rewrite:
    x, low, high = op.operands
    settings = [tf.attribute(op, name) for name in ("mode", "narrow_range", "axis")]
    if x.type.element not in (qint8, quint8) or settings != ["MIN_COMBINED", False, -1]:
        return b.decline("only the plain 8-bit form is expanded")
    if low.type.rank or high.type.rank:
        return b.decline("its range is not a pair of scalars")
    wide = op.result.type.with_element(f32)

    def apply(name: str, *operands: Value) -> Value:
        return derive(b, op, name, operands, [wide]).result

    levels = derive(b, op, "tf.Cast", [x], [wide], Truncate=False).result
    if x.type.element is qint8:
        levels = apply("tf.AddV2", levels, tf.constant(b, np.float32(128)))
    step = tf.build(b, "Div", tf.build(b, "Sub", high, low), tf.constant(b, np.float32(255)))
    y = apply("tf.AddV2", apply("tf.Mul", levels, step), low)
    return y if wide is op.result.type else in_place_of(op, b, "tf.Cast", [y], Truncate=False)

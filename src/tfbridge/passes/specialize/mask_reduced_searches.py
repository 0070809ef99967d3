"""Removal of one data-dependent shape, which would keep a model from compiling whole."""

import numpy as np

from tfbridge.dialects import tf
from tfbridge.ir import Builder, Operation, function_pass, i64

_NEUTRAL = {"tf.Max": np.iinfo(np.int64).min, "tf.Min": np.iinfo(np.int64).max, "tf.Sum": 0}


@function_pass("tfbridge-mask-reduced-searches")
def mask_reduced_searches(function: Operation) -> None:
    """Reduces over all positions, masked, where `reduce_max(where(x))` would first list some.

    The length of that list depends on the data. T5 finds its place in its cache in this way.
    """
    for op in function.walk(*_NEUTRAL):
        search = op.operands[0].defined_by("tf.Where")
        axes = tf.constant_array(op.operands[1])
        if not search or axes is None or not np.isin(axes, (0, -2)).any():
            continue
        b, x = Builder.before(op), search.operands[0]
        if x.type.dtype.kind != "b":
            x = tf.build(b, "NotEqual", x, tf.build(b, "ZerosLike", x))
        everywhere = tf.build(b, "Fill", tf.build(b, "Shape", x), tf.constant(b, True))
        positions = tf.build(b, "Where", everywhere)
        mask = tf.reshape(b, x, [-1, 1])
        neutral = tf.constant(b, _NEUTRAL[op.name], i64)
        op.set_operand(0, tf.build(b, "SelectV2", mask, positions, neutral))
        search.erase_if_unused()

"""Keeping NaN in programs that a compiler runs without our options."""

import numpy as np

from tfbridge.dialects import tf
from tfbridge.dialects.tf.traits import family
from tfbridge.ir import Builder, Operation, function_pass
from tfbridge.kernels.common.operands import is_float_type

_REDUCTIONS = family("Max Min")
# With the operands whose NaN shows in the result.
_EXTREMA = {
    **dict.fromkeys(family("Maximum Minimum"), slice(2)),
    **dict.fromkeys(_REDUCTIONS | family("Relu Relu6"), slice(1)),
    **dict.fromkeys(family("FakeQuantWithMinMax*s FakeQuant*Channel"), slice(1)),
    **dict.fromkeys(family("QuantizeAndDequantize QuantizeAndDequantizeV?"), slice(1)),
}


@function_pass("tfbridge-keep-nans")
def keep_nans(function: Operation) -> None:
    """Makes a maximum, minimum or clip NaN by a separate test of its operands.

    StableHLO's own must give NaN too, but XLA's CPU library in jaxlib 0.10 drops it from those that
    are large reductions, or that feed one. Subtracting 0 or NaN changes no other value, and no
    gradient.
    """
    for op in function.walk(*_EXTREMA):
        y = op.result
        if not is_float_type(y.type.dtype):
            continue
        b, uses = Builder.after(op), list(y.uses)
        nan, zero = (tf.constant(b, each, y.type.element) for each in (np.nan, 0))
        for x in op.operands[_EXTREMA[op.name]]:
            if (known := tf.constant_array(x)) is not None and not np.isnan(known).any():
                continue
            is_nan = tf.build(b, "IsNan", x)
            if op.name in _REDUCTIONS:
                keep_dims = tf.attribute(op, "keep_dims")
                is_nan = tf.build(b, "Any", is_nan, op.operands[1], keep_dims=keep_dims)
            y = b.value("tf.Sub", [y, tf.build(b, "SelectV2", is_nan, nan, zero)], y.type)
        for user, number in uses:
            user.set_operand(number, y)

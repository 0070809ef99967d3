"""Activations on vectors in registers. NaN stays NaN, as in TensorFlow."""

import math
from collections.abc import Callable

from llvmlite import ir

from tfbridge.microkernels.emitter import I32, Term
from tfbridge.microkernels.interface import Activation

_MANTISSA_BITS, _EXPONENT_BIAS = 23, 127
# Adding this rounds a float32 to a whole number, and leaves that in its low bits.
_ROUNDER = 1.5 * 2**_MANTISSA_BITS
# The first part of log(2) has so few bits that its multiples are exact.
_LOG_2_HIGH = 355 / 512
_LOG_2_LOW = math.log(2) - _LOG_2_HIGH
_TAYLOR_DEGREE = 6


def _exp(x: Term) -> Term:
    """As `2**n * exp(r)` with `|r| <= log(2) / 2`, to two ulps. It overflows to infinity."""
    code = x.code
    x = x.at_least(-87.0).at_most(89.0)
    rounded = x.times_plus(1 / math.log(2), _ROUNDER + _EXPONENT_BIAS)
    n = rounded - (_ROUNDER + _EXPONENT_BIAS)
    r = n.times_plus(-_LOG_2_LOW, n.times_plus(-_LOG_2_HIGH, x))
    series = code.term(1 / math.factorial(_TAYLOR_DEGREE), x.type)
    for power in reversed(range(_TAYLOR_DEGREE)):
        series = series.times_plus(r, 1 / math.factorial(power))
    exponent = code.emit("bitcast", rounded, ir.VectorType(I32, x.type.count)) << _MANTISSA_BITS
    return series * code.emit("bitcast", exponent, x.type)


ACTIVATIONS: dict[Activation, Callable[[Term, Term], Term]] = {
    Activation.RELU: lambda x, _: x.at_least(0.0),
    Activation.RELU6: lambda x, _: x.at_least(0.0).at_most(6.0),
    Activation.LEAKY_RELU: lambda x, slope: (x > 0.0).select(x, x * slope),
    Activation.SWISH: lambda x, _: x / (_exp(x * -1.0) + 1.0),
}
"""Each takes the value and the slope."""

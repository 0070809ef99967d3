"""Elementary functions on vectors of float32, to a few ulps. NaN stays NaN."""

import math
from collections.abc import Callable, Sequence

import numpy as np
from llvmlite import ir

from tfbridge.microkernels.code.emitter import I32, Term

_MANTISSA_BITS, _EXPONENT_BIAS = 23, 127
# Adding this rounds a float32 to a whole number, and leaves that in its low bits.
_ROUNDER = 1.5 * 2**_MANTISSA_BITS
# The first part of log(2) has so few bits that its multiples are exact.
_LOG_2_HIGH = 355 / 512
_LOG_2_LOW = math.log(2) - _LOG_2_HIGH
# Beyond these, the results in float32 no longer change.
_TANH_LIMIT, _ERFC_LIMIT = 10.0, 10.25


def _bits(x: Term) -> Term:
    return x.code.emit("bitcast", x, ir.VectorType(I32, x.type.count))


def _polynomial(x: Term, coefficients: Sequence[float]) -> Term:
    """The constant term comes first."""
    total = x.code.term(coefficients[-1], x.type)
    for coefficient in coefficients[-2::-1]:
        total = total.times_plus(x, coefficient)
    return total


def _fitted(
    function: Callable[[float], float], low: float, high: float, degree: int
) -> list[float]:
    """The coefficients of the polynomial that meets it at Chebyshev's nodes."""
    nodes = (
        low + (high - low) * (1 + np.cos(np.pi * (np.arange(degree + 1) + 0.5) / (degree + 1))) / 2
    )
    # Lagrange's form, as a solver would wake the threads of NumPy's BLAS.
    total = np.zeros(degree + 1)
    for number, node in enumerate(nodes):
        others = np.delete(nodes, number)
        total += np.poly(others) * function(node) / np.prod(node - others)
    return [float(each) for each in total[::-1]]


def _reduced(x: Term) -> tuple[Term, Term]:
    """`x` as `n * log(2) + r`, with `|r| <= log(2) / 2`. Gives `2**n`, and `r`.

    The power is zero for an `n` of -127, and infinity for 128.
    """
    rounded = x.times_plus(1 / math.log(2), _ROUNDER + _EXPONENT_BIAS)
    n = rounded - (_ROUNDER + _EXPONENT_BIAS)
    r = n.times_plus(-_LOG_2_LOW, n.times_plus(-_LOG_2_HIGH, x))
    return x.code.emit("bitcast", _bits(rounded) << _MANTISSA_BITS, x.type), r


def _taylor(r: Term, first: int, last: int) -> Term:
    """Those terms of the series for `exp(r)`, over `r**first`."""
    return _polynomial(r, [1 / math.factorial(power) for power in range(first, last + 1)])


def _exp_in_range(x: Term) -> Term:
    """It gives infinity from 88.4, a little early."""
    power, r = _reduced(x.at_least(-88.0).at_most(89.0))
    return _taylor(r, 0, 6) * power


def exp(x: Term) -> Term:
    is_large = x > 80.0
    result = _exp_in_range(is_large.select(x - 1.0, x))
    return is_large.select(result * math.e, result)


def logistic_divisor(x: Term) -> Term:
    return _exp_in_range(-x) + 1.0


def sigmoid(x: Term) -> Term:
    return x.code.term(1.0, x.type) / logistic_divisor(x)


def tanh(x: Term) -> Term:
    """From `exp(2|x|) - 1`, which is summed without its first term so that nothing cancels."""
    power, r = _reduced(x.intrinsic("fabs").at_most(_TANH_LIMIT) * 2.0)
    grown = (_taylor(r, 1, 7) * r).times_plus(power, power - 1.0)
    return (grown / (grown + 2.0)).intrinsic("copysign", x)


def log(x: Term) -> Term:
    """With `x = 2**n * m` and `m` near 1, by the series for `2 * atanh((m - 1) / (m + 1))`."""
    code, least = x.code, int(np.float32(math.sqrt(0.5)).view(np.int32))
    exponent = (_bits(x) - least) >> _MANTISSA_BITS
    m = code.emit("bitcast", _bits(x) - (exponent << _MANTISSA_BITS), x.type)
    s, n = (m - 1.0) / (m + 1.0), code.emit("sitofp", exponent, x.type)
    series = _polynomial(s * s, [2 / power for power in range(1, 11, 2)]) * s
    result = n.times_plus(_LOG_2_HIGH, n.times_plus(_LOG_2_LOW, series))
    result = (x > 0.0).select((x < math.inf).select(result, x), code.term(math.nan, x.type))
    return x.equals(0.0).select(-math.inf, result)


def _erfc_of_size(z: Term) -> Term:
    """For `z >= 0`, as `exp(-z * z)` times a polynomial in `t = 2 / (2 + z)`."""

    def smooth_part(centred: float) -> float:
        t = centred + 0.5
        return math.erfc(2 / t - 2) * math.exp((2 / t - 2) ** 2) / t

    z = z.at_most(_ERFC_LIMIT)
    t, square = z.code.term(2.0, z.type) / (z + 2.0), z * z
    smooth = _polynomial(t - 0.5, _fitted(smooth_part, 2 / (2 + _ERFC_LIMIT) - 0.5, 0.5, 9)) * t
    rounding = (-z).times_plus(z, square)
    return _exp_in_range(-square) * smooth.times_plus(rounding, smooth)


def erfc(x: Term) -> Term:
    tail = _erfc_of_size(x.intrinsic("fabs"))
    return (x < 0.0).select(x.code.term(2.0, x.type) - tail, tail)


def erf(x: Term) -> Term:
    size = x.intrinsic("fabs")
    near = _polynomial(x * x, _fitted(lambda u: math.erf(u**0.5) / u**0.5, 0, 1, 6)) * x
    far = (x.code.term(1.0, x.type) - _erfc_of_size(size)).intrinsic("copysign", x)
    return (size < 1.0).select(near, far)


def gelu(x: Term) -> Term:
    return x * 0.5 * erfc(x * -math.sqrt(0.5))


def tanh_gelu(x: Term) -> Term:
    """`(1 + tanh(y)) / 2` is the logistic function of `2 * y`."""
    linear = 2 * math.sqrt(2 / math.pi)
    return x / logistic_divisor(x * (x * x).times_plus(linear * 0.044715, linear))


def round_to_half(x: Term) -> Term:
    narrow = x.code.emit("fptrunc", x, ir.VectorType(ir.HalfType(), x.type.count))
    return x.code.emit("fpext", narrow, x.type)


def round_to_bfloat(x: Term) -> Term:
    """A tie goes to the even neighbour."""
    bits = _bits(x)
    rounded = (bits + ((bits >> 16) & 1) + 0x7FFF) & -0x10000
    return x.is_nan().select(x, x.code.emit("bitcast", rounded, x.type))


def maximum(x: Term, y: Term) -> Term:
    return y.is_nan().select(y, x.at_least(y))


def minimum(x: Term, y: Term) -> Term:
    return y.is_nan().select(y, x.at_most(y))

"""Floats, spelled to the digit as MLIR spells them."""

import math
from typing import Any

import numpy as np

from tfbridge.ir.types import FloatType

_SHORT_DIGITS = 6
_MAX_PADDING = 3


def spell_float(value: Any, type: FloatType) -> str:
    """Six digits if they read back exactly; else all that the type has; else its bits in hex."""
    dtype = type.dtype
    with np.errstate(over="ignore"):
        stored = np.asarray(value, dtype)
        number = float(stored)
        if math.isfinite(number):
            sign = "-" if math.copysign(1, number) < 0 else ""
            short = sign + _short_form(abs(number))
            if float(np.asarray(float(short), dtype)) == number:
                return short
            if "." in (full := _full_form(abs(number), 2 + type.precision * 59 // 196)):
                return sign + full
    return f"0x{int(stored.view(f'u{dtype.itemsize}')):X}"


def _decimal(number: float, precision: int) -> tuple[str, int]:
    """At most `precision` digits, and the power of ten of the last.

    MLIR first drops digits by an estimate from the bit length, and only rounds what is left.
    That is why it prints 0.7 as 0.699999988.
    """
    numerator, denominator = number.as_integer_ratio()
    exponent = 1 - denominator.bit_length()
    whole = numerator * 5**-exponent
    spare_bits = whole.bit_length() - (precision * 196 + 58) // 59
    dropped = max(spare_bits, 0) * 59 // 196
    whole, exponent = whole // 10**dropped, exponent + dropped
    if (excess := len(str(whole)) - precision) > 0:
        whole, exponent = (whole // 10 ** (excess - 1) + 5) // 10, exponent + excess
    digits = str(whole).rstrip("0")
    return digits, exponent + len(str(whole)) - len(digits)


def _short_form(number: float) -> str:
    digits, exponent = _decimal(number, _SHORT_DIGITS) if number else ("0", 0)
    return f"{digits[0]}.{digits[1:]:0<{_SHORT_DIGITS}}e{exponent + len(digits) - 1:+03d}"


def _full_form(number: float, precision: int) -> str:
    digits, exponent = _decimal(number, precision)
    whole_digits = len(digits) + exponent
    if exponent >= 0:
        if exponent <= _MAX_PADDING and whole_digits <= precision:
            return digits + "0" * exponent
    elif whole_digits > 0:
        return f"{digits[:whole_digits]}.{digits[whole_digits:]}"
    elif -whole_digits < _MAX_PADDING:
        return f"0.{'0' * -whole_digits}{digits}"
    return f"{digits[0]}.{digits[1:] or '0'}E{whole_digits - 1:+d}"

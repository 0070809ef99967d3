"""Numbers as text, and back."""

import math
import re
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from tfbridge.dialects.tf.calling import Invalid, NotSupported
from tfbridge.ir import Array
from tfbridge.kernels.common.expectations import expect
from tfbridge.kernels.common.operands import DType, widened
from tfbridge.kernels.numpy.operands import expect_one_of, items, mapped, quoted
from tfbridge.kernels.numpy_registry import numpy_kernel

_INTEGER = re.compile(rb"([+-]?)0*(\d{1,20})")
_DECIMAL = re.compile(rb"(?i)([+-]?(?:(?:\d+(?:\.\d*)?|\.\d+)(?:e[+-]?\d+)?|inf(?:inity)?|nan))")
_NAN_WITH_PAYLOAD = re.compile(rb"(?i)[+-]?nan\(\w*\)")
_HEXADECIMAL = re.compile(rb"(?i)[+-]?0x(?:[\da-f]+(?:\.[\da-f]*)?|\.[\da-f]+)(?:p[+-]?\d+)?")
_WIDEST_FIELD = 1 << 16


def _read_float(text: bytes) -> float | None:
    if _DECIMAL.fullmatch(text):
        return float(text)
    if _HEXADECIMAL.fullmatch(text):
        try:
            return float.fromhex(text.decode())
        except OverflowError:
            return -math.inf if text.startswith(b"-") else math.inf
    return math.nan if _NAN_WITH_PAYLOAD.fullmatch(text) else None


def _integer_reader(dtype: DType) -> Callable[[bytes], int | None]:
    least, most = int(np.iinfo(dtype).min), int(np.iinfo(dtype).max)

    def read(text: bytes) -> int | None:
        if not (match := _INTEGER.fullmatch(text)) or (match[1] == b"-" and least == 0):
            return None
        number = int(match[1] + match[2])
        return number if least <= number <= most else None

    return read


def read_numbers(texts: Sequence[bytes], dtype: DType) -> Array:
    """White space may surround a number. A float that is too large is infinite."""
    read = _integer_reader(dtype) if dtype.kind in "iu" else _read_float
    numbers = [read(text.strip()) for text in texts]
    if None in numbers:
        raise Invalid(f"cannot read {quoted(texts[numbers.index(None)])} as {dtype}")
    return np.array(numbers, dtype)


@numpy_kernel("StringToNumber")
def string_to_number(texts: Array, *, out_type: DType) -> Array:
    return read_numbers(items(texts), out_type).reshape(texts.shape)


def _float_writer(fill: str, width: str, rest: str) -> Callable[[float], bytes]:
    """C pads infinity and NaN with spaces even if it is asked for zeros, and signs a NaN."""
    finite = f"%{fill}{width}{rest}".encode()
    padded, sign = f"%{'-' * (fill == '-')}{width}s".encode(), fill * (fill in ("+", " "))

    def write(number: float) -> bytes:
        if math.isfinite(number):
            return finite % number
        return padded % f"{'-' if math.copysign(1, number) < 0 else sign}{abs(number)}".encode()

    return write


@numpy_kernel("AsString")
def as_string(
    values: Array, *, precision: int, scientific: bool, shortest: bool, width: int, fill: str
) -> Array:
    values = widened(values)
    kind = values.dtype.kind
    expect_one_of(fill, "fill", "", " ", "+", "-", "0", "#")
    if max(width, precision) > _WIDEST_FIELD:
        raise NotSupported(f"writes at most {_WIDEST_FIELD} digits")
    expect(not (scientific and shortest), "cannot be both scientific and shortest")
    if kind in "iub" and (scientific or shortest or precision >= 0):
        raise Invalid(f"has no precision, scientific or shortest form for {values.dtype}")
    field = str(width) if width > 0 else ""
    write: Callable[[Any], bytes]
    if kind == "O":
        if not all(isinstance(each, bytes) for each in values.flat):
            raise NotSupported("cannot write a variant")
        write = f"%{'-' * (fill == '-')}{field}s".encode().__mod__
    elif kind == "b":
        write = (b"false", b"true").__getitem__
    elif kind in "iu":
        write = f"%{fill.strip('+ ') if kind == 'u' else fill}{field}d".encode().__mod__
    else:
        digits = f".{precision}" if precision >= 0 else ""
        write = _float_writer(
            fill, field, digits + ("g" if shortest else "e" if scientific else "f")
        )
    if kind == "c":
        return mapped(lambda z: b"(%s,%s)" % (write(z.real), write(z.imag)), values)
    return mapped(write, values)

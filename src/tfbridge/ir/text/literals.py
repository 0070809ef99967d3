"""Giving numbers and tensor literals their type, which the text states only after them."""

from typing import Any, NamedTuple

import numpy as np

from tfbridge.ir.attributes import Array, DenseElements, to_bytes
from tfbridge.ir.types import ComplexType, FloatType, IndexType, IntegerType, ShapedType, Type

_MAX_RANK = 64  # NumPy's.


class LiteralError(ValueError):
    """A literal that does not fit its type."""


class Number(NamedTuple):
    """A number that is still text, as its type is not known yet."""

    text: str


Scalar = Number | bool | str | tuple[Number, Number]


def typed_scalar(literal: Scalar, type: Type) -> Any:
    if isinstance(literal, Number):
        if isinstance(type, FloatType):
            return _float(literal.text, type)
        if isinstance(type, (IntegerType, IndexType)):
            return _integer(literal.text, type)
        if (dtype := type.dtype).kind in "iu":  # A dialect's own, such as a quantized integer.
            stored = IntegerType(8 * dtype.itemsize, "ui" if dtype.kind == "u" else "si")
            return _integer(literal.text, stored)
    elif isinstance(literal, bool):
        if isinstance(type, IntegerType) and type.width == 1:
            return literal
    elif isinstance(literal, str):
        if type.dtype == object:
            return to_bytes(literal)
    elif isinstance(type, ComplexType):
        return complex(*(float(typed_scalar(part, type.part)) for part in literal))
    shown = literal.text if isinstance(literal, Number) else "this value"
    raise LiteralError(f"{shown} cannot have the type {type}")


def _float(text: str, type: FloatType) -> Any:
    if "x" in text:
        if not 0 <= (bits := int(text, 16)) < 1 << type.width:
            raise LiteralError(f"{text} is not the bit pattern of an {type}")
        return np.array(bits, f"u{type.dtype.itemsize}").view(type.dtype)[()]
    if "." not in text:
        raise LiteralError(f"{text} is an integer, but the type is {type}; write {text}.0")
    with np.errstate(over="ignore"):
        return type.dtype.type(float(text))


def _integer(text: str, type: IntegerType | IndexType) -> int:
    if "." in text:
        raise LiteralError(f"{text} is not an integer, but the type is {type}")
    value = int(text, 16 if "x" in text else 10)
    width, sign = (type.width, type.sign) if isinstance(type, IntegerType) else (64, "si")
    half = 1 << max(min(width, 64) - 1, 0)
    if not (0 if sign == "ui" else -half) <= value < (half if sign == "si" else 2 * half):
        raise LiteralError(f"{text} does not fit in {type}")
    return value - 2 * half if sign == "i" and value >= half else value


def typed_elements(items: list[Scalar], shape: tuple[int, ...] | None, type: Type) -> DenseElements:
    """`shape` is that of the literal's brackets; None if it has none."""
    if not isinstance(type, ShapedType) or not type.is_static:
        raise LiteralError(f"a dense value needs a tensor type of static shape, not {type}")
    if len(type.dims) > _MAX_RANK or np.prod(np.maximum(type.dims, 1.0)) >= 2.0**58:
        raise LiteralError(f"{type} is too large for a constant")
    if shape is None and items and isinstance(items[0], str) and type.dtype != object:
        return DenseElements(_from_hex(items[0], type), type)
    if shape is None and not items and type.size:
        raise LiteralError(f"the value is empty, but {type} has {type.size} elements")
    if shape is not None and shape != type.dims and (items or type.size):
        raise LiteralError(f"the value has the shape {list(shape)}, but the type is {type}")
    flat = np.array([typed_scalar(item, type.element) for item in items], type.dtype)
    return DenseElements(flat.reshape(() if len(items) == 1 else type.dims), type)


def _from_hex(text: str, type: Type) -> Array:
    try:
        data = bytes.fromhex(text[2:] if text.startswith("0x") else "?")
    except ValueError:
        raise LiteralError(f"a string for {type} must be 0x and pairs of hex digits") from None
    dtype = type.dtype
    if len(data) == type.size * dtype.itemsize:
        return np.frombuffer(data, dtype).reshape(type.dims)
    if dtype.kind == "b" and len(data) == -(-type.size // 8):
        bits = np.unpackbits(np.frombuffer(data, np.uint8), count=type.size, bitorder="little")
        return bits.astype(bool).reshape(type.dims)
    if len(data) == dtype.itemsize:
        return np.frombuffer(data, dtype).reshape(())
    raise LiteralError(f"{len(data)} bytes of hex data do not fill {type}")

"""Taking the values that users pass, where the intent is evident, and spelling their types."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from tfbridge.errors import Error
from tfbridge.ir import Array, Shape, Type
from tfbridge.ir.types import shapes_compatible


def spell_shape(shape: Shape) -> str:
    if shape is None:
        return "[any shape]"
    return f"[{', '.join('?' if size is None else str(size) for size in shape)}]"


def spell_dtype(dtype: np.dtype[Any]) -> str:
    return "string" if dtype.kind in "OSU" else dtype.name


def spell_type(type: Type) -> str:
    """As a NumPy user would read it: `float32[?, 16]`."""
    return spell_dtype(type.dtype) + spell_shape(type.shape)


def blank(shape: Sequence[int], type: Type) -> Array:
    """Zeros, or empty strings."""
    try:
        return np.full(shape, b"" if type.dtype == object else 0, type.dtype)
    except (TypeError, ValueError, MemoryError):
        raise Error(f"there can be no array of the shape {shape}") from None


def as_tensor(value: Any, type: Type, what: str) -> Array:
    """Floats may be of another width, and integers too if they fit. Strings become bytes."""
    is_plain = isinstance(value, (list, tuple, bool, int, float, complex))
    try:
        array = np.asarray(value, object if type.dtype == object else None)
    except (ValueError, TypeError):
        raise Error(f"{what} must be {spell_type(type)}, but is not a regular array") from None
    converted = (
        _strings(array, what) if type.dtype == object else _numbers(array, type.dtype, is_plain)
    )
    if converted is None or not shapes_compatible(array.shape, type.shape):
        dtype = getattr(value, "dtype", array.dtype)
        shown = spell_dtype(dtype) if isinstance(dtype, np.dtype) else spell_dtype(array.dtype)
        raise Error(f"{what} must be {spell_type(type)}, but is {shown}{spell_shape(array.shape)}")
    if type.dtype.kind in "iu" and converted is not array and (converted != array).any():
        raise Error(f"{what} must be {spell_type(type)}, but has {array.dtype} values beyond that")
    return converted


def _strings(array: Array, what: str) -> Array | None:
    if set(map(type, array.flat)) <= {bytes}:
        return array
    if not all(isinstance(item, (bytes, str)) for item in array.flat):
        return None
    try:
        items = [bytes(s) if isinstance(s, bytes) else s.encode() for s in array.flat]
    except UnicodeEncodeError:
        raise Error(f"{what} has text that UTF-8 cannot hold; give it as bytes") from None
    return np.array(items, object).reshape(array.shape)


def _kind(dtype: np.dtype[Any]) -> str:
    return next((kind for kind in ("int", "float", "complex", "bool") if kind in dtype.name), "")


def _numbers(array: Array, dtype: np.dtype[Any], is_plain: bool) -> Array | None:
    if array.dtype == dtype:
        return array
    given, wanted = _kind(array.dtype), _kind(dtype)
    widens = (given, wanted) in (("int", "float"), ("int", "complex"), ("float", "complex"))
    if given == wanted or (is_plain and (widens or not array.size)):
        with np.errstate(over="ignore"):
            return array.astype(dtype)
    return None

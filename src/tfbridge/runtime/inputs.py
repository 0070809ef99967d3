"""Taking the values that users pass, where the intent is evident."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from tfbridge.dialects.tf.spelling import spell_dtype, spell_shape, spell_type
from tfbridge.errors import Error
from tfbridge.formats.stored_model import StoredSignature, TensorInfo
from tfbridge.ir import Array, Type
from tfbridge.ir.types import shapes_compatible


def spell_ports(ports: Mapping[str, TensorInfo]) -> str:
    return ", ".join(f"{name}: {spell_type(each.type)}" for name, each in ports.items())


def completed(
    name: str, signature: StoredSignature, positional: Sequence[Any], arrays: dict[str, Any]
) -> dict[str, Any]:
    """A value for each input of a signature, from those of a call and the defaults."""
    inputs = signature.inputs
    if len(positional) == len(inputs) == 1 and not arrays:
        return dict(zip(inputs, positional, strict=True))
    takes = f"it takes {spell_ports(inputs) or 'none'}"
    if positional:
        raise Error(f"give the inputs of the signature '{name}' by name; {takes}")
    for key in arrays.keys() - inputs.keys():
        raise Error(f"the signature '{name}' has no input '{key}'; {takes}")
    arrays = {**signature.defaults, **arrays}
    if missing := ", ".join(f"'{key}'" for key in inputs if key not in arrays):
        raise Error(f"the signature '{name}' lacks a value for {missing}; {takes}")
    return arrays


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

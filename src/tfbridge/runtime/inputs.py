"""Taking the values that users pass, where the intent is evident."""

import reprlib
from collections.abc import Mapping, Sequence
from functools import cache
from numbers import Number
from typing import Any

import numpy as np

from tfbridge.dialects.tf.spelling import spell_dtype, spell_shape, spell_type
from tfbridge.errors import InvalidInput
from tfbridge.formats.signature_defs import RAGGED
from tfbridge.formats.stored_model import StoredSignature, TensorInfo
from tfbridge.ir import Array, Type
from tfbridge.ir.types import shapes_compatible
from tfbridge.runtime.composites import Ragged, Sparse, ragged_components


def spell_ports(ports: Mapping[str, TensorInfo]) -> str:
    return ", ".join(f"{name}: {spell_type(each.type)}" for name, each in ports.items())


def completed(
    name: str, signature: StoredSignature, positional: Sequence[Any], arrays: dict[str, Any]
) -> dict[str, Any]:
    """A value for each input of a signature, from those of a call and the defaults."""
    inputs = signature.inputs
    if len(positional) == len(inputs) == 1 and not arrays:
        return dict(zip(inputs, positional, strict=True))
    if len(positional) == 1 and inputs and not arrays:
        whole = _spread(next(iter(signature.composite_inputs or inputs)), positional[0], signature)
        if whole.keys() == inputs.keys():
            return whole
    if positional:
        raise InvalidInput(f"give the inputs of the signature '{name}' by name; {_takes(inputs)}")
    arrays = {**signature.defaults, **by_flat_name(name, signature, arrays)}
    if missing := ", ".join(f"'{key}'" for key in inputs if key not in arrays):
        raise InvalidInput(f"the signature '{name}' lacks a value for {missing}; {_takes(inputs)}")
    return arrays


def by_flat_name(name: str, signature: StoredSignature, given: Mapping[str, Any]) -> dict[str, Any]:
    """Values for some inputs of a signature, with the ragged and sparse ones taken apart."""
    inputs, found = signature.inputs, dict[str, Any]()
    for key, value in given.items():
        for part, each in _spread(key, value, signature).items():
            if part not in inputs:
                raise InvalidInput(f"the signature '{name}' has no input '{key}'; {_takes(inputs)}")
            if part in found:
                raise InvalidInput(f"the signature '{name}' is given its input '{part}' twice")
            found[part] = each
    return found


def _takes(inputs: Mapping[str, TensorInfo]) -> str:
    return f"it takes {spell_ports(inputs) or 'none'}"


def _spread(key: str, value: Any, signature: StoredSignature) -> dict[str, Any]:
    """A ragged or sparse value as the inputs that are its arrays. Any other stays as it is."""
    inputs, composite = signature.inputs, signature.composite_inputs.get(key)
    if composite and composite.kind == RAGGED:
        shape, rank = inputs[composite.parts[0]].type.shape, len(composite.parts) - 1
        parts = ragged_components(value, rank, shape and shape[1:], f"the input '{key}'")
        return dict(zip(composite.parts, parts, strict=True))
    if composite:
        if not isinstance(value, Sparse):
            raise InvalidInput(f"the input '{key}' must be a tfbridge.Sparse")
        return dict(zip(composite.parts, value.components(), strict=True))
    if isinstance(value, (Ragged, Sparse)):
        # TensorFlow 2 forgets that `x` was composite, and names its arrays `x`, `x_1` and so on.
        parts = value.components()
        names = [key, *(f"{key}_{number}" for number in range(1, len(parts)))]
        if inputs.keys() >= set(names):
            return dict(zip(names, parts, strict=True))
    return {key: value}


def blank(shape: Sequence[int], type: Type) -> Array:
    """Zeros, or empty strings."""
    try:
        return np.full(shape, b"" if type.dtype == object else 0, type.dtype)
    except (TypeError, ValueError, MemoryError):
        raise InvalidInput(f"there can be no array of the shape {shape}") from None


def as_tensor(value: Any, type: Type, what: str) -> Array:
    """Floats may be of another width, and integers too if they fit. Strings become bytes.

    Python's numbers, like JSON's, have no dtype: 3 serves for a float, and 3.0 for an integer.
    """
    is_plain = isinstance(value, (list, tuple, bool, int, float, complex))
    try:
        array = _array(value, type.dtype, is_plain)
        converted = array if type.dtype == object else _numbers(array, type.dtype, is_plain)
        if converted is None or not shapes_compatible(array.shape, type.shape):
            dtype = getattr(value, "dtype", None)
            shown = spell_dtype(dtype if isinstance(dtype, np.dtype) else array.dtype)
            raise _Unfit(f"is {shown}{spell_shape(array.shape)}")
        if type.dtype.kind in "iu" and converted is not array and (converted != array).any():
            raise _Unfit(f"has {array.dtype} values beyond that")
    except _Unfit as fault:
        raise InvalidInput(f"{what} must be {spell_type(type)}, but {fault}") from None
    return converted


class _Unfit(Exception):
    """What is wrong with a value. The text continues "must be ..., but"."""


def _array(value: Any, dtype: np.dtype[Any], is_plain: bool) -> Array:
    if isinstance(value, (Ragged, Sparse)):
        raise _Unfit(f"is {type(value).__name__.lower()}")
    try:
        array = np.asarray(value, object if dtype.hasobject else None)
    except (ValueError, TypeError):
        raise _Unfit("is not a regular array") from None
    if dtype.hasobject:
        return _strings(array)
    if array.dtype == object:
        _expect_each(array, (Number, np.bool_))
    if is_plain and dtype.kind in "iu" and array.dtype.kind in "fO":
        return _integers(np.asarray(value, object), dtype)  # Floats would round the long ones.
    if array.dtype == object:
        try:
            return array.astype(complex if dtype.kind == "c" else float)
        except (TypeError, OverflowError):
            raise _Unfit("has numbers beyond that") from None
    return array


def _expect_each(array: Array, kinds: tuple[type, ...]) -> None:
    for number, item in enumerate(array.flat):
        if not isinstance(item, kinds):
            raise _stray(array, number)


def _stray(array: Array, number: int) -> _Unfit:
    item, place = array.flat[number], list(map(int, np.unravel_index(number, array.shape)))
    if isinstance(item, (list, tuple)):
        return _Unfit("is not a regular array")
    shown = "null (None)" if item is None else reprlib.repr(item)
    return _Unfit(f"has {shown} at {place}" if place else f"is {shown}")


def _integers(array: Array, dtype: np.dtype[Any]) -> Array:
    least, most = int(np.iinfo(dtype).min), int(np.iinfo(dtype).max)
    for number, item in enumerate(array.flat):
        if isinstance(item, complex) or not least <= item <= most or item != int(item):
            raise _stray(array, number)
    return array.astype(dtype)


def _strings(array: Array) -> Array:
    if set(map(type, array.flat)) <= {bytes}:
        return array
    _expect_each(array, (bytes, str))
    try:
        items = [bytes(s) if isinstance(s, bytes) else s.encode() for s in array.flat]
    except UnicodeEncodeError:
        raise _Unfit("has text that UTF-8 cannot hold; give it as bytes") from None
    return np.array(items, object).reshape(array.shape)


@cache  # NumPy works out a name each time, which costs more than a small model.
def number_kind(dtype: np.dtype[Any]) -> str:
    return next((kind for kind in ("int", "float", "complex", "bool") if kind in dtype.name), "")


def _numbers(array: Array, dtype: np.dtype[Any], is_plain: bool) -> Array | None:
    if array.dtype == dtype:
        return array
    given, wanted = number_kind(array.dtype), number_kind(dtype)
    widens = (given, wanted) in (("int", "float"), ("int", "complex"), ("float", "complex"))
    if given == wanted or (is_plain and (widens or not array.size)):
        with np.errstate(over="ignore"):
            return array.astype(dtype)
    return None

"""TensorProto and TensorShapeProto, to and from arrays and types."""

import math
from functools import cache
from typing import Any

import numpy as np

from tfbridge.dialects.tf import types
from tfbridge.errors import Error, Unsupported, plural
from tfbridge.formats import protos
from tfbridge.formats.protos import Message
from tfbridge.formats.varints import read_varints, varints
from tfbridge.ir import Array, FloatType, Shape, TensorType, Type

MAX_RANK = 32
MAX_ELEMENTS = 1 << 48
"""Of any declared tensor. One that repeats a single value takes no memory."""
MAX_PADDED_BYTES = 1 << 31
"""Of a tensor that a short list of values is padded to: what a protobuf could hold in full."""

# By NumPy's name: the field that lists the values, and the dtype that they have there.
_FIELDS = {
    "float32": ("float_val", "float32"),
    "float64": ("double_val", "float64"),
    "complex64": ("scomplex_val", "float32"),
    "complex128": ("dcomplex_val", "float64"),
    "float16": ("half_val", "uint16"),
    "bfloat16": ("half_val", "uint16"),
    "int64": ("int64_val", "int64"),
    "uint32": ("uint32_val", "uint32"),
    "uint64": ("uint64_val", "uint64"),
    "bool": ("bool_val", "bool"),
}
_FIXED_WIDTH_TAGS = {"float_val": bytes([5 << 3 | 2]), "double_val": bytes([6 << 3 | 2])}


def read_shape(proto: Message) -> Shape:
    if proto.unknown_rank:
        return None
    return tuple([None if dim.size < 0 else dim.size for dim in proto.dim])


def write_shape(proto: Message, shape: Shape) -> None:
    proto.SetInParent()
    proto.unknown_rank = shape is None
    for size in shape or ():
        proto.dim.add(size=-1 if size is None else size)


def read_type(dtype: int, shape: Message) -> TensorType:
    return TensorType(read_shape(shape), types.type_from_enum(dtype))


def static_type(dtype: int, shape: Message) -> TensorType:
    """The type of a tensor whose values are stored."""
    type = TensorType(read_shape(shape), types.without_ref(types.type_from_enum(dtype)))
    if not type.is_static:
        raise Error(f"a stored tensor needs a full shape, not {type}")
    if len(type.dims) > MAX_RANK or math.prod(filter(None, type.dims)) > MAX_ELEMENTS:
        raise Unsupported(f"a stored tensor is limited to {MAX_RANK} dimensions and 2^48 elements")
    return type


def is_array_element(element: Type) -> bool:
    """Resources and variants are TensorFlow's own objects, which no array holds."""
    return not isinstance(element, types.HandleType)


def to_array(proto: Message) -> Array:
    """Read-only. Strings are `bytes` objects, and a repeated value is a broadcast view."""
    return values_of(proto, static_type(proto.dtype, proto.tensor_shape))


def values_of(proto: Message, type: TensorType) -> Array:
    """As `to_array`, for a caller that has the `static_type` already."""
    if not is_array_element(type.element):
        raise Unsupported(f"a constant of {type.element} cannot be read as an array")
    if content := proto.tensor_content:
        values = _unpack(content, type)
    else:
        values = _listed_values(proto, type.element)[: type.size]
    if len(values) == type.size:
        (whole := values.reshape(type.dims)).flags.writeable = False
        return whole
    if len(values) == 0:
        values = types.zero_array(type.dtype).reshape(1)
    if len(values) == 1:
        return np.broadcast_to(values.reshape(()), type.dims)
    if type.size * type.dtype.itemsize > MAX_PADDED_BYTES:
        raise Unsupported(f"{plural(len(values), 'value')} would be padded to {type}, over 2 GiB")
    padded = np.full(type.size, values[-1:], type.dtype)
    padded[: len(values)] = values
    return np.broadcast_to(padded.reshape(type.dims), type.dims)


def _unpack(content: bytes, type: TensorType) -> Array:
    if type.element is types.string:
        lengths, start = read_varints(content, type.size)
        return split_strings(content, start, lengths)
    if len(content) != type.size * type.dtype.itemsize:
        raise Error(f"{plural(len(content), 'byte')} cannot be the contents of a {type}")
    return np.frombuffer(content, type.dtype)


def _listed_values(proto: Message, element: Type) -> Array:
    dtype = element.dtype
    if element is types.string:
        return np.fromiter(proto.string_val, object)
    if _is_small_float(element):
        return np.frombuffer(proto.float8_val, dtype)
    field, listed_as = _field_for(dtype)
    if listed_as is None:
        return np.fromiter(proto.int_val, np.int32).astype(dtype)
    if field == "half_val":
        return np.fromiter(proto.half_val, np.int32).astype(listed_as).view(dtype)
    values = np.fromiter(getattr(proto, field), listed_as)
    if dtype.kind == "c" and len(values) % 2:
        raise Error("a complex constant needs an even number of parts")
    return values.view(dtype)


@cache  # NumPy works out a name each time.
def _field_for(dtype: np.dtype[Any]) -> tuple[str, str | None]:
    return _FIELDS.get(dtype.name, ("int_val", None))


def _is_small_float(element: Type) -> bool:
    return isinstance(element, FloatType) and element.width <= 8


def from_array(array: Array, element: Type | None = None) -> Message:
    """`element` tells quantized integers from plain ones."""
    element = element or types.element_of(array.dtype)
    proto = protos.TensorProto(dtype=types.enum_from_type(element))
    write_shape(proto.tensor_shape, array.shape)
    is_splat = array.size > 0 and (array.size == 1 or not any(array.strides))
    values = np.asarray(array.flat[:1]) if is_splat else array
    if element is not types.string:
        values = np.ascontiguousarray(values, element.dtype)
        if is_splat and not any(values.tobytes()):
            return proto  # No values at all mean zeros.
        is_half = _FIELDS.get(values.dtype.name, ("",))[0] == "half_val"
        if not (is_splat or is_half or _is_small_float(element)):
            proto.tensor_content = values.tobytes()
            return proto
    list_values(proto, values, element)
    return proto


def list_values(proto: Message, array: Array, element: Type) -> None:
    """Writes every value to the field for its type, such as `float_val`."""
    if element is types.string:
        proto.string_val.extend(map(as_bytes, array.flat))
    elif _is_small_float(element):
        proto.float8_val = array.tobytes()
    else:
        values = np.ascontiguousarray(array).reshape(-1)
        field, listed_as = _field_for(values.dtype)
        values = values.view(listed_as) if listed_as else values
        if field in _FIXED_WIDTH_TAGS:  # Their packed form is their bytes: no Python floats.
            header = _FIXED_WIDTH_TAGS[field] + varints(values.nbytes)
            proto.MergeFromString(header + values.tobytes())
        else:
            getattr(proto, field).extend(values.tolist())


def as_bytes(item: Any) -> bytes:
    if not isinstance(item, (str, bytes)):
        raise Error(f"a tensor of strings cannot hold the {type(item).__name__} {item!r}")
    return item.encode() if isinstance(item, str) else bytes(item)


def split_strings(data: bytes, start: int, lengths: list[int]) -> Array:
    if start + sum(lengths) != len(data):
        raise Error("the lengths of the strings do not add up to their bytes")
    strings = np.empty(len(lengths), object)
    for number, length in enumerate(lengths):
        strings[number] = data[start : start + length]
        start += length
    return strings

"""The tensors of gRPC requests and replies."""

import math
from collections.abc import Mapping
from functools import cache, lru_cache

import numpy as np

from tfbridge.dialects.tf import types
from tfbridge.errors import Error, InvalidInput, Unsupported
from tfbridge.formats import tensors
from tfbridge.formats.protos import Message, message_class
from tfbridge.ir import Array, TensorType

_LONGEST_SHAPE_KEPT = 64
_enum_of = cache(types.enum_from_type)


def expect_within(size: int, limit: int) -> None:
    if size > limit:
        raise InvalidInput(f"the request's tensors take {size} bytes; the limit is {limit}")


def read_inputs(
    protos: Mapping[str, Message], declared: Mapping[str, TensorType], limit: int
) -> dict[str, Array]:
    """A few bytes can declare a huge tensor, so sizes are checked before any is made."""
    arrays, total = {}, 0
    for name, proto in protos.items():
        if name not in declared:
            known = ", ".join(declared) or "none"
            raise InvalidInput(f"the signature has no input '{name}'; it takes {known}")
        try:
            type, wanted = _static_type(proto), declared[name]
            if type.element != wanted.element:
                raise InvalidInput(f"its dtype must be {wanted.element}, not {type.element}")
            total += _expanded_bytes(proto, type)
            expect_within(total, limit)
            arrays[name] = np.asarray(tensors.values_of(proto, type), order="C")
        except Error as error:
            raise InvalidInput(f"in the input '{name}', {error}") from None
    return arrays


def _static_type(proto: Message) -> TensorType:
    if len(shape := proto.tensor_shape.SerializeToString()) > _LONGEST_SHAPE_KEPT:
        return tensors.static_type(proto.dtype, proto.tensor_shape)
    return _parsed_type(proto.dtype, shape)


@lru_cache(maxsize=1024)
def _parsed_type(dtype: int, shape: bytes) -> TensorType:
    return tensors.static_type(dtype, message_class("TensorShapeProto").FromString(shape))


def _expanded_bytes(proto: Message, type: TensorType) -> int:
    """A size of zero counts as one: results may keep the other sizes without it."""
    count = math.prod(filter(None, type.dims))
    if not proto.string_val:
        return count * type.dtype.itemsize
    repeats = max(count - len(proto.string_val), 0)
    return count * type.dtype.itemsize + repeats * sum(map(len, proto.string_val[-1:]))


def write_output(proto: Message, array: Array, declared: TensorType) -> None:
    """Clients read `float_val` and its kind, so `tensor_content` is never used."""
    if not tensors.is_array_element(declared.element):
        raise Unsupported("an output is a handle or a variant, which a reply cannot hold")
    is_as_declared = declared.dtype == array.dtype  # Only the declaration tells quantized types.
    element = declared.element if is_as_declared else types.element_of(array.dtype)
    proto.dtype = _enum_of(element)
    tensors.write_shape(proto.tensor_shape, array.shape)
    tensors.list_values(proto, array, element)

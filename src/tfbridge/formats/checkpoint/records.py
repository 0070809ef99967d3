"""One tensor as the bytes of a shard."""

from typing import NamedTuple

import numpy as np

from tfbridge.dialects.tf import types
from tfbridge.errors import Error, Unsupported
from tfbridge.formats import tensors
from tfbridge.formats.checkpoint.checksum import checksum, checksum_bytes
from tfbridge.formats.varints import read_varints, varints
from tfbridge.ir import Array, TensorType, Type


class Record(NamedTuple):
    """The stored bytes of one tensor, with its type and checksum."""

    type: TensorType
    data: bytes | memoryview
    checksum: int

    def decode(self) -> Array:
        """Numbers are a view of `data`, not a copy."""
        type = self.type
        if not tensors.is_array_element(type.element):
            raise Unsupported(f"it holds {type.element}, which no array can")
        if type.element is types.string:
            data = bytes(self.data)
            lengths, start = read_varints(data, type.size)
            # Four bytes of checksum lie between the lengths and the strings.
            values = tensors.split_strings(data, start + 4, lengths)
            found = checksum(_fixed_width(lengths), data[start:])
        elif len(self.data) != type.size * type.dtype.itemsize:
            raise Error(f"its {len(self.data)} bytes are not the size of a {type}")
        else:
            values, found = np.frombuffer(self.data, type.dtype), checksum(self.data)
        if found != self.checksum:
            raise Error("it fails its checksum, so the file is damaged")
        return values.reshape(type.dims)


def record_of(array: Array, element: Type | None = None) -> Record:
    """`element` tells quantized integers from plain ones."""
    type = TensorType(array.shape, element or types.element_of(array.dtype))
    if type.element is not types.string:
        data = np.ascontiguousarray(array, type.dtype).reshape(-1).view(np.uint8).data
        return Record(type, data, checksum(data))
    strings = [tensors.as_bytes(each) for each in array.flat]
    lengths = list(map(len, strings))
    fixed = _fixed_width(lengths)
    rest = checksum_bytes(fixed) + b"".join(strings)
    return Record(type, varints(*lengths) + rest, checksum(fixed, rest))


def _fixed_width(lengths: list[int]) -> bytes:
    """The lengths are stored as varints, but checked in this form."""
    return b"".join([n.to_bytes(8 if n >> 32 else 4, "little") for n in lengths])


def shard_name(prefix: object, number: int, count: int) -> str:
    return f"{prefix}.data-{number:05}-of-{count:05}"

"""The models of the "fast" tokenizers: FlatBuffers that hold double-array tries."""

from __future__ import annotations

import contextlib
import struct
from collections.abc import Callable, Iterator
from typing import TypeVar

import numpy as np
from flatbuffers.table import Table
from numpy.typing import DTypeLike

from tfbridge.dialects.tf.calling import Invalid
from tfbridge.ir import Array
from tfbridge.kernels.numpy_registry import decoder

T = TypeVar("T")

ROOT = 0
_LABEL, _HAS_VALUE, _IS_FAR, _VALUE = 0x800000FF, 0x100, 0x200, 0x7FFFFFFF


@contextlib.contextmanager
def reading_model() -> Iterator[None]:
    """An offset in a model may point anywhere."""
    try:
        yield
    except (IndexError, TypeError, ValueError, struct.error):
        raise Invalid("has a damaged model") from None


def model_reader(read: Callable[[FlatTable], T], constant: Array | None) -> Callable[[Array], T]:
    """For a planner. A large model comes as a weight, not a constant, so the last one is kept."""
    last: tuple[bytes, T] | None = None

    def reader(model: Array) -> T:
        nonlocal last
        data, found = model.tobytes(), last
        if found is None or found[0] != data:
            with reading_model():
                last = found = data, read(FlatTable(data))
        return found[1]

    return decoder(constant, reader)


class FlatTable:
    """A FlatBuffer's table, whose fields are read by number. An absent one is zero or empty."""

    def __init__(self, data: bytes) -> None:
        self._data = data
        self._table = Table(data, Table(data, 0).Indirect(0))

    def _offset(self, field: int) -> int:
        return int(self._table.Offset(4 + 2 * field))

    def number(self, field: int, dtype: DTypeLike) -> int:
        at = self._offset(field)
        return int(np.frombuffer(self._data, dtype, 1, self._table.Pos + at)[0]) if at else 0

    def vector(self, field: int, dtype: DTypeLike) -> Array:
        if not (at := self._offset(field)):
            return np.frombuffer(b"", dtype)
        return np.frombuffer(self._data, dtype, self._table.VectorLen(at), self._table.Vector(at))

    def string(self, field: int) -> bytes:
        return self.vector(field, np.uint8).tobytes()

    def string_at(self, field: int, index: int) -> bytes:
        """From a vector of strings."""
        return bytes(self._table.String(self._table.Vector(self._offset(field)) + 4 * index))


class Trie:
    """A double array: a byte leads from a node to its base xor the byte, if that has the label."""

    def __init__(self, units: Array) -> None:
        offsets = units >> 10 << (units & _IS_FAR != 0).astype(np.uint32) * 8
        bases, labels = np.arange(len(units), dtype=np.uint32) ^ offsets, units & _LABEL
        values = np.full(len(units), -1, np.int32)
        is_inner = labels <= 0xFF
        ends_key = is_inner & (units & _HAS_VALUE != 0)
        values[ends_key] = units[bases[ends_key]] & _VALUE
        self._inner_bases = bases[is_inner & (offsets != 0)]
        # Python indexes a memory view much faster than an array.
        self._bases, self._labels, self.values = bases.data, labels.data, values.data
        """The value of the key that ends at each node, or -1."""

    def walk(self, node: int, text: bytes) -> int | None:
        for byte in text:
            if self._labels[node := self._bases[node] ^ byte] != byte:
                return None
        return node

    def longest_matches(self, root: int, data: Array, at: Array, ends: Array) -> Array:
        """For stretches of `data`, none empty: the value of the longest key in each, or -1."""
        bases, labels, values = map(np.asarray, (self._bases, self._labels, self.values))
        found, lanes, nodes = np.full(len(at), -1), np.arange(len(at)), np.full(len(at), root)
        while len(lanes):
            byte = data.take(at)
            nodes = bases.take(nodes) ^ byte
            is_edge, value = labels.take(nodes) == byte, values.take(nodes)
            keys = (is_edge & (value >= 0)).nonzero()[0]
            found[lanes.take(keys)] = value.take(keys)
            going = (is_edge & ((at := at + 1) < ends)).nonzero()[0]
            lanes, nodes, at, ends = (each.take(going) for each in (lanes, nodes, at, ends))
        return found

    def has_byte(self, byte: int) -> bool:
        """Whether any key holds it."""
        return bool((np.asarray(self._labels)[self._inner_bases ^ byte] == byte).any())

"""Lookup tables. A handle holds its table, for the old string handles as for resources."""

from __future__ import annotations

import math
from collections.abc import Hashable, Iterable, Sequence
from itertools import repeat
from typing import Any

import numpy as np

from tfbridge.dialects.tf import traits
from tfbridge.dialects.tf.calling import Invalid
from tfbridge.dialects.tf.dimensions import check_rank, spell
from tfbridge.formats.vocabularies import vocabulary_lines
from tfbridge.ir import Array, Operation, from_bytes, to_bytes
from tfbridge.ir.locations import NameLoc
from tfbridge.kernels.common.expectations import expect, expect_shape
from tfbridge.kernels.common.operands import DType
from tfbridge.kernels.context import TABLE, HostContext, shared_name
from tfbridge.kernels.numpy.operands import bounded, items, quoted, scalar, zeros
from tfbridge.kernels.numpy.state.buckets import Buckets
from tfbridge.kernels.numpy.text.numerals import read_numbers
from tfbridge.kernels.numpy_registry import boxed, numpy_kernel, object_array

_LINE_NUMBER, _WHOLE_LINE = -1, -2
_NAMING = ("container", "shared_name", "use_node_name_sharing")


class Table:
    """A mutable table. A key or value that is a vector is kept as a tuple."""

    is_mutable = True

    def __init__(
        self,
        key_dtype: DType,
        value_dtype: DType,
        value_shape: tuple[int, ...] = (),
        key_shape: tuple[int, ...] = (),
    ) -> None:
        check_rank(value_shape, "values", 0, 1)
        check_rank(key_shape, "keys", 0, 1)
        is_known = value_shape is not None and None not in value_shape
        expect(is_known, "needs to know the shape of its values")
        self.key_dtype, self.value_dtype = key_dtype, value_dtype
        self.key_shape, self.value_shape = key_shape, value_shape
        self.entries: dict[Hashable, Any] = {}

    @property
    def size(self) -> int:
        return len(self.entries)

    def _keys(self, keys: Array) -> tuple[list[Any], tuple[int, ...]]:
        """The keys, and the shape of the values that go with them."""
        rank = keys.ndim - len(self.key_shape)
        expect_shape(keys, keys.shape[: max(rank, 0)] + self.key_shape, "keys")
        listed = _listed(keys, self.key_dtype, self.key_shape, "keys")
        return listed, keys.shape[:rank] + self.value_shape

    def _values(self, values: Array) -> list[Any]:
        return _listed(values, self.value_dtype, self.value_shape, "values")

    def _pairs(self, keys: Array, values: Array) -> list[tuple[Any, Any]]:
        listed, shape = self._keys(keys)
        expect_shape(values, shape, "values")
        return list(zip(listed, self._values(values), strict=True))

    def find(self, keys: Array, default: Array) -> Array:
        """The default is one value, or one for each key."""
        listed, shape = self._keys(keys)
        if default.shape != shape:
            expect_shape(default, self.value_shape, "a default")
        defaults = self._values(default)
        each_default = defaults if default.shape == shape else repeat(defaults[0])
        found = map(self.entries.get, listed, each_default)
        if self.value_shape:
            return np.array(list(found), self.value_dtype).reshape(shape)
        return np.fromiter(found, self.value_dtype, len(listed)).reshape(shape)

    def insert(self, keys: Array, values: Array) -> None:
        self.entries.update(self._pairs(keys, values))

    def remove(self, keys: Array) -> None:
        for key in self._keys(keys)[0]:
            self.entries.pop(key, None)

    def load(self, keys: Array, values: Array) -> None:
        self.entries = dict(self._pairs(keys, values))

    def export(self) -> tuple[Array, Array]:
        size = len(self.entries)
        keys = np.array(list(self.entries), self.key_dtype).reshape(size, *self.key_shape)
        values = np.array(list(self.entries.values()), self.value_dtype)
        return keys, values.reshape(size, *self.value_shape)


def _listed(array: Array, dtype: DType, shape: tuple[int, ...], what: str) -> list[Any]:
    if array.dtype != dtype:
        held, given = (str(each).replace("object", "string") for each in (dtype, array.dtype))
        raise Invalid(f"got {what} of {given} for a table with {what} of {held}")
    return list(map(tuple, array.reshape(-1, *shape).tolist())) if shape else items(array)


class StaticTable(Table):
    """A table that is filled once."""

    is_mutable = False
    is_initialized = False

    def _expect_initialized(self) -> None:
        expect(self.is_initialized, "reads a table that is empty until its initializer has run")

    def find(self, keys: Array, default: Array) -> Array:
        self._expect_initialized()
        return super().find(keys, default.reshape(-1)[:1].reshape(()) if default.size else default)

    def insert(self, keys: Array, values: Array) -> None:
        raise Invalid("cannot add to a static table")

    def remove(self, keys: Array) -> None:
        raise Invalid("cannot remove from a static table")

    def load(self, keys: Array, values: Array) -> None:
        pairs = self._pairs(keys, values)
        if len(entries := dict(pairs)) < len(pairs):
            for key, value in pairs:
                expect(entries[key] == value, f"got two values for the key {quoted(key)}")
        if self.is_initialized:
            expect(len(entries) == len(self.entries), "fills a table that already holds other data")
        else:
            self.entries, self.is_initialized = entries, True

    def export(self) -> tuple[Array, Array]:
        self._expect_initialized()
        return super().export()


class DenseTable(Table):
    """A table whose buckets are imported and exported. `entries` is an index of them."""

    def __init__(
        self,
        reserved: Sequence[Array],
        value_dtype: DType,
        value_shape: tuple[int, ...],
        buckets: int,
        load_factor: float,
    ) -> None:
        super().__init__(reserved[0].dtype, value_dtype, value_shape, reserved[0].shape)
        expect(0 < load_factor < 1, f"needs a load factor between 0 and 1, not {load_factor}")
        expect(buckets >= 4 and buckets.bit_count() == 1, "needs 4, 8, 16, ... buckets")
        expect_shape(reserved[-1], self.key_shape, "a deleted key")
        self._reserved = [Table._keys(self, key)[0][0] for key in reserved]
        expect(
            len(set(self._reserved)) == len(reserved), "needs empty and deleted keys that differ"
        )
        self._load_factor, self._may_be_misplaced = np.float32(load_factor), False
        self._refill(buckets, [])

    @property
    def size(self) -> int:
        return self._buckets.size

    def _keys(self, keys: Array) -> tuple[list[Any], tuple[int, ...]]:
        listed, shape = super()._keys(keys)
        is_free = set(self._reserved).isdisjoint(listed)
        expect(is_free, "got the table's empty key or its deleted key")
        return listed, shape

    def _refill(self, count: int, pairs: list[tuple[Any, Any]]) -> None:
        bounded(count, *self.value_shape)
        empty, (zero,) = self._reserved[0], self._values(zeros(self.value_shape, self.value_dtype))
        self._buckets = Buckets([empty] * count, [zero] * count, empty, self._reserved[-1])
        for pair in pairs:
            self._buckets.insert(*pair)
        self.entries = dict(pairs)

    def _placed(self) -> Buckets:
        """Imported keys that probing would miss are moved. Look-ups alone need no such check."""
        if self._may_be_misplaced:
            self._may_be_misplaced, count = False, len(self._buckets.keys)
            if count.bit_count() != 1 or None in map(self._buckets.find, self.entries):
                self._refill(max(1 << (count - 1).bit_length(), 4), list(self._buckets.items()))
        return self._buckets

    def _index(self, keys: Iterable[Any]) -> None:
        for key in keys:
            if (place := self._buckets.find(key)) is None:
                self.entries.pop(key, None)
            else:
                self.entries[key] = self._buckets.values[place]

    def insert(self, keys: Array, values: Array) -> None:
        pairs, count = self._pairs(keys, values), len(self._placed().keys)
        while self.size + len(pairs) > count * self._load_factor:
            count *= 2
        if count > len(self._buckets.keys):
            self._refill(count, list(self._buckets.items()))
        for pair in pairs:
            self._buckets.insert(*pair)
        self.entries.update(pairs)

    def remove(self, keys: Array) -> None:
        listed, buckets = self._keys(keys)[0], self._placed()
        for key in listed:
            buckets.remove(key)
        self._index(listed)

    def load(self, keys: Array, values: Array) -> None:
        check_rank(keys.shape, "keys", 1, 2)
        for array, shape in (keys, self.key_shape), (values, self.value_shape):
            if array.size != len(keys) * math.prod(shape):
                raise Invalid(f"cannot fill {len(keys)} buckets from {spell(array.shape)}")
        listed = _listed(keys, self.key_dtype, self.key_shape, "keys")
        self._buckets = Buckets(listed, self._values(values), self._reserved[0], self._reserved[-1])
        self.entries, self._may_be_misplaced = dict(self._buckets.items()), True
        if len(self.entries) < self._buckets.size:  # Of a key's buckets, the first probed counts.
            self._placed()
            self._index(list(self.entries))

    def export(self) -> tuple[Array, Array]:
        buckets = self._placed()
        keys = np.array(buckets.keys, self.key_dtype).reshape(len(buckets.keys), -1)
        return keys, np.array(buckets.values, self.value_dtype).reshape(len(keys), -1)


def _is_in_main_graph(op: Operation) -> bool:
    """A node in a function is named `node@function`."""
    names = [each.name for each in op.location.walk() if isinstance(each, NameLoc)]
    return bool(names) and not any("@" in name for name in names)


def _handle(context: HostContext, op: Operation, fresh: Table) -> Array:
    """A table starts from the checkpoint. Else an anonymous one in a function is always new."""
    stored = context.first_contents(shared_name(op))
    if op.name in traits.ANONYMOUS_TABLE and not stored and not _is_in_main_graph(op):
        return boxed(fresh)

    def restored() -> Table:
        if stored:
            fresh.load(*stored)
        return fresh

    table = context.resource((TABLE, shared_name(op)), restored)
    if len({(type(each), each.key_dtype, each.value_dtype) for each in (table, fresh)}) > 1:
        raise Invalid(f"shares the name {shared_name(op)!r} with a table of another type")
    return boxed(table)


def table_of(handle: Array) -> Table:
    if handle.size != 1 or not isinstance(table := handle.item(), Table):
        raise Invalid("needs the handle of a lookup table")
    return table


@numpy_kernel("HashTable", "HashTableV2", "AnonymousHashTable", ignores=_NAMING)
def static_table(
    context: HostContext, op: Operation, *, key_dtype: DType, value_dtype: DType
) -> Array:
    return _handle(context, op, StaticTable(key_dtype, value_dtype))


@numpy_kernel(
    *("MutableHashTable", "MutableHashTableV2", "AnonymousMutableHashTable"),
    *("MutableHashTableOfTensors", "MutableHashTableOfTensorsV2"),
    "AnonymousMutableHashTableOfTensors",
    ignores=_NAMING,
)
def mutable_table(
    context: HostContext,
    op: Operation,
    *,
    key_dtype: DType,
    value_dtype: DType,
    value_shape: tuple[int, ...] = (),
) -> Array:
    return _handle(context, op, Table(key_dtype, value_dtype, value_shape))


@numpy_kernel(
    *("MutableDenseHashTable", "MutableDenseHashTableV2", "AnonymousMutableDenseHashTable"),
    ignores=_NAMING,
)
def dense_table(
    context: HostContext,
    op: Operation,
    *reserved: Array,
    value_dtype: DType,
    value_shape: tuple[int, ...],
    initial_num_buckets: int,
    max_load_factor: float,
) -> Array:
    table = DenseTable(reserved, value_dtype, value_shape, initial_num_buckets, max_load_factor)
    return _handle(context, op, table)


@numpy_kernel("LookupTableFind", "LookupTableFindV2")
def find(handle: Array, keys: Array, default: Array) -> Array:
    return table_of(handle).find(keys, default)


@numpy_kernel("LookupTableInsert", "LookupTableInsertV2")
def insert(handle: Array, keys: Array, values: Array) -> None:
    table_of(handle).insert(keys, values)


@numpy_kernel("LookupTableRemoveV2")
def remove(handle: Array, keys: Array) -> None:
    table_of(handle).remove(keys)


@numpy_kernel("LookupTableSize", "LookupTableSizeV2")
def size(handle: Array) -> int:
    return table_of(handle).size


@numpy_kernel("LookupTableImport", "LookupTableImportV2", "InitializeTable", "InitializeTableV2")
def load(handle: Array, keys: Array, values: Array) -> None:
    table_of(handle).load(keys, values)


@numpy_kernel("LookupTableExport", "LookupTableExportV2")
def export(handle: Array) -> tuple[Array, Array]:
    return table_of(handle).export()


def _column(lines: list[bytes], index: int, delimiter: bytes, offset: int, dtype: DType) -> Array:
    if index == _LINE_NUMBER:
        expect(dtype == np.int64, "can number lines only as int64")
        return np.arange(len(lines)) + offset
    expect(index >= _WHOLE_LINE, f"has no column {index}")
    if index != _WHOLE_LINE:
        records = [line.split(delimiter) for line in lines]
        for number, record in enumerate(records, 1):
            if index >= len(record):
                raise Invalid(f"needs {index + 1} columns, but line {number} has {len(record)}")
        lines = [record[index] for record in records]
    if dtype.hasobject:
        return object_array(lines)
    numbers = read_numbers(lines, dtype)  # TensorFlow adds the offset to no other type of column.
    return (numbers + np.int64(offset)).astype(dtype) if dtype == np.int32 else numbers


@numpy_kernel("InitializeTableFromTextFile", "InitializeTableFromTextFileV2")
def load_text_file(
    context: HostContext,
    op: Operation,
    handle: Array,
    filename: Array,
    *,
    key_index: int,
    value_index: int,
    vocab_size: int,
    delimiter: str,
    offset: int,
) -> None:
    table, path, separator = table_of(handle), scalar(filename, "a file name"), to_bytes(delimiter)
    expect(len(separator) == 1, f"needs a delimiter of one byte, not {delimiter!r}")
    if isinstance(table, StaticTable) and table.is_initialized:
        return
    lines = vocabulary_lines(op, context.read_file(path), from_bytes(path), vocab_size)
    keys = _column(lines, key_index, separator, offset, table.key_dtype)
    table.load(keys, _column(lines, value_index, separator, offset, table.value_dtype))

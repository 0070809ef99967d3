"""Reading the features of a batch of tf.Examples, a column at a time.

Python needs microseconds to reach into one message. But messages laid end to end parse as one, so
the whole batch is parsed at once, with a random marker after each part to show where it ends. If
the markers do not add up, the parts are parsed one by one.
"""

from __future__ import annotations

import secrets
from collections.abc import Sequence
from functools import cache
from itertools import repeat
from typing import NamedTuple

import numpy as np
from google.protobuf.message import DecodeError

from tfbridge.dialects.tf.calling import Invalid
from tfbridge.formats import protos
from tfbridge.formats.protos import Message
from tfbridge.ir import Array
from tfbridge.kernels.common.operands import DType
from tfbridge.kernels.numpy import rows
from tfbridge.kernels.numpy.operands import quoted

_LISTS: dict[DType, str] = {
    np.dtype(object): "bytes_list",
    np.dtype(np.float32): "float_list",
    np.dtype(np.int64): "int64_list",
}
_MARK = secrets.token_hex(8).encode()
_MARKS = {
    "bytes_list": _MARK,
    "float_list": (2**23 + secrets.randbits(23)) * 2.0**-140,
    "int64_list": -(2**62) - secrets.randbits(62),
}


class Column(NamedTuple):
    """One feature of a batch: all its values, and how many each example has."""

    values: Array
    lengths: Array


@cache
def _example_marker() -> bytes:
    example = protos.MergedExamples(features={"feature": {"key": [_MARK], "value": [_MARK]}})
    return bytes(example.SerializeToString())


@cache
def _feature_marker(kind: str) -> bytes:
    return bytes(protos.MergedFeatures(**{kind: {"value": [_MARKS[kind]]}}).SerializeToString())


def parsed(kind: str, data: bytes, what: str) -> Message:
    try:
        return protos.message_class(kind).FromString(data)
    except DecodeError:
        raise Invalid(f"cannot parse {quoted(data)} as {what}") from None


def _entries_at_once(examples: Sequence[bytes]) -> tuple[list[bytes], list[bytes]]:
    try:
        merged = protos.message_class("MergedExamples")
        entries = merged.FromString(_example_marker().join([*examples, b""])).features.feature
    except DecodeError:
        return [], []
    return entries.key[:], entries.value[:]


def _entries_in_turn(examples: Sequence[bytes], field: str) -> tuple[list[bytes], list[bytes]]:
    kind = "RawExample" if field == "features" else "RawSequenceExample"
    keys, values = [], []
    for example in examples:
        entries = getattr(parsed(kind, example, "a tf.Example"), field).entry
        keys += [*(entry.key for entry in entries), _MARK]
        values += [*(entry.value for entry in entries), _MARK]
    return keys, values


def _by_position(
    entries: tuple[list[bytes], list[bytes]], batch: int, wanted: Sequence[bytes]
) -> dict[bytes, list[bytes | None]] | None:
    """For examples that all list the same keys in the same order, as one writer's often do."""
    keys, values = entries
    width = len(keys) // (batch or 1)
    first, ends = keys[:width], values[width - 1 :: width or 1]
    if len(keys) != len(values) or first[-1:] != [_MARK] or first.count(_MARK) > 1:
        return None
    if keys != first * batch or ends.count(_MARK) != batch:
        return None
    places = {key: place for place, key in enumerate(first)}
    return {
        key: [*values[places[key] :: width]] if key in places else [None] * batch for key in wanted
    }


def _by_key(
    entries: tuple[list[bytes], list[bytes]], batch: int, wanted: Sequence[bytes]
) -> dict[bytes, list[bytes | None]] | None:
    keys, values = entries
    numbers = {key: number for number, key in enumerate(dict.fromkeys([_MARK, *wanted]))}
    columns = np.fromiter(map(numbers.get, keys, repeat(-1)), np.int64, len(keys))
    ends = columns == 0
    if len(keys) != len(values) or np.count_nonzero(ends) != batch or not ends[-1:].all():
        return None
    table = np.empty((len(numbers) + 1, batch), object)
    table[columns, ends.cumsum() - ends] = np.fromiter(values, object, len(values))
    found = dict(zip(numbers, table.tolist(), strict=False))
    return found if found[_MARK].count(_MARK) == batch else None


def features_by_key(
    examples: Sequence[bytes], wanted: Sequence[bytes], field: str = "features"
) -> dict[bytes, list[bytes | None]]:
    """Each example's serialized feature, or feature list, under each key. The last one counts."""
    found = None
    if field == "features":
        batch = _entries_at_once(examples), len(examples), wanted
        found = _by_position(*batch) or _by_key(*batch)
    found = found or _by_key(_entries_in_turn(examples, field), len(examples), wanted)
    assert found is not None
    return found


def _values(data: bytes, dtype: DType, key: bytes) -> Array:
    lists = parsed("MergedFeatures", data, "a feature")
    for field, _ in lists.ListFields():
        if field.name != _LISTS[dtype]:
            raise Invalid(f"needs {quoted(key)} as {_LISTS[dtype]}, but it is {field.name}")
    values = getattr(lists, _LISTS[dtype]).value
    return (
        np.fromiter(values[:], dtype, len(values)) if dtype.hasobject else np.array(values, dtype)
    )


def _split_at_marks(values: Array, mark: object, count: int) -> Column | None:
    if len(values) == 2 * count and values[1::2].tolist().count(mark) == count:
        return Column(values[::2].copy(), np.ones(count, np.int64))
    is_mark = values == np.array(mark, values.dtype)
    if len(ends := is_mark.nonzero()[0]) != count:
        return None
    lengths = ends.copy()
    lengths[1:] -= ends[:-1] + 1
    return Column(values[~is_mark], lengths)


def read_column(features: Sequence[bytes | None], dtype: DType, key: bytes) -> Column:
    if dtype not in _LISTS:
        raise Invalid(f"cannot read {quoted(key)} as {dtype}")
    kind, parts = _LISTS[dtype], [feature or b"" for feature in features]
    if len(parts) == 1:
        values = _values(parts[0], dtype, key)
        return Column(values, np.array([len(values)], np.int64))
    values = _values(_feature_marker(kind).join([*parts, b""]), dtype, key)
    if column := _split_at_marks(values, _MARKS[kind], len(parts)):
        return column
    each = [_values(part, dtype, key) for part in parts]
    return Column(np.concatenate([np.empty(0, dtype), *each]), rows.lengths_of(each))

"""Parsing tf.Example and tf.SequenceExample. Names of examples are only for TensorFlow's errors."""

from __future__ import annotations

import json
import math
import struct
from collections.abc import Collection, Sequence
from itertools import chain
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from tfbridge.dialects.tf.calling import Invalid
from tfbridge.dialects.tf.dimensions import check_rank, spell
from tfbridge.formats import protos
from tfbridge.formats.protos import Message
from tfbridge.formats.varints import varints
from tfbridge.ir import Array, Shape, to_bytes
from tfbridge.kernels.common.expectations import expect, expect_shape
from tfbridge.kernels.common.operands import DType
from tfbridge.kernels.numpy import rows
from tfbridge.kernels.numpy.operands import bounded, items, mapped, quoted, zeros
from tfbridge.kernels.numpy.parsing.features import Column, features_by_key, parsed, read_column
from tfbridge.kernels.numpy_registry import numpy_kernel

Keys: TypeAlias = Array | Sequence[Array] | Sequence[str]
Results: TypeAlias = list[list[Array]]
"""For each list of results of the op, a tensor for each key."""


class _FeatureSpec(NamedTuple):
    """For each key: its dtype if sparse or ragged; if dense, its shape and default or dtype."""

    sparse: list[tuple[Any, ...]]
    dense: list[tuple[Any, ...]]
    ragged: list[tuple[Any, ...]]

    def keys(self) -> list[bytes]:
        return [each[0] for each in chain(*self)]


def _keys(keys: Keys) -> list[bytes]:
    """The versions of the ops take them as a vector, as scalars or as an attribute."""
    if isinstance(keys, np.ndarray):
        return items(keys)
    return [to_bytes(key) if isinstance(key, str) else key.item() for key in keys]


def _keyed(keys: Keys, *details: Sequence[Any]) -> list[tuple[Any, ...]]:
    listed = _keys(keys)
    expect(all(len(each) == len(listed) for each in details), "needs a type for each of its keys")
    return list(zip(listed, *details, strict=True))


def _transposed(groups: Sequence[Sequence[Array]], width: int) -> Results:
    return [[group[number] for group in groups] for number in range(width)]


def _known(shape: Shape, key: bytes) -> tuple[int, ...]:
    if shape is None or None in shape:
        raise Invalid(f"needs to know the shape of {quoted(key)}, but for its first dimension")
    return tuple(size or 0 for size in shape)


def _miscounted(key: bytes, lengths: Array, wrong: Array, shape: Shape, noun: str) -> Invalid:
    place = int(wrong.argmax())
    found = f"{noun} {place} has {lengths[place]} values"
    return Invalid(f"needs {quoted(key)} in the shape {spell(shape)}, but {found}")


def _padded(column: Column, filler: Array) -> Array:
    width = int(column.lengths.max(initial=0))
    padded = np.full(bounded(len(column.lengths), width), filler.reshape(()))
    padded[np.arange(width) < column.lengths[:, None]] = column.values
    return padded


def _dense(features: list[bytes | None], key: bytes, shape: Shape, default: Array) -> Array:
    values, lengths = column = read_column(features, default.dtype, key)
    if shape and shape[0] is None:
        stride = math.prod(inner := _known(shape[1:], key))
        expect(default.size == 1, f"needs one value to pad {quoted(key)} with")
        if (wrong := lengths % stride if stride else lengths).any():
            raise _miscounted(key, lengths, wrong != 0, shape, "example")
        padded = _padded(column, default)
        return padded.reshape(len(features), padded.shape[1] // (stride or 1), *inner)
    size = math.prod(sizes := _known(shape, key))
    if default.size:
        expect_shape(default, sizes, "a default")
    if all(features) and not np.count_nonzero(lengths != size):
        return values.reshape(len(features), *sizes)
    present = np.fromiter(map(bool, features), bool, len(features))
    if (wrong := present & (lengths != size)).any():
        raise _miscounted(key, lengths, wrong, shape, "example")
    if not default.size:
        raise Invalid(f"needs {quoted(key)}, which example {present.argmin()} lacks")
    dense = np.full(bounded(len(features), *sizes), default)
    dense[present] = values.reshape(-1, *sizes)
    return dense


def _batch(serialized: Array, names: Array | None = None) -> list[bytes]:
    check_rank(serialized.shape, "examples", 0, 1)
    if names is not None and names.size > 1:
        expect_shape(names, serialized.shape, "names")
    return items(serialized)


def _unbatched(indices: Array, values: Array, shape: Array) -> tuple[Array, Array, Array]:
    return indices[:, 1:], values, shape[1:]


def _parse_features(serialized: Array, wanted: _FeatureSpec, names: Array | None = None) -> Results:
    found = features_by_key(_batch(serialized, names), wanted.keys())
    sparse = [rows.as_sparse(*read_column(found[key], dtype, key)) for key, dtype in wanted.sparse]
    dense = [_dense(found[key], key, shape, default) for key, shape, default in wanted.dense]
    columns = [read_column(found[key], dtype, key) for key, dtype in wanted.ragged]
    ragged = [(values, rows.splits_of(lengths)) for values, lengths in columns]
    if not serialized.ndim:
        sparse, dense = [_unbatched(*each) for each in sparse], [each[0, ...] for each in dense]
    return [*_transposed(sparse, 3), dense, *_transposed(ragged, 2)]


@numpy_kernel("ParseExampleV2")
def parse_example(
    serialized: Array,
    names: Array | None,
    sparse_keys: Keys,
    dense_keys: Keys,
    ragged_keys: Keys,
    defaults: list[Array],
    *,
    sparse_types: Sequence[DType],
    dense_shapes: Sequence[Shape],
    ragged_value_types: Sequence[DType] = (),
) -> Results:
    wanted = _FeatureSpec(
        _keyed(sparse_keys, sparse_types),
        _keyed(dense_keys, dense_shapes, defaults),
        _keyed(ragged_keys, ragged_value_types),
    )
    return _parse_features(serialized, wanted, names)


@numpy_kernel("ParseExample")
def parse_example_v1(
    serialized: Array,
    names: Array,
    sparse_keys: Keys,
    dense_keys: Keys,
    defaults: list[Array],
    *,
    sparse_types: Sequence[DType],
    dense_shapes: Sequence[Shape],
) -> Results:
    check_rank(serialized.shape, "examples", 1)
    sparse, dense = _keyed(sparse_keys, sparse_types), _keyed(dense_keys, dense_shapes, defaults)
    return _parse_features(serialized, _FeatureSpec(sparse, dense, []), names)


@numpy_kernel("ParseSingleExample")
def parse_single_example(
    serialized: Array,
    defaults: list[Array],
    *,
    sparse_keys: Keys,
    dense_keys: Keys,
    sparse_types: Sequence[DType],
    dense_shapes: Sequence[Shape],
) -> Results:
    check_rank(serialized.shape, "an example", 0)
    sparse, dense = _keyed(sparse_keys, sparse_types), _keyed(dense_keys, dense_shapes, defaults)
    return _parse_features(serialized, _FeatureSpec(sparse, dense, []))


def _steps(lists: list[bytes | None], dtype: DType, key: bytes) -> tuple[Column, Array]:
    """A row for each step of each example, and how many steps each example has."""
    steps = [parsed("RawFeatureList", each or b"", "a feature list").feature[:] for each in lists]
    return read_column(list(chain(*steps)), dtype, key), rows.lengths_of(steps)


def _sparse_steps(column: Column, counts: Array) -> tuple[Array, Array, Array]:
    inner, values, (_, width) = rows.as_sparse(*column)
    outer, _, shape = rows.as_sparse(column.lengths, counts)
    return np.column_stack([outer[inner[:, 0]], inner[:, 1]]), values, np.append(shape, width)


def _dense_steps(column: Column, counts: Array, shape: Shape, key: bytes) -> tuple[Array, Array]:
    size = math.prod(sizes := _known(shape, key))
    if (wrong := column.lengths != size).any():
        raise _miscounted(key, column.lengths, wrong, shape, "step")
    padded = _padded(Column(column.values, counts * size), zeros((), column.values.dtype))
    return padded.reshape(len(counts), counts.max(initial=0), *sizes), counts


def _parse_lists(serialized: Array, wanted: _FeatureSpec, optional: Collection[bytes]) -> Results:
    found = features_by_key(_batch(serialized), wanted.keys(), "feature_lists")
    for key, _, _ in wanted.dense:
        if key not in optional and None in found[key]:
            raise Invalid(f"needs {quoted(key)}, which example {found[key].index(None)} lacks")
    sparse = [_sparse_steps(*_steps(found[key], dtype, key)) for key, dtype in wanted.sparse]
    dense = [
        _dense_steps(*_steps(found[key], dtype, key), shape, key)
        for key, shape, dtype in wanted.dense
    ]
    ragged = [
        (values, rows.splits_of(counts), rows.splits_of(lengths))
        for (values, lengths), counts in (_steps(found[k], dtype, k) for k, dtype in wanted.ragged)
    ]
    if not serialized.ndim:
        sparse = [_unbatched(*each) for each in sparse]
        dense = [(values[0], counts.reshape(())) for values, counts in dense]
    return [*_transposed(sparse, 3), *_transposed(dense, 2), *_transposed(ragged, 3)]


@numpy_kernel("ParseSequenceExampleV2")
def parse_sequence_example(
    serialized: Array,
    names: Array,
    context_sparse_keys: Keys,
    context_dense_keys: Keys,
    context_ragged_keys: Keys,
    list_sparse_keys: Keys,
    list_dense_keys: Keys,
    list_ragged_keys: Keys,
    may_be_missing: Array,
    defaults: list[Array],
    *,
    context_sparse_types: Sequence[DType],
    context_dense_shapes: Sequence[Shape],
    feature_list_sparse_types: Sequence[DType],
    feature_list_dense_types: Sequence[DType],
    feature_list_dense_shapes: Sequence[Shape],
    context_ragged_value_types: Sequence[DType] = (),
    feature_list_ragged_value_types: Sequence[DType] = (),
) -> Results:
    context = _FeatureSpec(
        _keyed(context_sparse_keys, context_sparse_types),
        _keyed(context_dense_keys, context_dense_shapes, defaults),
        _keyed(context_ragged_keys, context_ragged_value_types),
    )
    lists = _FeatureSpec(
        _keyed(list_sparse_keys, feature_list_sparse_types),
        _keyed(list_dense_keys, feature_list_dense_shapes, feature_list_dense_types),
        _keyed(list_ragged_keys, feature_list_ragged_value_types),
    )
    optional = [key for key, may in _keyed(list_dense_keys, items(may_be_missing)) if may]
    return _parse_features(serialized, context, names) + _parse_lists(serialized, lists, optional)


@numpy_kernel("ParseSequenceExample", ignores=["Ncontext_dense"])
def parse_sequence_example_v1(
    serialized: Array,
    names: Array,
    defaults: list[Array],
    *,
    feature_list_dense_missing_assumed_empty: Keys,
    context_sparse_keys: Keys,
    context_dense_keys: Keys,
    feature_list_sparse_keys: Keys,
    feature_list_dense_keys: Keys,
    context_sparse_types: Sequence[DType],
    context_dense_shapes: Sequence[Shape],
    feature_list_sparse_types: Sequence[DType],
    feature_list_dense_types: Sequence[DType],
    feature_list_dense_shapes: Sequence[Shape],
) -> Results:
    sparse = _keyed(context_sparse_keys, context_sparse_types)
    context = _FeatureSpec(sparse, _keyed(context_dense_keys, context_dense_shapes, defaults), [])
    dense = _keyed(feature_list_dense_keys, feature_list_dense_shapes, feature_list_dense_types)
    lists = _FeatureSpec(_keyed(feature_list_sparse_keys, feature_list_sparse_types), dense, [])
    optional = _keys(feature_list_dense_missing_assumed_empty)
    return _parse_features(serialized, context, names) + _parse_lists(serialized, lists, optional)


@numpy_kernel("ParseSingleSequenceExample")
def parse_single_sequence_example(
    serialized: Array,
    optional: Keys,
    context_sparse_keys: Keys,
    context_dense_keys: Keys,
    list_sparse_keys: Keys,
    list_dense_keys: Keys,
    defaults: list[Array],
    name: Array,
    *,
    context_sparse_types: Sequence[DType],
    context_dense_shapes: Sequence[Shape],
    feature_list_sparse_types: Sequence[DType],
    feature_list_dense_types: Sequence[DType],
    feature_list_dense_shapes: Sequence[Shape],
) -> Results:
    check_rank(serialized.shape, "an example", 0)
    sparse = _keyed(context_sparse_keys, context_sparse_types)
    context = _FeatureSpec(sparse, _keyed(context_dense_keys, context_dense_shapes, defaults), [])
    dense = _keyed(list_dense_keys, feature_list_dense_shapes, feature_list_dense_types)
    lists = _FeatureSpec(_keyed(list_sparse_keys, feature_list_sparse_types), dense, [])
    without_lengths = _parse_lists(serialized, lists, _keys(optional))[:4]
    return _parse_features(serialized, context) + without_lengths


def _field(number: int, payload: bytes) -> bytes:
    return varints(number << 3 | 2, len(payload)) + payload


def _unpacked(feature: Message) -> bytes:
    """TensorFlow's converter gives each number a tag of its own."""
    if feature.HasField("float_list"):
        return _field(2, b"".join(struct.pack("<Bf", 0x0D, x) for x in feature.float_list.value))
    if feature.HasField("int64_list"):
        return _field(3, b"".join(varints(0x08, n % 2**64) for n in feature.int64_list.value))
    return bytes(feature.SerializeToString())


@numpy_kernel("DecodeJSONExample")
def decode_json_example(texts: Array) -> Array:
    from google.protobuf import json_format

    def convert(text: bytes) -> bytes:
        try:
            example = json_format.Parse(text, protos.Example())
        except (json_format.ParseError, UnicodeDecodeError):
            raise Invalid(f"cannot parse {quoted(text)} as a tf.Example in JSON") from None
        if not example.HasField("features"):
            return b""
        features, keys = example.features.feature, json.loads(text)["features"].get("feature") or ()
        entries = [_field(1, key.encode()) + _field(2, _unpacked(features[key])) for key in keys]
        return _field(1, b"".join(_field(1, entry) for entry in entries))

    return mapped(convert, texts)

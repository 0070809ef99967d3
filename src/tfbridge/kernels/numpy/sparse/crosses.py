"""Feature crosses: in each row, every way of taking one value from each column."""

from collections.abc import Callable, Sequence
from functools import reduce
from typing import NamedTuple

import numpy as np

from tfbridge.dialects.tf.calling import NotSupported
from tfbridge.dialects.tf.dimensions import check_rank
from tfbridge.ir import Array
from tfbridge.kernels.common.expectations import expect
from tfbridge.kernels.common.operands import DType, expect_within
from tfbridge.kernels.numpy import rows
from tfbridge.kernels.numpy.operands import MOST_ELEMENTS, bounded, items, mapped, scalar, vector
from tfbridge.kernels.numpy.sparse.sparse_tensors import Sparse, sparse
from tfbridge.kernels.numpy.text import hashing
from tfbridge.kernels.numpy_registry import numpy_kernel, object_array

_SEPARATOR = b"_X_"
_MOST_BUCKETS = (1 << 63) - 1


class _Column(NamedTuple):
    """One input of a cross: all its values, and how many each row has."""

    values: Array
    lengths: Array
    is_dense: bool = False


def _sparse_column(tensor: Sparse) -> _Column:
    expect(len(tensor.shape) == 2, f"needs sparse inputs of rank 2, not {len(tensor.shape)}")
    numbers = tensor.indices[:, 0]
    expect_within(numbers, bounded(tensor.shape[0])[0], "row")
    expect(rows.is_sorted(numbers), "needs sparse inputs in the order of their rows")
    return _Column(tensor.values, np.bincount(numbers, minlength=tensor.shape[0]))


def _dense_column(matrix: Array) -> _Column:
    check_rank(matrix.shape, "dense inputs", 2)
    return _Column(matrix.ravel(), np.full(len(matrix), matrix.shape[1]), is_dense=True)


def _ragged_column(values: Array, splits: Array) -> _Column:
    check_rank(values.shape, "ragged values", 1)
    return _Column(values, rows.checked_lengths(splits, len(values)))


def _columns(
    indices: list[Array], values: list[Array], shapes: list[Array], dense: Sequence[Array] = ()
) -> list[_Column]:
    expect(len(indices) == len(values), "needs values for each sparse input")
    tensors = map(sparse, indices, values, shapes)
    return [*map(_sparse_column, tensors), *map(_dense_column, dense)]


def _crossed(
    columns: list[_Column], convert: Callable[[_Column], Array]
) -> tuple[list[Array], Array]:
    """Each column's part in each cross, and how many crosses each row has."""
    batches = sorted({len(column.lengths) for column in columns})
    expect(len(batches) == 1, f"needs inputs with one batch size, not {batches}")
    lengths = np.stack([column.lengths for column in columns])
    if (total := lengths.prod(axis=0, dtype=float).sum()) > MOST_ELEMENTS:
        raise NotSupported(f"would make {total:.0f} crosses, over 2^30")
    counts = lengths.prod(axis=0)
    row, rest, parts = rows.row_numbers(counts), rows.ranges(0, counts), []
    for column in reversed(columns):
        rest, place = np.divmod(rest, column.lengths[row])
        parts.append(convert(column)[rows.splits_of(column.lengths)[row] + place])
    return parts[::-1], counts


def _as_text(column: _Column) -> Array:
    return column.values if column.values.dtype == object else mapped(b"%d".__mod__, column.values)


def _as_bits(column: _Column) -> Array:
    values = column.values
    return hashing.fingerprints(values) if values.dtype == object else values.astype(np.uint64)


def _joined(columns: list[_Column], separator: bytes) -> tuple[Array, Array]:
    parts, counts = _crossed(columns, _as_text)
    return object_array(list(map(separator.join, zip(*map(items, parts), strict=True)))), counts


def _bucketed(parts: list[Array], num_buckets: int) -> Array:
    hashes = reduce(hashing.combined, parts)
    return hashing.buckets(hashes, num_buckets if num_buckets > 0 else _MOST_BUCKETS)


def _cross(
    columns: list[_Column], out_type: DType, num_buckets: int, hash_key: int
) -> tuple[Array, Array]:
    if out_type.hasobject:
        return _joined(columns, _SEPARATOR)
    parts, counts = _crossed(columns, _as_bits)
    return _bucketed([np.array([hash_key % (1 << 64)], np.uint64), *parts], num_buckets), counts


@numpy_kernel("SparseCross", ignores=["internal_type", "hashed_output"])
def sparse_cross(
    *operands: list[Array], num_buckets: int, hash_key: int, out_type: DType
) -> tuple[Array, ...]:
    return rows.as_sparse(*_cross(_columns(*operands), out_type, num_buckets, hash_key))


@numpy_kernel("SparseCrossV2")
def sparse_cross_joined(
    indices: list[Array], values: list[Array], shapes: list[Array], dense: list[Array], sep: Array
) -> tuple[Array, ...]:
    columns = _columns(indices, values, shapes, dense)
    return rows.as_sparse(*_joined(columns, scalar(sep, "a separator")))


@numpy_kernel("SparseCrossHashed")
def sparse_cross_hashed(
    indices: list[Array],
    values: list[Array],
    shapes: list[Array],
    dense: list[Array],
    num_buckets: Array,
    strong_hash: Array,
    salt: Array,
) -> tuple[Array, ...]:
    is_strong, key = scalar(strong_hash, "strong_hash"), vector(salt, "a salt")
    expect(len(key) == 2, f"needs a salt of 2 numbers, not {len(key)}")

    def hashed(column: _Column) -> Array:
        """TensorFlow hashes only the low four bytes of an integer."""
        texts = column.values
        if texts.dtype != object:
            if column.is_dense and not is_strong:
                return _as_bits(column)
            texts = texts.astype("<u4").view("V4").astype(object)
        return hashing.keyed_hashes(texts, key) if is_strong else hashing.fingerprints(texts)

    parts, counts = _crossed(_columns(indices, values, shapes, dense), hashed)
    return rows.as_sparse(_bucketed(parts, scalar(num_buckets, "num_buckets")), counts)


@numpy_kernel("RaggedCross", ignores=["hashed_output"])
def ragged_cross(
    ragged_values: list[Array],
    ragged_splits: list[Array],
    indices: list[Array],
    values: list[Array],
    shapes: list[Array],
    dense: list[Array],
    *,
    input_order: str,
    num_buckets: int,
    hash_key: int,
    out_values_type: DType,
) -> tuple[Array, Array]:
    kinds = {
        "D": list(map(_dense_column, dense)),
        "R": list(map(_ragged_column, ragged_values, ragged_splits)),
        "S": _columns(indices, values, shapes),
    }
    given = [letter for letter, columns in kinds.items() for _ in columns]
    expect(sorted(input_order) == given, f"has an input_order, {input_order!r}, unlike its inputs")
    columns = [kinds[letter].pop(0) for letter in input_order]
    crosses, counts = _cross(columns, out_values_type, num_buckets, hash_key)
    return crosses, rows.splits_of(counts)

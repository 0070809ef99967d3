"""Ragged tensors: values, and a vector of row splits for each ragged dimension."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from tfbridge.dialects.tf.calling import Invalid, NotSupported
from tfbridge.dialects.tf.dimensions import check_least_rank, check_rank, spell
from tfbridge.ir import Array
from tfbridge.kernels.common.expectations import expect, expect_shape
from tfbridge.kernels.common.operands import DType, expect_within
from tfbridge.kernels.numpy import rows
from tfbridge.kernels.numpy.operands import MOST_ELEMENTS, bounded, count, expect_one_of, items
from tfbridge.kernels.numpy_registry import boxed, numpy_kernel, object_array


@dataclass(frozen=True)
class Ragged:
    """What a variant holds for a ragged tensor. With no splits, it is a plain tensor."""

    splits: Sequence[Array]
    values: Array

    def __len__(self) -> int:
        return len(self.splits[0]) - 1 if self.splits else len(self.values)

    def row(self, start: int, end: int) -> Ragged:
        """The part from `start` to `end`, without the outermost splits."""
        inner = []
        for splits in self.splits[1:]:
            inner.append(splits[start : end + 1] - splits[start])
            start, end = splits[start], splits[end]
        return Ragged(inner, self.values[start:end])


def _nested_lengths(nested: Sequence[Array], values: Array) -> list[Array]:
    check_least_rank(values.shape, "values", 1)
    totals = [*(splits.size - 1 for splits in nested[1:]), len(values)]
    return list(map(rows.checked_lengths, nested, totals))


def _uniform_splits(shape: Sequence[int]) -> list[Array]:
    """Those that give the outer dimensions of a ragged tensor this shape."""
    return [np.arange(math.prod(shape[:a]) + 1) * shape[a] for a in range(1, len(shape))]


@numpy_kernel("RaggedRange")
def ragged_range(*operands: Array) -> tuple[Array, Array]:
    for each in operands:
        check_rank(each.shape, "starts, limits and deltas", 0, 1)
    sizes = {len(each) for each in operands if each.ndim}
    expect(len(sizes) <= 1, f"needs starts, limits and deltas of one size, not {sorted(sizes)}")
    starts, limits, deltas = np.broadcast_arrays(*map(np.atleast_1d, operands))
    expect(deltas.all(), "needs deltas other than 0")
    if starts.dtype.kind == "i":
        ends = np.stack([starts, limits])
        is_small = not ends.size or max(-int(ends.min()), int(ends.max())) <= 2**31
        wide = np.int64 if is_small else object  # Python's integers do not overflow.
        steps = -((starts.astype(wide) - limits.astype(wide)) // deltas.astype(wide))
    else:
        steps = np.ceil((limits - starts) / deltas)
    if steps.clip(0).sum() > MOST_ELEMENTS:
        raise NotSupported("would give over 2^30 elements")
    lengths = steps.clip(0).astype(np.int64)
    splits = rows.splits_of(lengths)
    if starts.dtype.kind == "i":
        return splits, starts.repeat(lengths) + rows.ranges(0, lengths) * deltas.repeat(lengths)
    values = deltas.repeat(lengths)
    for start, row in zip(starts, rows.cut(values, splits), strict=True):
        row[:1] = start
        row.cumsum(out=row)  # TensorFlow adds up the steps, and their rounding errors.
    return splits, values


@numpy_kernel("RaggedGather")
def gather(nested: list[Array], values: Array, indices: Array) -> tuple[list[Array], Array]:
    all_lengths = _nested_lengths(nested, values)
    expect_within(indices, len(all_lengths[0]))
    gathered, picks = _uniform_splits(indices.shape), indices.ravel()
    for splits, lengths in zip(nested, all_lengths, strict=True):
        gathered.append(rows.splits_of(lengths[picks]))
        picks = rows.ranges(splits[picks], lengths[picks])
    return gathered[0 if indices.ndim else 1 :], values[picks]


def _coordinates(all_lengths: Sequence[Array]) -> list[Array]:
    """The index of each value along each ragged dimension, and the outermost."""
    coordinates = [np.arange(len(all_lengths[0]))]
    for lengths in all_lengths:
        coordinates = [*(each.repeat(lengths) for each in coordinates), rows.ranges(0, lengths)]
    return coordinates


def _extents(all_lengths: Sequence[Array]) -> list[int]:
    return [len(all_lengths[0]), *(int(lengths.max(initial=0)) for lengths in all_lengths)]


@numpy_kernel("RaggedTensorToSparse")
def to_sparse(nested: list[Array], values: Array) -> tuple[Array, Array, Array]:
    all_lengths, inner = _nested_lengths(nested, values), values.shape[1:]
    uniform = [np.full(math.prod(values.shape[: a + 1]), size) for a, size in enumerate(inner)]
    indices = np.column_stack(_coordinates(all_lengths + uniform))
    return indices, values.ravel(), np.array([*_extents(all_lengths), *inner])


def _partition_lengths(partitions: list[Array], kinds: Sequence[str], total: int) -> list[Array]:
    """The lengths of the rows in each ragged dimension."""
    expect(len(kinds) == len(partitions), "needs a type for each row partition")
    height, all_lengths = None, []
    for kind, partition in zip(kinds, partitions, strict=True):
        if kind == "FIRST_DIM_SIZE" and height is None:
            height = count(partition, "a number of rows")
            continue
        expect_one_of(kind, "a partition type", "ROW_SPLITS", "VALUE_ROWIDS")
        check_rank(partition.shape, "row partitions", 1)
        if kind == "ROW_SPLITS":
            lengths = rows.checked_lengths(partition, partition[-1] if partition.size else 0)
        elif height is None:
            raise Invalid("needs the number of rows before row ids")
        else:
            expect_within(partition, bounded(height)[0], "row")
            expect(rows.is_sorted(partition), "needs row ids that never fall")
            lengths = np.bincount(partition, minlength=height)
        expect(height in (None, len(lengths)), "has row partitions that do not fit each other")
        height = int(lengths.sum())
        all_lengths.append(lengths)
    expect(all_lengths and height == total, f"has row partitions that do not fit {total} values")
    return all_lengths


@numpy_kernel("RaggedTensorToTensor")
def to_tensor(
    shape: Array,
    values: Array,
    default: Array,
    partitions: list[Array],
    *,
    row_partition_types: Sequence[str],
) -> Array:
    """Rows are padded or cut to `shape`, in which -1 stands for what the values need."""
    check_least_rank(values.shape, "values", 1)
    all_lengths = _partition_lengths(partitions, row_partition_types, len(values))
    needed, rank = [*_extents(all_lengths), *values.shape[1:]], len(all_lengths) + 1
    stated = items(shape) if shape.ndim else [shape.item()] * len(needed)
    expect(len(stated) == len(needed), f"needs a shape of rank {len(needed)}, not {stated}")
    sizes = [own if size == -1 else size for size, own in zip(stated, needed, strict=True)]
    expect(sizes[rank:] == needed[rank:], f"cannot give its values the shape {stated}")
    pairs = zip(default.shape[::-1], values.shape[:0:-1], strict=False)
    if default.ndim >= values.ndim or any(own not in (1, size) for own, size in pairs):
        raise Invalid(
            f"cannot pad values of shape {spell(values.shape)} with {spell(default.shape)}"
        )
    dense = np.full(bounded(*sizes), default)
    coordinates = _coordinates(all_lengths)
    kept = np.all([each < size for each, size in zip(coordinates, sizes, strict=False)], axis=0)
    dense[tuple(each[kept] for each in coordinates)] = values[kept]
    return dense


@numpy_kernel("RaggedTensorToVariant")
def to_variant(nested: list[Array], values: Array, *, batched_input: bool) -> Array:
    whole = Ragged(nested, values)
    if not batched_input:
        return boxed(whole)
    _nested_lengths(nested, values)
    if not nested:
        return object_array([Ragged([], values[row, ...]) for row in range(len(values))])
    return object_array([whole.row(*bounds) for bounds in pairwise(items(nested[0]))])


def _unboxed(encoded: Array, rank: int | None, dtype: DType) -> list[Ragged]:
    parts: list[Ragged] = items(encoded)
    for part in parts:
        expect(isinstance(part, Ragged), "needs variants that hold ragged tensors")
        expect(rank in (None, len(part.splits)), f"needs variants of ragged rank {rank}")
        expect(part.values.dtype == dtype, f"got values of {part.values.dtype}, not of {dtype}")
    return parts


@numpy_kernel("RaggedTensorFromVariant")
def from_variant(
    encoded: Array, *, input_ragged_rank: int, output_ragged_rank: int, Tvalues: DType
) -> tuple[Sequence[Array], Array]:
    """Each dimension of `encoded` becomes one of the result."""
    rank = input_ragged_rank
    if rank == -1:
        rank = max(output_ragged_rank - encoded.ndim, 0)
    parts = _unboxed(encoded, rank, Tvalues)
    if output_ragged_rank == rank == 0 and encoded.ndim == 1:
        return [], np.array([part.values for part in parts], Tvalues)
    expect(
        output_ragged_rank == encoded.ndim + rank, "has ragged ranks that do not fit its operand"
    )
    if not encoded.ndim:
        return parts[0].splits, parts[0].values
    nested = [*_uniform_splits(encoded.shape), rows.splits_of(rows.lengths_of(parts))]
    for level in range(rank):
        lengths = rows.flattened([np.diff(part.splits[level]) for part in parts], np.int64)
        nested.append(rows.splits_of(lengths))
    values = [part.values for part in parts if len(part.values)] or [p.values for p in parts[:1]]
    return nested, np.concatenate(values or [np.empty(0, Tvalues)])


@numpy_kernel("RaggedTensorToVariantGradient")
def to_variant_gradient(encoded: Array, splits: Array, shape: Array, *, Tvalues: DType) -> Array:
    flat = [part.values.ravel() for part in _unboxed(encoded, None, Tvalues)]
    gradient = np.concatenate([np.empty(0, Tvalues), *flat])
    expect_shape(gradient, [math.prod(items(shape))], "gradients")
    return gradient.reshape(items(shape))

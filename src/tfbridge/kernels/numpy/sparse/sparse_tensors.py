"""Sparse tensors, and the ops that rearrange them."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from tfbridge.dialects.tf.calling import Invalid
from tfbridge.dialects.tf.dimensions import axis_in, check_not_negative, check_rank, spell
from tfbridge.ir import Array
from tfbridge.kernels.common.expectations import expect, expect_shape
from tfbridge.kernels.common.operands import expect_within
from tfbridge.kernels.numpy import rows
from tfbridge.kernels.numpy.operands import bounded, count, items, scalar, vector, zeros
from tfbridge.kernels.numpy_registry import numpy_kernel

_MOST_POSITIONS = (1 << 63) - 1


class Sparse(NamedTuple):
    """A sparse tensor in coordinate form."""

    indices: Array
    values: Array
    shape: tuple[int, ...]

    def results(self) -> tuple[Array, Array, Array]:
        return self.indices, self.values, np.array(self.shape, np.int64)

    def ordered(self) -> Sparse:
        order = row_order(self.indices)
        return Sparse(self.indices[order], self.values[order], self.shape)

    def window(self, start: Sequence[int], size: Sequence[int]) -> Sparse:
        moved = self.indices - np.array(start, np.int64)
        inside = ((moved >= 0) & (moved < np.array(size, np.int64))).all(axis=1)
        limits = zip(self.shape, start, size, strict=True)
        shape = tuple(max(min(whole - first, most), 0) for whole, first, most in limits)
        return Sparse(moved[inside], self.values[inside], shape)


def sparse(indices: Array, values: Array, shape: Array) -> Sparse:
    """Checks that the three fit together, but not where the indices point."""
    sizes = vector(shape, "a dense shape")
    check_not_negative(sizes, "the dense shape")
    check_rank(values.shape, "sparse values", 1)
    expect_shape(indices, (len(values), len(sizes)), "sparse indices")
    return Sparse(indices, values, tuple(sizes))


def row_order(indices: Array) -> Array:
    """The stable order of a matrix's rows."""
    return np.lexsort(indices.T[::-1]) if indices.shape[1] else np.arange(len(indices))


def is_ordered(indices: Array) -> bool:
    """Whether each row comes strictly after the one before."""
    if len(indices) < 2 or not indices.shape[1]:
        return len(indices) < 2
    steps = indices[1:] - indices[:-1]
    return bool((steps[np.arange(len(steps)), (steps != 0).argmax(axis=1)] > 0).all())


def check_ordered(indices: Array) -> None:
    expect(is_ordered(indices), "needs sparse indices in order and without repeats")


def check_inside(indices: Array, shape: Sequence[int]) -> None:
    outside = (indices < 0) | (indices >= np.array(shape, np.int64))
    if outside.any():
        index = items(indices[outside.any(axis=1)][0])
        raise Invalid(f"got the index {index}, which is outside the shape {spell(shape)}")


def positions(indices: Array, shape: Sequence[int]) -> Array:
    """Of each index, in the flattened tensor."""
    expect(math.prod(shape) <= _MOST_POSITIONS, f"has a shape, {spell(shape)}, that overflows")
    return indices @ _strides(shape)


def _strides(shape: Sequence[int]) -> Array:
    return np.array([math.prod(shape[axis + 1 :]) for axis in range(len(shape))], np.int64)


@numpy_kernel("SparseToDense")
def to_dense(
    indices: Array, shape: Array, values: Array, default: Array, *, validate_indices: bool
) -> Array:
    check_rank(indices.shape, "indices", 0, 1, 2)
    indices = indices if indices.ndim == 2 else indices.reshape(-1, 1)
    tensor = sparse(indices, values if values.ndim else values.repeat(len(indices)), shape)
    check_rank(default.shape, "a default", 0)
    check_inside(indices, tensor.shape)
    if validate_indices:
        check_ordered(indices)
    dense = np.full(bounded(*tensor.shape), default)
    dense.reshape(-1)[positions(indices, tensor.shape)] = tensor.values
    return dense


@numpy_kernel("SparseReorder")
def reorder(indices: Array, values: Array, shape: Array) -> tuple[Array, Array]:
    return sparse(indices, values, shape).ordered()[:2]


@numpy_kernel("SparseReshape")
def reshape(indices: Array, shape: Array, new_shape: Array) -> tuple[Array, Array]:
    old, new = vector(shape, "a dense shape"), vector(new_shape, "a new shape")
    expect_shape(indices, (*indices.shape[:1], len(old)), "sparse indices")
    check_not_negative(old, "the dense shape")
    if -1 in new and (known := -math.prod(new)) > 0:
        new[new.index(-1)] = math.prod(old) // known
    if min(new, default=0) < 0 or math.prod(new) != math.prod(old):
        raise Invalid(f"cannot reshape {spell(old)} to {items(new_shape)}")
    if new != old:
        expect(math.prod(old) or not len(indices), "has values in a tensor with no elements")
        flat = positions(indices, old)
        indices = np.empty((len(flat), len(new)), np.int64)
        for axis, stride in enumerate(_strides(new)):
            indices[:, axis], flat = np.divmod(flat, stride)
    return indices, np.array(new, np.int64)


@numpy_kernel("SparseConcat")
def concat(
    indices: list[Array], values: list[Array], shapes: list[Array], *, concat_dim: int
) -> tuple[Array, ...]:
    parts = list(map(sparse, indices, values, shapes))
    shape = list(parts[0].shape)
    axis = axis_in(concat_dim, len(shape))
    shape[axis], moved = 0, []
    for part in parts:
        if part.shape != (*shape[:axis], *part.shape[axis : axis + 1], *shape[axis + 1 :]):
            raise Invalid(f"cannot join {spell(parts[0].shape)} and {spell(part.shape)}")
        moved.append(part.indices + shape[axis] * (np.arange(len(shape)) == axis))
        shape[axis] += part.shape[axis]
    return Sparse(np.concatenate(moved), np.concatenate(values), tuple(shape)).ordered().results()


@numpy_kernel("SparseSlice")
def slice_of(
    indices: Array, values: Array, shape: Array, start: Array, size: Array
) -> tuple[Array, ...]:
    tensor = sparse(indices, values, shape)
    expect_shape(start, shape.shape, "a start")
    expect_shape(size, shape.shape, "a size")
    return tensor.window(items(start), items(size)).results()


@numpy_kernel("SparseSplit")
def split(
    split_dim: Array, indices: Array, values: Array, shape: Array, *, num_split: int
) -> list[tuple[Array, ...]]:
    """The first parts take what does not divide evenly."""
    tensor = sparse(indices, values, shape)
    axis = axis_in(scalar(split_dim, "an axis"), len(shape))
    whole = tensor.shape[axis]
    expect(1 <= num_split <= whole, f"cannot split a dimension of {whole} in {num_split}")
    expect_within(indices[:, axis], whole)
    start, size, parts = [0] * len(shape), list(tensor.shape), []
    for number in range(num_split):
        size[axis] = whole // num_split + (number < whole % num_split)
        parts.append(tensor.window(start, size).results())
        start[axis] += size[axis]
    return list(zip(*parts, strict=True))


def _filled(indices: Array, values: Array, height: int, default: Array) -> tuple[Array, ...]:
    check_rank(default.shape, "a default", 0)
    numbers = indices[:, 0]
    expect_within(numbers, bounded(height)[0], "row")
    is_empty = np.bincount(numbers, minlength=height) == 0
    empty_rows = is_empty.nonzero()[0]
    if not len(empty_rows) and rows.is_sorted(numbers):
        return indices, values, is_empty, np.arange(len(values))
    added = np.zeros((len(empty_rows), indices.shape[1]), np.int64)
    added[:, 0] = empty_rows
    indices = np.concatenate([indices, added])
    order = indices[:, 0].argsort(kind="stable")
    new_places = np.empty_like(order)
    new_places[order] = np.arange(len(order))
    filled = np.concatenate([values, default.repeat(len(added))])
    return indices.take(order, axis=0), filled.take(order), is_empty, new_places[: len(values)]


@numpy_kernel("SparseFillEmptyRows")
def fill_empty_rows(
    indices: Array, values: Array, shape: Array, default: Array
) -> tuple[Array, ...]:
    tensor = sparse(indices, values, shape)
    expect(tensor.shape, "needs a tensor of rank 1 or more")
    return _filled(indices, values, tensor.shape[0], default)


@numpy_kernel("RaggedFillEmptyRows")
def fill_empty_ragged_rows(
    row_numbers: Array, values: Array, height: Array, default: Array
) -> tuple[Array, ...]:
    check_rank(values.shape, "values", 1)
    expect_shape(row_numbers, values.shape, "row numbers")
    indices, *rest = _filled(row_numbers[:, None], values, count(height, "nrows"), default)
    return indices[:, 0], *rest


@numpy_kernel("SparseFillEmptyRowsGrad", "RaggedFillEmptyRowsGrad")
def fill_empty_rows_gradient(new_places: Array, gradient: Array) -> tuple[Array, Array]:
    check_rank(new_places.shape, "an index map", 1)
    check_rank(gradient.shape, "a gradient", 1)
    expect_within(new_places, len(gradient))
    return gradient[new_places], np.delete(gradient, new_places).sum()


def gradient_at(gradient: Array, given: Array, wanted: Array) -> Array:
    """For each row of `wanted`, the gradient at the same index in `given`, or else zero."""
    check_rank(wanted.shape, "sparse indices", 2)
    expect_shape(given, (gradient.size, wanted.shape[1]), "the result's indices")
    _, labels = np.unique(np.concatenate([given, wanted]), axis=0, return_inverse=True)
    by_label = zeros([labels.size], gradient.dtype)
    by_label[labels.ravel()[: len(given)]] = gradient.ravel()
    taken: Array = by_label[labels.ravel()[len(given) :]]
    return taken


@numpy_kernel("SparseSliceGrad")
def slice_gradient(gradient: Array, indices: Array, start: Array, sliced: Array) -> Array:
    expect_shape(start, sliced.shape[1:], "a start")
    return gradient_at(gradient, sliced + start, indices)

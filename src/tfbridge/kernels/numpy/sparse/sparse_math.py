"""Arithmetic on sparse tensors."""

import math
from functools import partial

import numpy as np

from tfbridge.dialects.tf.calling import Invalid
from tfbridge.dialects.tf.dimensions import axis_in, check_rank, spell
from tfbridge.ir import Array
from tfbridge.kernels.common.expectations import expect, expect_shape
from tfbridge.kernels.common.operands import widened
from tfbridge.kernels.numpy import rows
from tfbridge.kernels.numpy.operands import items, scalar, zeros
from tfbridge.kernels.numpy.reducing.segments import divided, reduced_by_id
from tfbridge.kernels.numpy.sparse.sparse_tensors import (
    Sparse,
    check_inside,
    gradient_at,
    is_ordered,
    positions,
    row_order,
    sparse,
)
from tfbridge.kernels.numpy_registry import numpy_kernel


def _merged_places(a: Array, b: Array) -> Array:
    """For each row of `a` and then of `b`, its place when the two are merged like sorted lists."""
    places = np.empty(len(a) + len(b), np.int64)
    if is_ordered(a) and is_ordered(b):
        order = row_order(both := np.concatenate([a, b]))
        places[order] = rows.row_numbers(rows.run_lengths(rows.run_starts(both[order]), len(both)))
        return places
    left, right, i, j, place = a.tolist(), b.tolist(), 0, 0, 0
    while i < len(a) or j < len(b):
        from_a = j == len(b) or (i < len(a) and left[i] <= right[j])
        from_b = i == len(a) or (j < len(b) and right[j] <= left[i])
        places[i : i + from_a] = places[len(a) + j : len(a) + j + from_b] = place
        i, j, place = i + from_a, j + from_b, place + 1
    return places


def _union(combine: np.ufunc, *operands: Array) -> tuple[Sparse, Array]:
    """The combination wherever either tensor has a value, and whether both have one there."""
    a, b = sparse(*operands[:3]), sparse(*operands[3:])
    expect(a.shape == b.shape, f"needs one shape, not {spell(a.shape)} and {spell(b.shape)}")
    expect(a.shape, "needs tensors of rank 1 or more")
    places = _merged_places(a.indices, b.indices)
    sources = np.bincount(places)
    indices = np.empty((len(sources), len(a.shape)), np.int64)
    indices[places] = np.concatenate([a.indices, b.indices])
    left, right = np.zeros((2, len(sources)), a.values.dtype)
    left[places[: len(a.values)]], right[places[len(a.values) :]] = a.values, b.values
    return Sparse(indices, combine(left, right), a.shape), sources == 2


@numpy_kernel("SparseAdd")
def add(*operands: Array) -> tuple[Array, ...]:
    """A sum whose magnitude is below the threshold is left out."""
    total, is_sum = _union(np.add, *operands[:6])
    kept = ~is_sum | (np.abs(total.values) >= scalar(operands[6], "a threshold"))
    return Sparse(total.indices[kept], total.values[kept], total.shape).results()


@numpy_kernel("SparseAddGrad")
def add_gradient(gradient: Array, a: Array, b: Array, summed: Array) -> tuple[Array, Array]:
    return gradient_at(gradient, summed, a), gradient_at(gradient, summed, b)


@numpy_kernel("SparseSparseMaximum")
def maximum(*operands: Array) -> tuple[Array, Array]:
    return _union(np.maximum, *operands)[0][:2]


@numpy_kernel("SparseSparseMinimum")
def minimum(*operands: Array) -> tuple[Array, Array]:
    return _union(np.minimum, *operands)[0][:2]


def _dense_at(dense: Array, tensor: Sparse) -> Array:
    """The elements of a broadcast tensor, which is never laid out in full."""
    extra = len(tensor.shape) - dense.ndim
    sizes = zip(dense.shape, tensor.shape[extra:], strict=False)
    if extra < 0 or any(own not in (1, wanted) for own, wanted in sizes):
        raise Invalid(f"cannot broadcast {spell(dense.shape)} to {spell(tensor.shape)}")
    check_inside(tensor.indices, tensor.shape)
    indices = tensor.indices[:, extra:] * (np.array(dense.shape) != 1)
    taken: Array = dense.ravel()[positions(indices, dense.shape)]
    return taken


@numpy_kernel("SparseDenseCwiseAdd")
def add_dense(indices: Array, values: Array, shape: Array, dense: Array) -> Array:
    return np.asarray(values + _dense_at(dense, sparse(indices, values, shape)))


@numpy_kernel("SparseDenseCwiseMul")
def multiply_by_dense(indices: Array, values: Array, shape: Array, dense: Array) -> Array:
    return np.asarray(values * _dense_at(dense, sparse(indices, values, shape)))


@numpy_kernel("SparseDenseCwiseDiv")
def divide_by_dense(indices: Array, values: Array, shape: Array, dense: Array) -> Array:
    divisors = _dense_at(dense, sparse(indices, values, shape))
    expect(divisors.dtype.kind not in "iu" or divisors.all(), "divides an integer by zero")
    return divided(values, divisors)


@numpy_kernel("SparseTensorDenseAdd")
def add_to_dense(indices: Array, values: Array, shape: Array, dense: Array) -> Array:
    tensor = sparse(indices, values, shape)
    expect_shape(dense, tensor.shape, "a dense operand")
    check_inside(indices, tensor.shape)
    total = dense.flatten()
    np.add.at(total, positions(indices, tensor.shape), values)
    return total.reshape(dense.shape)


@numpy_kernel("SparseTensorDenseMatMul")
def matmul(
    indices: Array, values: Array, shape: Array, b: Array, *, adjoint_a: bool, adjoint_b: bool
) -> Array:
    sizes = sparse(indices, values, shape).shape
    check_rank(sizes, "a sparse operand", 2)
    check_rank(b.shape, "a dense operand", 2)
    check_inside(indices, sizes)
    if adjoint_a:
        indices, values, sizes = indices[:, ::-1], values.conj(), sizes[::-1]
    b = b.T.conj() if adjoint_b else b
    expect(sizes[1] == len(b), f"cannot multiply {spell(sizes)} by {spell(b.shape)}")
    terms = widened(values)[:, None] * widened(b[indices[:, 1]])
    return reduced_by_id(np.add, terms, indices[:, 0], sizes[0], 0)


def _reduce(
    combine: np.ufunc, indices: Array, values: Array, shape: Array, axes: Array, *, keep_dims: bool
) -> Sparse:
    sizes = sparse(indices, values, shape).shape
    check_rank(axes.shape, "axes", 0, 1)
    check_inside(indices, sizes)
    gone = {axis_in(axis, len(sizes)) for axis in items(axes)}
    kept = [axis for axis in range(len(sizes)) if keep_dims or axis not in gone]
    keys = indices[:, kept] * np.array([axis not in gone for axis in kept], np.int64)
    groups = Sparse(keys, widened(values), tuple(1 if a in gone else sizes[a] for a in kept))
    groups = groups.ordered()
    starts = rows.run_starts(groups.indices)
    return Sparse(groups.indices[starts], combine.reduceat(groups.values, starts), groups.shape)


def _reduce_to_sparse(combine: np.ufunc, *operands: Array, keep_dims: bool) -> tuple[Array, ...]:
    return _reduce(combine, *operands, keep_dims=keep_dims).results()


def _reduce_to_dense(combine: np.ufunc, *operands: Array, keep_dims: bool) -> Array:
    indices, values, shape = _reduce(combine, *operands, keep_dims=keep_dims)
    dense = zeros([math.prod(shape)], values.dtype)
    dense[positions(indices, shape)] = values
    return dense.reshape(shape)


for _name, _combine in ("Sum", np.add), ("Max", np.maximum):
    numpy_kernel(f"SparseReduce{_name}")(partial(_reduce_to_dense, _combine))
    numpy_kernel(f"SparseReduce{_name}Sparse")(partial(_reduce_to_sparse, _combine))


@numpy_kernel("SparseSoftmax")
def softmax(indices: Array, values: Array, shape: Array) -> Array:
    """Over the values that each innermost row has. They come out in the order of their indices."""
    tensor = sparse(indices, widened(values), shape).ordered()
    expect(len(shape) >= 2, f"needs a tensor of rank 2 or more, not {len(shape)}")
    starts = rows.run_starts(tensor.indices[:, :-1])
    lengths = rows.run_lengths(starts, len(values))
    powers = np.exp(tensor.values - np.maximum.reduceat(tensor.values, starts).repeat(lengths))
    return np.asarray(powers / np.add.reduceat(powers, starts).repeat(lengths))

"""Tensors as sets: the last dimension holds the members of each."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from tfbridge.dialects.tf.dimensions import check_least_rank, spell
from tfbridge.ir import Array
from tfbridge.kernels.common.expectations import expect
from tfbridge.kernels.common.operands import DType
from tfbridge.kernels.numpy import rows
from tfbridge.kernels.numpy.operands import expect_one_of, items, zeros
from tfbridge.kernels.numpy.sparse.sparse_tensors import check_inside, check_ordered, sparse
from tfbridge.kernels.numpy_registry import numpy_kernel

_OPERATIONS: dict[str, Callable[[set[Any], set[Any]], set[Any]]] = {
    "a-b": set.difference,
    "b-a": lambda a, b: b - a,
    "intersection": set.intersection,
    "union": set.union,
}


class _Sets(NamedTuple):
    """A tensor of sets, one for each index of its leading dimensions."""

    members: dict[tuple[int, ...], set[Any]]
    shape: tuple[int, ...]
    dtype: DType


def _dense_sets(tensor: Array) -> _Sets:
    check_least_rank(tensor.shape, "sets", 2)
    shape = tensor.shape[:-1]
    return _Sets({at: set(items(tensor[at])) for at in np.ndindex(shape)}, shape, tensor.dtype)


def _sparse_sets(indices: Array, values: Array, shape: Array, *, validate: bool) -> _Sets:
    sizes = sparse(indices, values, shape).shape
    check_least_rank(sizes, "sets", 2)
    check_inside(indices, sizes)
    if validate:
        check_ordered(indices)
    members: dict[tuple[int, ...], set[Any]] = {}
    for at, value in zip(indices[:, :-1].tolist(), items(values), strict=True):
        members.setdefault(tuple(at), set()).add(value)
    return _Sets(members, sizes[:-1], values.dtype)


def _combine(a: _Sets, b: _Sets, name: str) -> tuple[Array, Array, Array]:
    expect_one_of(name.lower(), "set_operation", *_OPERATIONS)
    expect(a.shape == b.shape, f"has {spell(a.shape)} sets on one side and {spell(b.shape)}")
    operation, places = _OPERATIONS[name.lower()], sorted({*a.members, *b.members})
    sets = [sorted(operation(a.members.get(at, set()), b.members.get(at, set()))) for at in places]
    lengths = rows.lengths_of(sets)
    outer = np.array(places, np.int64).reshape(-1, len(a.shape)).repeat(lengths, axis=0)
    indices = np.column_stack([outer, rows.ranges(0, lengths)])
    return indices, rows.flattened(sets, a.dtype), np.array([*a.shape, lengths.max(initial=0)])


@numpy_kernel("DenseToDenseSetOperation")
def dense_with_dense(a: Array, b: Array, *, set_operation: str) -> tuple[Array, ...]:
    return _combine(_dense_sets(a), _dense_sets(b), set_operation)


@numpy_kernel("DenseToSparseSetOperation")
def dense_with_sparse(
    a: Array, *b: Array, set_operation: str, validate_indices: bool
) -> tuple[Array, ...]:
    return _combine(_dense_sets(a), _sparse_sets(*b, validate=validate_indices), set_operation)


@numpy_kernel("SparseToSparseSetOperation")
def sparse_with_sparse(
    *operands: Array, set_operation: str, validate_indices: bool
) -> tuple[Array, ...]:
    a, b = (_sparse_sets(*each, validate=validate_indices) for each in (operands[:3], operands[3:]))
    return _combine(a, b, set_operation)


@numpy_kernel("SetSize")
def set_size(*operands: Array, validate_indices: bool) -> Array:
    sets = _sparse_sets(*operands, validate=validate_indices)
    sizes = zeros(sets.shape, np.int32)
    for at, members in sets.members.items():
        sizes[at] = len(members)
    return sizes

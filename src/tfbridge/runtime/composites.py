"""Ragged and sparse tensors, which functions take and give as several arrays."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import accumulate, pairwise
from typing import Any

import numpy as np

from tfbridge.errors import InvalidInput
from tfbridge.formats.signature_defs import RAGGED
from tfbridge.ir import Shape


class Ragged:
    """Rows of different lengths: row `i` is `values[row_splits[i]:row_splits[i + 1]]`.

    For several ragged dimensions, `values` is itself a `Ragged`.
    """

    def __init__(self, values: Any, row_splits: Any) -> None:
        self.values = values if isinstance(values, Ragged) else _array(values, "values")
        self.row_splits = _indices(row_splits, "row_splits")
        self._plain_values = values if isinstance(values, (list, tuple)) else None
        splits, shape = self.row_splits, self.values.shape
        if len(splits.shape) != 1 or not splits.shape[0] or not shape:
            raise InvalidInput("a Ragged takes an array of values, and a vector of row_splits")
        if isinstance(splits, np.ndarray) and (
            splits[0] or splits[-1] != shape[0] or (splits[1:] < splits[:-1]).any()
        ):
            raise InvalidInput(
                f"row_splits must rise from 0 to the number of values, {shape[0]}, but are {splits}"
            )

    @property
    def shape(self) -> tuple[int | None, ...]:
        """None for a ragged dimension."""
        return self.row_splits.shape[0] - 1, None, *self.values.shape[1:]

    @property
    def dtype(self) -> Any:
        return self.values.dtype

    def to_list(self) -> list[Any]:
        values = self.values
        items = values.to_list() if isinstance(values, Ragged) else values.tolist()
        return [items[start:end] for start, end in pairwise(self.row_splits.tolist())]

    def components(self) -> list[Any]:
        """The innermost values, and then the row splits from the outside in."""
        if isinstance(self.values, Ragged):
            values, *inner = self.values.components()
            return [values, self.row_splits, *inner]
        return [_as_given(self.values, self._plain_values), self.row_splits]

    def __repr__(self) -> str:
        return f"Ragged({self.values!r}, {self.row_splits!r})"


class Sparse:
    """An array of the shape `dense_shape` that is zero but for `values[i]` at `indices[i]`."""

    def __init__(self, indices: Any, values: Any, dense_shape: Any) -> None:
        self.indices = _indices(indices, "indices")
        self.values = _array(values, "values")
        self.dense_shape = _indices(dense_shape, "dense_shape")
        self._plain_values = values if isinstance(values, (list, tuple)) else None
        wanted = *self.values.shape, *self.dense_shape.shape
        if self.indices.shape == (0,) and 0 in wanted:
            self.indices = self.indices.reshape(wanted)
        if len(self.values.shape) != 1 or len(wanted) != 2 or self.indices.shape != wanted:
            shapes = ", ".join(str(list(np.shape(each))) for each in self.components())
            raise InvalidInput(
                "a Sparse takes indices, values and dense_shape of the shapes [n, rank], [n] and "
                f"[rank], but they are {shapes}"
            )

    @property
    def shape(self) -> tuple[int | None, ...]:
        if isinstance(self.dense_shape, np.ndarray):
            return tuple(self.dense_shape.tolist())
        return (None,) * int(self.dense_shape.shape[0])

    @property
    def dtype(self) -> Any:
        return self.values.dtype

    def components(self) -> list[Any]:
        return [self.indices, _as_given(self.values, self._plain_values), self.dense_shape]

    def __repr__(self) -> str:
        return f"Sparse({self.indices!r}, {self.values!r}, {self.dense_shape!r})"


def _array(value: Any, what: str) -> Any:
    """JAX's arrays and tracers stay as they are."""
    if isinstance(getattr(value, "dtype", None), np.dtype):
        return value
    try:
        array = np.asarray(value)
        return np.asarray(value, object) if array.dtype.kind in "SU" else array
    except (ValueError, TypeError):
        raise InvalidInput(f"the {what} are not a regular array") from None


def _indices(value: Any, what: str) -> Any:
    array = _array(value, what)
    if array.dtype.kind not in "iu" and 0 not in array.shape:
        raise InvalidInput(f"the {what} must be integers, but are {array.dtype}")
    return array if array.dtype.kind in "iu" else array.astype(np.int64)


def _as_given(array: Any, plain: Any) -> Any:
    """Python's numbers have no dtype, so the function's decides. An empty list has no rank."""
    return array if plain is None else array.tolist()


def from_components(kind: str, parts: Sequence[Any]) -> Ragged | Sparse:
    """Unchecked, as they may be placeholders of JAX's, or what a failed check left."""
    if kind != RAGGED:
        sparse = object.__new__(Sparse)
        sparse.indices, sparse.values, sparse.dense_shape = parts
        sparse._plain_values = None
        return sparse
    ragged = object.__new__(Ragged)
    values, ragged.row_splits, *inner = parts
    ragged.values = from_components(kind, [values, *inner]) if inner else values
    ragged._plain_values = None
    return ragged


def ragged_components(value: Any, rank: int, inner: Shape, what: str) -> list[Any]:
    """Of a `Ragged` or of nested lists, with `rank` ragged dimensions, of items shaped `inner`."""
    if isinstance(value, Ragged):
        if len(parts := value.components()) != rank + 1:
            raise InvalidInput(f"{what} must be ragged in {rank} dimensions, not {len(parts) - 1}")
    else:
        rows, levels = value, []
        for _ in range(rank):
            if not _is_listed(rows) or not all(map(_is_listed, rows)):
                raise InvalidInput(f"{what} must be a tfbridge.Ragged, or lists {rank + 1} deep")
            levels.append(np.array([0, *accumulate(map(len, rows))]))
            rows = [item for row in rows for item in row]
        parts = [rows, *levels]
    if isinstance(parts[0], list) and not parts[0] and inner:  # An empty list has no inner sizes.
        parts[0] = np.zeros([0, *(size or 0 for size in inner)], object)
    return parts


def _is_listed(value: Any) -> bool:
    return isinstance(value, (list, tuple)) or (isinstance(value, np.ndarray) and value.ndim > 0)

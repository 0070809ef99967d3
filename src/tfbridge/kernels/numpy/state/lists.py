"""The value of a TensorList, and what lists and TensorArrays share."""

from __future__ import annotations

from collections.abc import Sequence
from functools import lru_cache
from typing import Any

import numpy as np

from tfbridge.dialects.tf.calling import Invalid
from tfbridge.dialects.tf.dimensions import static
from tfbridge.dialects.tf.spelling import spell_shape
from tfbridge.ir import Array, Shape
from tfbridge.ir.types import refine_shape, shapes_compatible
from tfbridge.kernels.numpy import operands
from tfbridge.kernels.numpy_registry import boxed, held

Item = Array | None
"""None has not been written."""


class TensorList:
    """An immutable list whose newest version changes in constant time.

    That version owns the items. An older one holds only how it differs from the next.
    """

    def __init__(self, items: list[Item], dtype: np.dtype[Any], shape: Shape, limit: int = -1):
        self.dtype = dtype
        self.shape = shape
        self.limit = limit
        """The most items that it may hold, unless negative."""
        self._state: list[Item] | tuple[TensorList, slice, list[Item]] = items

    @property
    def items(self) -> list[Item]:
        """Good until the next change, and only for reading."""
        if isinstance(state := self._state, list):
            return state
        changes = []
        while not isinstance(state, list):
            changes.append(state[1:])
            state = state[0]._state
        items = self._state = state.copy()
        for place, old in reversed(changes):
            items[place] = old
        return items

    def spliced(self, start: int, count: int, new: Sequence[Item]) -> TensorList:
        """The list with `new` in place of `count` items."""
        items = self.items
        changed = self.holding(items)
        self._state = changed, slice(start, start + len(new)), items[start : start + count]
        items[start : start + count] = new
        return changed

    def holding(self, items: list[Item]) -> TensorList:
        return TensorList(items, self.dtype, self.shape, self.limit)


def list_in(handle: Array, dtype: np.dtype[Any] | None = None) -> TensorList:
    found = held(handle, TensorList, "a list")
    if dtype is not None and dtype != found.dtype:
        raise Invalid(f"is for {dtype}, but the list holds {found.dtype}")
    return found


def with_rows(handle: Array, first: int, rows: Array) -> Array:
    """Sets items that the list has room for."""
    source = list_in(handle, rows.dtype)
    merged_shape(source.shape, rows.shape[1:])
    return boxed(source.spliced(first, len(rows), unstacked(rows)))


@lru_cache(1024)
def merged_shape(one: Shape, other: Shape) -> Shape:
    if not shapes_compatible(one, other):
        raise Invalid(f"mixes elements of the shapes {spell_shape(one)} and {spell_shape(other)}")
    return refine_shape(one, other)


def unwritten(shape: Shape, dtype: np.dtype[Any]) -> Array:
    """What stands for an element that has not been written."""
    if shape is None or None in shape:
        raise Invalid(f"needs the whole shape of its elements, but knows only {spell_shape(shape)}")
    return operands.zeros(static(shape), dtype)


def stacked(items: Sequence[Item], shape: Shape, dtype: np.dtype[Any]) -> Array:
    for found in {item.shape for item in items if item is not None}:
        shape = merged_shape(shape, found)
    blank = unwritten(shape, dtype)
    if not items:
        return np.empty((0, *blank.shape), dtype)
    rows = [blank if item is None else item for item in items]
    return np.stack(rows) if dtype.hasobject else np.array(rows, dtype)


def unstacked(tensor: Array) -> list[Item]:
    if not tensor.ndim:
        raise Invalid("needs a tensor with rows, not a scalar")
    return list(tensor) if tensor.ndim > 1 else [tensor[n, ...] for n in range(len(tensor))]


def pieces(tensor: Array, lengths: Array) -> list[Item]:
    if not tensor.ndim or lengths.ndim != 1 or (lengths < 0).any() or lengths.sum() != len(tensor):
        raise Invalid(f"cannot split {spell_shape(tensor.shape)} into rows of {lengths.tolist()}")
    return [*np.split(tensor, np.cumsum(lengths))[:-1]]


def position(index: Array | int, count: int) -> int:
    if not 0 <= (number := int(index)) < count:
        raise Invalid(f"has the index {number}, but there are {count} elements")
    return number

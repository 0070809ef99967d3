"""The TensorArrays and stacks of TensorFlow 1, in all their versions. They change in place."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from tfbridge.dialects.tf.calling import Invalid
from tfbridge.ir import Array, Operation, Shape
from tfbridge.kernels.numpy.state.lists import (
    Item,
    merged_shape,
    pieces,
    position,
    stacked,
    unstacked,
    unwritten,
)
from tfbridge.kernels.numpy_registry import boxed, held, numpy_kernel

_FLOW = np.zeros((), np.float32)


@dataclass
class _TensorArray:
    """The resource behind a TensorArray's handle."""

    items: list[Item]
    dtype: np.dtype[Any]
    shape: Shape
    grows: bool = False
    clears: bool = False
    keeps_shape: bool = False
    primal: _TensorArray | None = None
    """For an array of gradients, in which writes add up."""
    prepended: tuple[int, ...] = ()
    shapes: dict[int, tuple[int, ...]] = field(default_factory=dict)
    """Of the elements that have been written, cleared or not."""
    gradients: dict[str, _TensorArray] = field(default_factory=dict)

    def write(self, index: int, value: Item) -> None:
        assert value is not None
        if value.dtype != self.dtype:
            raise Invalid(f"writes {value.dtype} to an array of {self.dtype}")
        if self.grows:
            self.items += [None] * (index + 1 - len(self.items))
        old, shape = self.items[position(index, len(self.items))], self.shape
        if index in self.shapes and self.primal is None:
            raise Invalid(f"writes element {index} a second time")
        shape = merged_shape(shape, value.shape)
        self.shape = shape if self.keeps_shape else self.shape
        self.items[index] = value if old is None else np.asarray(old + value)
        self.shapes[index] = value.shape

    def read(self, index: int) -> Array:
        if (item := self.items[position(index, len(self.items))]) is not None:
            self.items[index] = None if self.clears else item
            return item
        if index in self.shapes:
            raise Invalid(
                f"reads element {index} again; make the array with clear_after_read=False"
            )
        if self.primal is not None and index in self.primal.shapes:
            return unwritten(self.prepended + self.primal.shapes[index], self.dtype)
        return unwritten(self.shape, self.dtype)


def _array(handle: Array) -> _TensorArray:
    return held(handle, _TensorArray, "a TensorArray")


def _versions(name: str) -> tuple[str, ...]:
    return tuple(f"TensorArray{name}{version}" for version in ("", "V2", "V3"))


def _with_flow(op: Operation, array: _TensorArray) -> list[Array]:
    """Before version 3, the handle comes alone."""
    return [boxed(array), _FLOW][: len(op.results)]


@numpy_kernel(*_versions(""), ignores=("tensor_array_name",))
def create(
    op: Operation,
    size: Array,
    *,
    dtype: np.dtype[Any],
    element_shape: Shape,
    dynamic_size: bool,
    clear_after_read: bool,
    identical_element_shapes: bool = False,
) -> list[Array]:
    if size.ndim or size < 0:
        raise Invalid(f"needs a size, not {size.tolist()}")
    flags = dynamic_size, clear_after_read, identical_element_shapes
    return _with_flow(op, _TensorArray([None] * int(size), dtype, element_shape, *flags))


@numpy_kernel(*_versions("Grad"), "TensorArrayGradWithShape")
def gradient(
    op: Operation, handle: Array, flow: Array, prepend: Array | None = None, *, source: str
) -> list[Array]:
    primal, extra = _array(handle), () if prepend is None else tuple(prepend.tolist())
    if source not in primal.gradients:
        primal.grows = False
        shape = None if primal.shape is None else extra + primal.shape
        primal.gradients[source] = _TensorArray(
            [None] * len(primal.items), primal.dtype, shape, primal=primal, prepended=extra
        )
    return _with_flow(op, primal.gradients[source])


@numpy_kernel(*_versions("Write"))
def write(handle: Array, index: Array, value: Array, flow: Array) -> Array:
    _array(handle).write(int(index), value)
    return flow


@numpy_kernel(*_versions("Read"))
def read(handle: Array, index: Array, flow: Array) -> Array:
    return _array(handle).read(int(index))


@numpy_kernel(*_versions("Gather"))
def gather(handle: Array, indices: Array, flow: Array, *, element_shape: Shape) -> Array:
    array = _array(handle)
    array.shape = merged_shape(array.shape, element_shape)
    return stacked(list(map(array.read, indices.tolist())), array.shape, array.dtype)


@numpy_kernel("TensorArrayPack")
def pack(handle: Array, flow: Array, *, element_shape: Shape) -> Array:
    return gather(handle, np.arange(size(handle, flow)), flow, element_shape=element_shape)


@numpy_kernel(*_versions("Scatter"))
def scatter(handle: Array, indices: Array, value: Array, flow: Array) -> Array:
    for index, row in zip(indices.tolist(), unstacked(value), strict=True):
        _array(handle).write(index, row)
    return flow


@numpy_kernel("TensorArrayUnpack")
def unpack(handle: Array, value: Array, flow: Array) -> Array:
    return scatter(handle, np.arange(len(value)), value, flow)


@numpy_kernel(*_versions("Split"))
def split(handle: Array, value: Array, lengths: Array, flow: Array) -> Array:
    array, parts = _array(handle), pieces(value, lengths)
    if not array.grows and len(parts) != len(array.items):
        raise Invalid(f"gives {len(parts)} elements to an array of {len(array.items)}")
    for index, part in enumerate(parts):
        array.write(index, part)
    return flow


@numpy_kernel(*_versions("Concat"))
def concat(handle: Array, flow: Array, *, element_shape_except0: Shape) -> tuple[Array, Array]:
    array = _array(handle)
    parts = [array.read(index) for index in range(len(array.items))]
    whole = np.concatenate(parts) if parts else stacked([], element_shape_except0, array.dtype)
    return whole, np.array([len(part) for part in parts])


@numpy_kernel(*_versions("Size"))
def size(handle: Array, flow: Array) -> int:
    return len(_array(handle).items)


@numpy_kernel(*_versions("Close"), "StackClose", "StackCloseV2")
def close(handle: Array) -> None:
    """The memory goes with the last handle."""


@dataclass
class _Stack:
    """The resource behind a stack's handle."""

    limit: int
    items: list[Array] = field(default_factory=list)


@numpy_kernel("Stack", "StackV2", ignores=("elem_type", "stack_name"))
def stack(max_size: Array | int = -1) -> Array:
    return boxed(_Stack(int(max_size)))


@numpy_kernel("StackPush", "StackPushV2", ignores=("swap_memory",))
def push(handle: Array, element: Array) -> Array:
    target = held(handle, _Stack, "a stack")
    if 0 <= target.limit <= len(target.items):
        raise Invalid(f"adds to a stack that is full, with {target.limit} elements")
    target.items.append(element)
    return element


@numpy_kernel("StackPop", "StackPopV2")
def pop(handle: Array) -> Array:
    if not (items := held(handle, _Stack, "a stack").items):
        raise Invalid("takes from a stack that is empty")
    return items.pop()

"""Reductions over windows: pooling, running totals, and the rest by shifted slices."""

import math
from functools import partial, reduce
from typing import NamedTuple

import numpy as np

from tfbridge.ir import Attribute, FloatType, Operation, Value
from tfbridge.legalize.raising.builder import Raised, Raiser, idiom, rule
from tfbridge.legalize.raising.elementwise import combine
from tfbridge.legalize.raising.reading import (
    combiner,
    integers,
    is_filled,
    padding_of,
    producer,
    same_padding,
    sizes,
    unspread,
)
from tfbridge.legalize.raising.reductions import is_neutral, reducer_name


class _Window(NamedTuple):
    """The attributes of a `reduce_window`, and the reduction in its body."""

    reducer: str
    extents: list[int]
    strides: list[int]
    padding: list[tuple[int, int]]
    spacing: list[int]
    dilations: list[int]

    @property
    def is_dense(self) -> bool:
        return max(self.spacing + self.dilations, default=1) == 1

    @property
    def is_padded(self) -> bool:
        return any(map(any, self.padding))


def _window(op: Operation | None) -> _Window | None:
    """Of a reduction of one operand that starts from the neutral element."""
    if op is None or len(op.operands) != 2 or op.result.type.element != op.operands[0].type.element:
        return None
    reducer = reducer_name(combiner(op), op.operands[0])
    if reducer is None or not is_neutral(op.operands[1], reducer):
        return None
    extents = integers(op, "window_dimensions")
    keys = "window_strides", "base_dilations", "window_dilations"
    strides, spacing, dilations = (integers(op, key, [1] * len(extents)) for key in keys)
    return _Window(reducer, extents, strides, padding_of(op, len(extents)), spacing, dilations)


def _pool(b: Raiser, name: str, x: Value, w: _Window) -> Value | None:
    """CPU kernels need channels last, and at most 32 bits."""
    rank = len(w.extents)
    if rank not in (4, 5) or not w.is_dense or not isinstance(x.type.element, FloatType):
        return None
    if b.plain and x.type.dtype.itemsize > 4:
        return None
    rows = zip(sizes(x), w.extents, w.strides, strict=True)
    same = [same_padding(*row) if row[0] >= 0 or row[1] == 1 else None for row in rows]
    still = [extent == stride == 1 for extent, stride in zip(w.extents, w.strides, strict=True)]
    if (w.is_padded and same != w.padding) or not still[0]:
        return None
    if not still[-1] and (b.plain or not still[1]):
        return None
    spatial = "DHW"[5 - rank :]
    attributes: dict[str, Attribute] = {
        "ksize": tuple(w.extents),
        "strides": tuple(w.strides),
        "padding": "SAME" if w.is_padded else "VALID",
        "data_format": f"N{spatial}C" if still[-1] else f"NC{spatial}",
    }
    return b.op(name if rank == 4 else f"{name}3D", x, **attributes)


@idiom("convolution", "reduce_window")
def no_windows(b: Raiser, op: Operation, *_: Value) -> Raised:
    """TensorFlow rejects a window that fits nowhere in its input."""
    types = op.result_types
    if not b.plain or not all(type.is_static and not type.size for type in types):
        return None
    return [b.const(np.zeros(type.dims), type.element) for type in types]


@idiom("divide")
def average_pool(b: Raiser, op: Operation, total: Value, count: Value) -> Raised:
    """Sums over windows, divided by how many elements of the input each holds."""
    summing = producer(total, "reduce_window")
    if summing is None or (w := _window(summing)) is None or w.reducer != "Sum":
        return None
    x = summing.operands[0]
    if not w.is_padded and is_filled(count, math.prod(w.extents)):
        return _pool(b, "AvgPool", x, w)
    counting = producer(unspread(count), "reduce_window")
    if counting is None or _window(counting) != w or not is_filled(counting.operands[0], 1):
        return None
    moving = [axis for axis, extent in enumerate(w.extents) if extent > 1]
    if any(sizes(counting.operands[0])[axis] != sizes(x)[axis] for axis in moving):
        return None
    return _pool(b, "AvgPool", x, w) if _keeps_axes(count, counting.result) else None


def _keeps_axes(spread: Value, source: Value) -> bool:
    """Whether reshapes and broadcasts leave each axis of more than one element where it was."""

    def long_axes(value: Value) -> list[int]:
        return [axis for axis, size in enumerate(sizes(value)) if size != 1]

    if (op := producer(spread, "broadcast_in_dim")) is None:
        return spread is source
    inner, mapped = op.operands[0], integers(op, "broadcast_dimensions")
    squeeze = producer(inner, "reshape")
    if (squeeze.operands[0] if squeeze else inner) is not source:
        return False
    return [mapped[axis] for axis in long_axes(inner)] == long_axes(source)


@rule("reduce_window")
def running_total(b: Raiser, op: Operation, x: Value, *_: Value) -> Raised:
    w = _window(op)
    if w is None or w.reducer not in ("Sum", "Prod") or not w.is_dense or set(w.strides) != {1}:
        return None
    moving = [axis for axis, extent in enumerate(w.extents) if extent > 1 or any(w.padding[axis])]
    if len(moving) != 1 or (length := sizes(x)[moving[0]]) != w.extents[moving[0]]:
        return None
    if (padding := w.padding[moving[0]]) not in ((length - 1, 0), (0, length - 1)):
        return None
    return b.op(f"Cum{w.reducer.lower()}", x, b.const(moving[0]), reverse=not padding[0])


@rule("reduce_window")
def max_pool(b: Raiser, op: Operation, x: Value, *_: Value) -> Raised:
    w = _window(op)
    return _pool(b, "MaxPool", x, w) if w and w.reducer == "Max" else None


@rule("reduce_window")
def shifted_slices(b: Raiser, op: Operation, x: Value, initial: Value, *_: Value) -> Raised:
    """One axis at a time, so that the number of ops is the sum of the window's extents."""
    if not b.plain or (w := _window(op)) is None:
        return None
    shape = sizes(op.result)
    moving = [n for n in range(len(shape)) if max(w.extents[n], w.strides[n], w.spacing[n]) > 1]
    if any(shape[axis] < 0 for axis in moving):
        return None
    x = b.pad(b.dilate(x, initial, w.spacing), initial, w.padding)
    for axis in moving:
        offsets = range(0, w.extents[axis] * w.dilations[axis], w.dilations[axis])
        parts = [_every(b, x, axis, start, shape[axis], w.strides[axis]) for start in offsets]
        x = reduce(partial(combine, b, combiner(op)), parts)
    return x


def _every(b: Raiser, x: Value, axis: int, start: int, count: int, stride: int) -> Value:
    bounds = ((0, start), (0, start + count * stride), (1, stride))
    operands = [b.const([*[earlier] * axis, own]) for earlier, own in bounds]
    whole = (1 << axis) - 1
    return b.op("StridedSlice", x, *operands, begin_mask=whole, end_mask=whole)

"""A builder for StableHLO that works out result types."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from functools import partialmethod
from typing import Any, NamedTuple

import numpy as np

from tfbridge.dialects.tf import dimensions
from tfbridge.dialects.tf.calling import Invalid
from tfbridge.dialects.tfbridge import CHECK, DETAIL_LIMIT, PASSED
from tfbridge.ir import (
    Block,
    Builder,
    DenseArray,
    DenseElements,
    OpaqueAttribute,
    Operation,
    Region,
    TensorType,
    Type,
    Value,
    i1,
    i64,
)

Operand = Value | float
"""A Python number takes the type of the other operand."""

# Accelerators would otherwise multiply float32 in a narrower type.
FULL_PRECISION = (OpaqueAttribute("#stablehlo<precision HIGHEST>"),) * 2


class Declined(Exception):
    """A lowering does not cover this case. The text says why."""


class Window(NamedTuple):
    """The attributes of a sliding window. One entry for each dimension of the operand."""

    sizes: Sequence[int]
    strides: Sequence[int]
    padding: Sequence[tuple[int, int]]


def ints(values: Iterable[int]) -> DenseArray:
    return DenseArray(map(int, values), i64)


def pairs(values: Sequence[tuple[int, int]]) -> DenseElements:
    return DenseElements(np.array(values, np.int64).reshape(-1, 2))


def struct(mnemonic: str, **fields: Iterable[int] | int) -> OpaqueAttribute:
    """An attribute such as `#stablehlo.dot<lhs_contracting_dimensions = [1], ...>`."""
    spelled = {k: v if isinstance(v, int) else [int(n) for n in v] for k, v in fields.items()}
    body = ", ".join(f"{name} = {value}" for name, value in spelled.items() if value != [])
    return OpaqueAttribute(f"#stablehlo.{mnemonic}<{body}>")


class HloBuilder(Builder):
    """A builder of StableHLO ops, which works out their result types."""

    def hlo(self, mnemonic: str, operands: Sequence[Value], type: Type, /, **attrs: Any) -> Value:
        return self.value(f"stablehlo.{mnemonic}", operands, type, **attrs)

    def constant(self, values: Any, type: Type) -> Value:
        """`values` are broadcast to `type`."""
        return self.hlo("constant", (), type, value=DenseElements(values, type))

    def scalar(self, value: Any, element: Type) -> Value:
        return self.constant(value, TensorType((), element))

    def region(self, types: Sequence[Type], body: Callable[..., Value]) -> Region:
        """`body` gets a builder and the region's arguments."""
        block = Block(types)
        inner = HloBuilder.at_end(block, self.location)
        inner.create("stablehlo.return", [body(inner, *block.arguments)])
        return Region(block)

    # Elementwise

    def unary(self, mnemonic: str, x: Value) -> Value:
        return self.hlo(mnemonic, [x], x.type)

    def _pair(self, x: Operand, y: Operand) -> tuple[Value, Value]:
        like = x if isinstance(x, Value) else y
        assert isinstance(like, Value)
        type = like.type if like.type.is_static else like.type.with_shape(())
        return (
            x if isinstance(x, Value) else self.constant(x, type),
            y if isinstance(y, Value) else self.constant(y, type),
        )

    def binary(self, mnemonic: str, x: Operand, y: Operand) -> Value:
        """Operands of different shapes broadcast, through CHLO."""
        x, y = self._pair(x, y)
        if x.type is y.type and x.type.is_static:
            return self.hlo(mnemonic, [x, y], x.type)
        type = x.type.with_shape(dimensions.broadcast(x.type.shape, y.type.shape))
        return self.value(f"chlo.broadcast_{mnemonic}", [x, y], type)

    add = partialmethod(binary, "add")
    subtract = partialmethod(binary, "subtract")
    multiply = partialmethod(binary, "multiply")
    divide = partialmethod(binary, "divide")
    maximum = partialmethod(binary, "maximum")
    minimum = partialmethod(binary, "minimum")

    def compare(self, direction: str, x: Operand, y: Operand) -> Value:
        x, y = self._pair(x, y)
        same = x.type is y.type and x.type.is_static
        dialect, mnemonic = ("stablehlo", "compare") if same else ("chlo", "broadcast_compare")
        return self.value(
            f"{dialect}.{mnemonic}",
            [x, y],
            TensorType(dimensions.broadcast(x.type.shape, y.type.shape), i1),
            comparison_direction=OpaqueAttribute(f"#{dialect}<comparison_direction {direction}>"),
        )

    def select(self, condition: Value, x: Operand, y: Operand) -> Value:
        """`condition` is a scalar or has the shape of the others."""
        x, y = self._pair(x, y)
        return self.hlo("select", [condition, x, y], x.type)

    def convert(self, x: Value, element: Type) -> Value:
        if x.type.element is element:
            return x
        return self.hlo("convert", [x], x.type.with_element(element))

    # Shapes

    def reshape(self, x: Value, shape: Iterable[int]) -> Value:
        type = x.type.with_shape(shape)
        if type.size != x.type.size:
            raise Invalid(f"cannot give {x.type.size} elements the shape {list(type.dims)}")
        return x if type is x.type else self.hlo("reshape", [x], type)

    def broadcast(self, x: Value, shape: Sequence[int], axes: Iterable[int] | None = None) -> Value:
        """`axes` say where each dimension goes; by default they align at the end, as in NumPy."""
        type, sizes = x.type.with_shape(shape), x.type.dims
        axes = list(range(len(shape) - len(sizes), len(shape)) if axes is None else axes)
        if any(at < 0 or size not in (1, shape[at]) for at, size in zip(axes, sizes, strict=True)):
            raise Invalid(f"cannot broadcast the shape {list(sizes)} to {list(shape)}")
        if type is x.type and axes == sorted(axes):
            return x
        return self.hlo("broadcast_in_dim", [x], type, broadcast_dimensions=ints(axes))

    def transpose(self, x: Value, order: Sequence[int]) -> Value:
        type = x.type.with_shape(x.type.dims[axis] for axis in order)
        return self.hlo("transpose", [x], type, permutation=ints(order))

    def slice(self, x: Value, ranges: Sequence[range]) -> Value:
        """One ascending range for each dimension."""
        type = x.type.with_shape(map(len, ranges))
        if type is x.type:
            return x
        return self.hlo(
            "slice",
            [x],
            type,
            start_indices=ints(each[0] if each else 0 for each in ranges),
            limit_indices=ints(each[-1] + 1 if each else 0 for each in ranges),
            strides=ints(each.step for each in ranges),
        )

    def slice_along(self, x: Value, axis: int, positions: range) -> Value:
        sizes = enumerate(x.type.dims)
        return self.slice(x, [positions if at == axis else range(size) for at, size in sizes])

    def concatenate(self, parts: Sequence[Value], axis: int) -> Value:
        shapes = [part.type.dims for part in parts]
        if len({(len(dims), dims[:axis], dims[axis + 1 :]) for dims in shapes}) > 1:
            raise Invalid(f"cannot join the shapes {[list(s) for s in shapes]} along axis {axis}")
        shape = [*shapes[0][:axis], sum(dims[axis] for dims in shapes), *shapes[0][axis + 1 :]]
        return self.hlo("concatenate", parts, parts[0].type.with_shape(shape), dimension=axis)

    def pad(self, x: Value, fill: Value, padding: Sequence[Sequence[int]]) -> Value:
        shape = [size + sum(edges) for size, edges in zip(x.type.dims, padding, strict=True)]
        return self.hlo(
            "pad",
            [x, fill],
            x.type.with_shape(shape),
            edge_padding_low=ints(low for low, _ in padding),
            edge_padding_high=ints(high for _, high in padding),
            interior_padding=ints(0 for _ in padding),
        )

    # Reductions

    def _combiner(self, mnemonic: str, type: Type) -> Region:
        return self.region([type, type], lambda b, x, y: b.binary(mnemonic, x, y))

    def reduce(self, mnemonic: str, x: Value, identity: Any, axes: Sequence[int]) -> Value:
        start = self.scalar(identity, x.type.element)
        type = x.type.with_shape(size for at, size in enumerate(x.type.dims) if at not in axes)
        body = self._combiner(mnemonic, start.type)
        attributes = {"dimensions": ints(sorted(axes))}
        return self.create("stablehlo.reduce", [x, start], [type], attributes, [body]).result

    def reduce_window(self, mnemonic: str, x: Value, identity: Any, window: Window) -> Value:
        start = self.scalar(identity, x.type.element)
        shape = [
            max((size + sum(edges) - extent) // stride + 1, 0)
            for size, extent, stride, edges in zip(x.type.dims, *window, strict=True)
        ]
        attributes = {
            "window_dimensions": ints(window.sizes),
            "window_strides": ints(window.strides),
            "padding": pairs(window.padding),
        }
        types, body = [x.type.with_shape(shape)], self._combiner(mnemonic, start.type)
        return self.create("stablehlo.reduce_window", [x, start], types, attributes, [body]).result

    def check(self, holds: Value, message: str, detail: Value | None = None) -> Operation:
        """As the kernels' `check`, but `detail` has the shape of `holds`."""
        if detail is None:
            detail = self.constant(0, holds.type.with_element(i64))
        else:
            detail = self.maximum(self.convert(detail, i64), -DETAIL_LIMIT)
            detail = self.minimum(detail, DETAIL_LIMIT)
        outcome = self.select(holds, PASSED, detail)
        if rank := len(holds.type.dims):
            outcome = self.reduce("minimum", outcome, PASSED, range(rank))
        return self.create(CHECK, [outcome], (), {"message": message})

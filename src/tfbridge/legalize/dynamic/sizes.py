"""Sizes as values of the program, in the forms that `stablehlo-refine-shapes` can fold."""

from collections.abc import Iterable, Sequence
from functools import reduce
from typing import TypeAlias

from tfbridge.dialects.stablehlo.builder import Declined, HloBuilder, ints
from tfbridge.dialects.stablehlo.custom_calls import SHAPE_ASSERTION
from tfbridge.dialects.tf import dimensions
from tfbridge.ir import Dim, IntAttr, TensorType, Type, Value, i32

Size: TypeAlias = int | Value
"""A number, or a scalar of `SIZE_TYPE`."""

SIZE_TYPE = TensorType((), i32)


def dims_of(x: Value) -> tuple[Dim, ...]:
    if x.type.shape is None:
        raise Declined(f"needs operands of known rank, but has {x.type}")
    return x.type.shape


def size_of(b: HloBuilder, x: Value, axis: int) -> Size:
    size = dims_of(x)[axis]
    return b.hlo("get_dimension_size", [x], SIZE_TYPE, dimension=axis) if size is None else size


def shape_of(b: HloBuilder, x: Value) -> list[Size]:
    return [size_of(b, x, axis) for axis in range(len(dims_of(x)))]


def entries_of(b: HloBuilder, x: Value) -> list[Value]:
    """The elements of a small tensor of integers, as sizes."""
    if not x.type.is_static:
        raise Declined(f"needs to know how many sizes its {x.type} holds")
    flat = b.reshape(b.convert(x, i32), [x.type.size])
    return [b.reshape(b.slice(flat, [range(n, n + 1)]), ()) for n in range(x.type.size)]


def as_value(b: HloBuilder, size: Size) -> Value:
    return size if isinstance(size, Value) else b.scalar(size, i32)


def as_vector(b: HloBuilder, sizes: Sequence[Size]) -> Value:
    if not sizes:
        return b.constant(0, TensorType((0,), i32))
    return b.concatenate([b.reshape(as_value(b, size), [1]) for size in sizes], 0)


def product(b: HloBuilder, sizes: Iterable[Size]) -> Value:
    return reduce(b.multiply, sizes, as_value(b, 1))


def type_with(like: Type, sizes: Iterable[Size]) -> Type:
    return like.with_shape(tuple(size if isinstance(size, int) else None for size in sizes))


def assert_shapes(b: HloBuilder, holds: Value, message: str, *shown: Size) -> None:
    """Refining the shapes decides it. `{0}` in the message stands for the first of `shown`."""
    place = b.location.node_name or b.location.describe()
    attributes = {
        "call_target_name": SHAPE_ASSERTION,
        "has_side_effect": True,
        "api_version": IntAttr(2, i32),
        "error_message": f"{place}: {message}" if place else message,
    }
    operands = [holds, *(as_value(b, size) for size in shown)]
    b.create("stablehlo.custom_call", operands, (), attributes)


def broadcast_size(b: HloBuilder, sizes: Sequence[Size]) -> Size:
    """Broadcasting to it fails if the sizes do not go together."""
    deciding = [size for size in sizes if size != 1] or [1]
    if known := [size for size in deciding if isinstance(size, int)]:
        return known[0]
    values = [as_value(b, size) for size in deciding]
    return reduce(lambda x, y: b.select(b.compare("EQ", x, 1), y, x), values)


def broadcast_to(b: HloBuilder, x: Value, shape: Sequence[Size]) -> Value:
    """The dimensions align at the end."""
    type = type_with(x.type, shape)
    axes = range(len(shape) - len(dims_of(x)), len(shape))
    if type.is_static and x.type.is_static:
        return b.broadcast(x, type.dims, axes)
    operands = [x, as_vector(b, shape)]
    return b.hlo("dynamic_broadcast_in_dim", operands, type, broadcast_dimensions=ints(axes))


def broadcast_together(b: HloBuilder, operands: Sequence[Value]) -> list[Value]:
    """As NumPy does: an open size may be 1, and need not equal any other."""
    rank = len(dimensions.broadcast(*map(dims_of, operands)) or ())
    shapes = {x: [*[1] * (rank - len(dims_of(x))), *shape_of(b, x)] for x in operands}
    shape = [broadcast_size(b, sizes) for sizes in zip(*shapes.values(), strict=True)]
    spread = {
        x: x if len(dims_of(x)) == rank and own == shape else broadcast_to(b, x, shape)
        for x, own in shapes.items()
    }
    return [spread[x] for x in operands]


def reshape(b: HloBuilder, x: Value, shape: Sequence[Size]) -> Value:
    return b.hlo("dynamic_reshape", [x, as_vector(b, shape)], type_with(x.type, shape))


def sliced(b: HloBuilder, x: Value, starts: Sequence[Size], lengths: Sequence[Size]) -> Value:
    first = as_vector(b, starts)
    bounds = [first, b.add(first, as_vector(b, lengths)), b.constant(1, first.type)]
    return b.hlo("real_dynamic_slice", [x, *bounds], type_with(x.type, lengths))

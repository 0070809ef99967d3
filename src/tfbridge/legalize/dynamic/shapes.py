"""Ops that are one of StableHLO's dynamic ops. A trace would have to prove what these just do."""

from collections.abc import Sequence

from tfbridge.dialects import tf
from tfbridge.dialects.stablehlo.builder import Declined, HloBuilder
from tfbridge.dialects.tf.calling import Invalid
from tfbridge.ir import Operation, TensorType, Value, f64, i32, i64
from tfbridge.ir.types import index
from tfbridge.legalize.dynamic import dynamic_lowering, sizes
from tfbridge.legalize.dynamic.sizes import Size
from tfbridge.legalize.native.operands import kind_of


def _stated_shape(b: HloBuilder, shape: Value, result: Value | None = None) -> list[Size]:
    """The entries of `shape`, as numbers where it is constant or the result's type has them."""
    if (known := tf.constant_ints(shape)) is not None:
        return list(known)
    declared = result.type.shape if result else None
    if declared is not None and not shape.type.is_static and shape.type.rank == 1:
        shape = b.hlo("convert", [shape], shape.type.with_shape((len(declared),)))
    entries = sizes.entries_of(b, shape)
    if declared is not None and len(declared) != len(entries):
        raise Invalid(f"has {len(entries)} sizes for a result of rank {len(declared)}")
    pairs = zip(entries, declared or [None] * len(entries), strict=True)
    return [entry if size is None else size for entry, size in pairs]


def _or_else(b: HloBuilder, size: Size, rest: Value) -> Size:
    """A size of -1 stands for the rest."""
    if isinstance(size, int):
        return rest if size == -1 else size
    return b.select(b.compare("EQ", size, -1), rest, size)


@dynamic_lowering("tf.Reshape")
def _reshape(b: HloBuilder, op: Operation, x: Value, shape: Value) -> Sequence[Value]:
    stated, count = _stated_shape(b, shape, op.result), sizes.product(b, sizes.shape_of(b, x))
    others = b.maximum(b.subtract(0, sizes.product(b, stated)), 1)
    wanted = [_or_else(b, size, b.divide(count, others)) for size in stated]
    room = sizes.product(b, wanted)
    message = f"'{op.name}' cannot give {{0}} elements a shape that holds {{1}}"
    sizes.assert_shapes(b, b.compare("EQ", count, room), message, count, room)
    return [sizes.reshape(b, x, wanted)]


@dynamic_lowering("tf.ExpandDims", "tf.Squeeze")
def _reshape_as_declared(b: HloBuilder, op: Operation, x: Value, *_: Value) -> Sequence[Value]:
    """A static result says what neither an axis at run time nor an open size does."""
    if not (type := op.result.type).is_static or x.type.rank is None:
        raise Declined("needs known ranks")
    return [b.reshape(x, type.dims) if x.type.is_static else sizes.reshape(b, x, type.dims)]


@dynamic_lowering("tf.BroadcastTo")
def _broadcast_to(b: HloBuilder, op: Operation, x: Value, shape: Value) -> Sequence[Value]:
    if len(wanted := _stated_shape(b, shape, op.result)) < len(sizes.dims_of(x)):
        raise Invalid(f"cannot broadcast {x.type} to a shape of rank {len(wanted)}")
    return [sizes.broadcast_to(b, x, wanted)]


@dynamic_lowering("tf.Slice")
def _slice(b: HloBuilder, op: Operation, x: Value, begin: Value, size: Value) -> Sequence[Value]:
    whole, starts = sizes.shape_of(b, x), _stated_shape(b, begin)
    if not len(whole) == len(starts) == len(stated := _stated_shape(b, size, op.result)):
        raise Invalid(f"needs a begin and a size for each of {len(whole)} dimensions")
    lengths = [
        _or_else(b, length, b.subtract(sizes.as_value(b, extent), start))
        for extent, start, length in zip(whole, starts, stated, strict=True)
    ]
    return [sizes.sliced(b, x, starts, lengths)]


@dynamic_lowering("tf.XlaDynamicSlice")
def _clamped_slice(
    b: HloBuilder, op: Operation, x: Value, begin: Value, size: Value
) -> Sequence[Value]:
    whole, starts = sizes.shape_of(b, x), sizes.entries_of(b, begin)
    if not len(whole) == len(starts) == len(lengths := _stated_shape(b, size, op.result)):
        raise Invalid(f"needs a start and a size for each of {len(whole)} dimensions")
    clamped = [
        b.minimum(b.maximum(start, 0), b.subtract(sizes.as_value(b, extent), length))
        for extent, start, length in zip(whole, starts, lengths, strict=True)
    ]
    return [sizes.sliced(b, x, clamped, lengths)]


@dynamic_lowering("tf.XlaDynamicUpdateSlice")
def _update_slice(
    b: HloBuilder, op: Operation, x: Value, update: Value, begin: Value
) -> Sequence[Value]:
    starts = sizes.entries_of(b, begin)
    if not len(sizes.dims_of(x)) == len(sizes.dims_of(update)) == len(starts):
        raise Invalid("needs an update of its operand's rank, and a start for each dimension")
    return [b.hlo("dynamic_update_slice", [x, update, *starts], x.type)]


@dynamic_lowering("tf.Range")
def _range(
    b: HloBuilder, op: Operation, start: Value, limit: Value, delta: Value
) -> Sequence[Value]:
    if any(each.type.shape != () for each in (start, limit, delta)):
        raise Declined("needs scalars")
    wide = f64 if kind_of(start) == "f" else i64
    span = b.subtract(b.convert(limit, wide), b.convert(start, wide))
    if wide is f64:
        span = b.convert(b.convert(span, start.type.element), wide)
        count = b.unary("ceil", b.divide(span, b.convert(delta, wide)))
    else:
        step = b.convert(delta, wide)
        count = b.divide(b.add(span, b.subtract(step, b.unary("sign", step))), step)
    shape: list[Size] = [b.convert(count, i32)]
    if op.result.type.is_static:
        shape = [*op.result.type.dims]
        steps = b.hlo("iota", (), start.type.with_shape(op.result.type.dims), iota_dimension=0)
    else:
        type = start.type.with_shape((None,))
        steps = b.hlo("dynamic_iota", [sizes.as_vector(b, shape)], type, iota_dimension=0)
    offsets = b.hlo("multiply", [steps, sizes.broadcast_to(b, delta, shape)], steps.type)
    return [b.hlo("add", [sizes.broadcast_to(b, start, shape), offsets], steps.type)]


@dynamic_lowering("tf.Shape")
def _shape(b: HloBuilder, op: Operation, x: Value) -> Sequence[Value]:
    element = op.result.type.element
    if x.type.rank is not None:
        return [b.convert(sizes.as_vector(b, sizes.shape_of(b, x)), element)]
    extents = b.value("shape.shape_of", [x], TensorType((None,), index))
    return [b.value("arith.index_cast", [extents], TensorType((None,), element))]

"""Ops that move elements about, or make and measure shapes."""

import numpy as np

from tfbridge.ir import Operation, Value, i32, i64
from tfbridge.legalize.raising.builder import Raised, Raiser, rule
from tfbridge.legalize.raising.reading import integers, others, sizes
from tfbridge.passes.optimize.layout.formats import inverse


@rule("reshape")
def reshape(b: Raiser, op: Operation, x: Value) -> Raised:
    return b.reshape(x, sizes(op.result))


@rule("dynamic_reshape")
def dynamic_reshape(b: Raiser, op: Operation, x: Value, shape: Value) -> Raised:
    return b.op("Reshape", x, _signed(b, shape))


def _signed(b: Raiser, index: Value) -> Value:
    return index if index.type.element in (i32, i64) else b.cast(index, i64)


@rule("transpose")
def transpose(b: Raiser, op: Operation, x: Value) -> Raised:
    return b.transpose(x, integers(op, "permutation"))


@rule("reverse")
def reverse(b: Raiser, op: Operation, x: Value) -> Raised:
    return b.op("ReverseV2", x, b.const(integers(op, "dimensions")))


@rule("concatenate")
def concatenate(b: Raiser, op: Operation, *parts: Value) -> Raised:
    return b.concatenate(parts, op.attributes["dimension"])


def _in_result_order(b: Raiser, op: Operation, x: Value) -> tuple[Value, list[int], bool]:
    """The operand, the axes that it then lands on, and whether those are the last ones."""
    mapped, rank = integers(op, "broadcast_dimensions"), len(sizes(op.result))
    axes = sorted(mapped)
    return b.transpose(x, inverse(mapped)), axes, axes == list(range(rank - len(axes), rank))


@rule("broadcast_in_dim")
def broadcast_in_dim(b: Raiser, op: Operation, x: Value) -> Raised:
    x, axes, is_trailing = _in_result_order(b, op, x)
    shape = sizes(op.result)
    if not is_trailing:
        kept = dict(zip(axes, sizes(x), strict=True))
        x = b.reshape(x, [kept.get(axis, 1) for axis in range(len(shape))])
    return x if b.plain and sizes(x) == shape else b.op("BroadcastTo", x, b.literal(shape))


@rule("broadcast")
def broadcast(b: Raiser, op: Operation, x: Value) -> Raised:
    return b.op("BroadcastTo", x, b.literal(sizes(op.result))) if x.type.is_static else None


@rule("dynamic_broadcast_in_dim")
def dynamic_broadcast_in_dim(b: Raiser, op: Operation, x: Value, shape: Value) -> Raised:
    x, axes, is_trailing = _in_result_order(b, op, x)
    for axis in () if is_trailing else others(len(sizes(op.result)), axes):
        x = b.op("ExpandDims", x, b.const(axis))
    return b.op("BroadcastTo", x, _signed(b, shape))


@rule("iota")
def iota(b: Raiser, op: Operation) -> Raised:
    return b.iota(sizes(op.result), op.attributes["iota_dimension"], op.result.type.element)


@rule("dynamic_iota")
def dynamic_iota(b: Raiser, op: Operation, shape: Value) -> Raised:
    axis, rank = op.attributes["iota_dimension"], len(sizes(op.result))
    element = op.result.type.element
    counted = i32 if b.plain else element
    length = b.cast(shape, counted)
    if rank > 1:
        length = b.slice(length, [axis], [axis + 1], [1])
    length = b.op("Reshape", length, b.const([], i32))
    line = b.cast(b.op("Range", b.const(0, counted), length, b.const(1, counted)), element)
    if rank == 1:
        return line
    upright = b.reshape(line, [-1 if each == axis else 1 for each in range(rank)])
    return b.op("BroadcastTo", upright, _signed(b, shape))


@rule("get_dimension_size")
def dimension_size(b: Raiser, op: Operation, x: Value) -> Raised:
    axis = op.attributes["dimension"]
    if sizes(x)[axis] >= 0:
        return b.const(sizes(x)[axis], i32)
    shape, one = b.shape_of(x), b.const([1], i32)
    size = b.op("Slice", shape, b.const([axis], i32 if b.plain else i64), one)
    return b.op("Squeeze", size, squeeze_dims=(0,))


@rule("pad")
def pad(b: Raiser, op: Operation, x: Value, filler: Value) -> Raised:
    factors = [gap + 1 for gap in integers(op, "interior_padding")]
    if max(factors, default=1) > 1 and not x.type.is_static:
        return None
    edges = zip(integers(op, "edge_padding_low"), integers(op, "edge_padding_high"), strict=True)
    return b.pad(b.dilate(x, filler, factors), filler, list(edges))


@rule("slice")
def static_slice(b: Raiser, op: Operation, x: Value) -> Raised:
    return b.slice(x, *(integers(op, key) for key in ("start_indices", "limit_indices", "strides")))


@rule("real_dynamic_slice")
def real_dynamic_slice(b: Raiser, op: Operation, x: Value, *bounds: Value) -> Raised:
    return b.op("StridedSlice", x, *(_signed(b, each) for each in bounds))


def _clamped(b: Raiser, start: Value, most: Value | int, zero: Value) -> Value:
    start = b.as_index(start, i32) if b.plain else b.op("Cast", start, DstT=i32)
    limit = b.const(most, i32) if isinstance(most, int) else most
    return b.op("Maximum", b.op("Minimum", start, limit), zero)


def _room(b: Raiser, x: Value, axis: int, length: int) -> Value | int:
    """The last start at which a slice of that length fits."""
    if sizes(x)[axis] >= 0:
        return sizes(x)[axis] - length
    size = b.op("GatherV2", b.shape_of(x), b.const(axis, i32), b.const(0, i32))
    return b.op("Sub", size, b.const(length, i32))


@rule("dynamic_slice")
def dynamic_slice(b: Raiser, op: Operation, x: Value, *starts: Value) -> Raised:
    if not starts:
        return x
    lengths, zero = integers(op, "slice_sizes"), b.const(0, i32)
    begin = [_clamped(b, s, _room(b, x, n, lengths[n]), zero) for n, s in enumerate(starts)]
    return b.op("Slice", x, b.op("Pack", begin), b.const(lengths, i32 if b.plain else i64))


@rule("dynamic_update_slice")
def dynamic_update_slice(b: Raiser, op: Operation, x: Value, new: Value, *starts: Value) -> Raised:
    if not b.plain:
        return b.op("XlaDynamicUpdateSlice", x, new, b.op("Pack", starts)) if starts else new
    lengths = sizes(new)
    partial = [axis for axis, size in enumerate(sizes(x)) if size != lengths[axis]]
    if any(lengths[axis] < 0 for axis in partial):
        return None
    # An axis that is open on both sides is taken to be whole, as a batch is. The scatter checks it.
    if not partial:
        return new if x.type.is_static else None
    zero, extents = b.const(0, i32), [lengths[axis] for axis in partial]
    begin = [_clamped(b, starts[n], _room(b, x, n, lengths[n]), zero) for n in partial]
    grid = np.moveaxis(np.indices(extents), 0, -1)
    places = b.op("AddV2", b.const(grid, i32), b.op("Pack", begin))
    order = partial + others(len(lengths), partial)
    updated = b.op("TensorScatterUpdate", b.transpose(x, order), places, b.transpose(new, order))
    return b.transpose(updated, inverse(order))

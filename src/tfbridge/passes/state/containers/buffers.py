"""Dense buffers that hold a container's items as their rows.

A buffer has a known rank. Its sizes are static, except in a function that keeps sizes open.
"""

from tfbridge.dialects import tf
from tfbridge.dialects.tf import traits
from tfbridge.dialects.tf.building import concatenate
from tfbridge.dialects.tfbridge import BUFFER, FIT_BUFFER
from tfbridge.ir import Builder, Operation, TensorType, Type, Value, i32

SIZE = TensorType((1,), i32)
_SUMS = (*traits.ADDITION, "tf.LogicalOr")


def vector(b: Builder, *entries: int) -> Value:
    return tf.constant(b, entries, i32)


def sizes(type: Type) -> tuple[int | None, ...]:
    assert type.shape is not None
    return type.shape


def measured(b: Builder, tensor: Value, axes: slice) -> Value:
    """A part of its shape, as a vector."""
    shape, wanted = tf.build(b, "Shape", tensor, out_type=i32), range(len(sizes(tensor.type)))[axes]
    return tf.build(b, "Slice", shape, vector(b, wanted.start), vector(b, len(wanted)))


def buffer_type(capacity: int | None, item: Type) -> Type:
    return item.with_shape((capacity, *sizes(item)))


def unwritten(b: Builder, type: Type, count: Value | None, item_shape: Value | None) -> Value:
    """Zeros. The scalar `count` is the capacity, if the type leaves that open."""
    if type.is_static:
        return zeros(b, type)
    return b.value(BUFFER, [count or tf.constant(b, -1), *filter(None, [item_shape])], type)


def _fitted(b: Builder, buffer: Value, new_rows: Value) -> Value:
    if None not in sizes(buffer.type)[1:]:
        return buffer
    return b.value(FIT_BUFFER, [buffer, new_rows], buffer.type)


def padded(b: Builder, buffer: Value, capacity: int) -> Value:
    """With rows of zeros after its own, whose number is static."""
    count, *item = sizes(buffer.type)
    assert count is not None
    if buffer.type.is_static:
        return concatenate(b, [buffer, zeros(b, buffer.type.with_shape((capacity - count, *item)))])
    amounts = tf.constant(b, [[0, capacity - count], *[[0, 0]] * len(item)])
    return b.value("tf.Pad", [buffer, amounts], buffer.type.with_shape((capacity, *item)))


def zeros(b: Builder, type: Type) -> Value:
    zero = tf.constant(b, 0)
    if type.element is not i32:
        zero = b.value("tf.Cast", [zero], type.with_shape(()))
    return b.value("tf.BroadcastTo", [zero, vector(b, *type.dims)], type)


def copy(b: Builder, buffer: Value) -> Value:
    """Another value for the same contents, which can stand for another container."""
    return b.value("tf.Identity", [buffer], buffer.type)


def add(b: Builder, first: Value, second: Value) -> Value:
    name = "tf.LogicalOr" if first.type.dtype == bool else "tf.AddV2"
    return b.value(name, [first, second], first.type)


def corner(b: Builder, buffer: Value, index: Value) -> Value:
    """Where a row starts. Here and below, `index` is a vector of one entry."""
    if (rank := len(sizes(buffer.type))) == 1:
        return index
    operands = [index, vector(b, *[0] * (rank - 1)), tf.constant(b, 0)]
    return b.value("tf.ConcatV2", operands, TensorType((rank,), i32))


def rows(b: Builder, buffer: Value, start: Value, count: int, name: str = "tf.Slice") -> Value:
    type = buffer.type.with_shape((count, *sizes(buffer.type)[1:]))
    if type.is_static:
        return b.value(name, [buffer, start, vector(b, *type.dims)], type)
    lengths = concatenate(b, [vector(b, count), measured(b, buffer, slice(1, None))])
    return b.value(name, [buffer, start, lengths], type)


def first_rows(b: Builder, buffer: Value, count: int) -> Value:
    if count == sizes(buffer.type)[0]:
        return buffer
    return rows(b, buffer, vector(b, *[0] * len(sizes(buffer.type))), count)


def get_row(b: Builder, buffer: Value, index: Value, name: str) -> Value:
    """A Slice checks the index, and an XlaDynamicSlice clamps it."""
    row = rows(b, buffer, corner(b, buffer, index), 1, name)
    if not row.type.is_static:
        return tf.build(b, "Squeeze", row, squeeze_dims=(0,))
    return tf.reshape(b, row, row.type.dims[1:])


def as_row(b: Builder, buffer: Value, item: Value) -> Value:
    """A sum with a row that was just read is taken again on rows, which saves a reshape."""
    if not (type := buffer.type.with_shape((1, *sizes(buffer.type)[1:]))).is_static:
        return b.value("tf.ExpandDims", [item, tf.constant(b, 0)], type)
    dims = type.dims
    if (total := item.defined_by(*_SUMS)) and (
        read := total.operands[1].defined_by(*traits.RESHAPE)
    ):
        step, row = total.operands[0], read.operands[0]
        fits = row.type.shape == dims and step.type.shape == read.result.type.shape == dims[1:]
        if fits and item.use_count <= 1:
            return b.value(total.name, [tf.reshape(b, step, dims), row], row.type)
    return item if item.type.shape == dims else tf.reshape(b, item, dims)


def set_row(b: Builder, buffer: Value, index: Value, item: Value) -> Value:
    """The index is clamped."""
    row = as_row(b, buffer, item)
    operands = [_fitted(b, buffer, row), row, corner(b, buffer, index)]
    return b.value("tf.XlaDynamicUpdateSlice", operands, buffer.type)


def gather(b: Builder, buffer: Value, indices: Value) -> Value:
    positions = tf.constant_ints(indices) or [-1]
    first, count, (capacity, *item) = positions[0], len(positions), sizes(buffer.type)
    if first >= 0 and positions == list(range(capacity or 0)[first : first + count]):
        return rows(b, buffer, vector(b, first, *[0] * len(item)), count)
    return tf.build(b, "GatherV2", buffer, indices, tf.constant(b, 0))


def scatter(b: Builder, buffer: Value, indices: Value, items: Value) -> Value:
    count = indices.type.size if indices.type.is_static else -1
    column = tf.reshape(b, indices, [count, 1])
    operands = [_fitted(b, buffer, items), column, items]
    return b.value("tf.TensorScatterUpdate", operands, buffer.type, bad_indices_policy="")


def constant_capacity(op: Operation, size: Value) -> int:
    known = tf.constant_ints(size)
    if not known or known[0] < 0:
        raise op.error(
            "has no constant size, so its buffer has none",
            "XLA cannot grow a buffer; create it with its largest size, as a constant",
        )
    return known[0]


def static_item(op: Operation, item: Type | None) -> Type:
    if item is None or not item.is_static:
        raise op.error(
            "has elements whose shape is not known",
            "give it a complete element shape, or run tf-shape-inference first",
        )
    return item

"""Dense buffers that hold a container's items as their rows."""

from tfbridge.dialects import tf
from tfbridge.ir import Builder, Operation, TensorType, Type, Value, i32

SIZE = TensorType((1,), i32)
_SUMS = ("tf.AddV2", "tf.LogicalOr")


def vector(b: Builder, *entries: int) -> Value:
    return tf.constant(b, entries, i32)


def buffer_type(capacity: int, item: Type) -> Type:
    return item.with_shape((capacity, *item.dims))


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
    if (rank := len(buffer.type.dims)) == 1:
        return index
    operands = [index, vector(b, *[0] * (rank - 1)), tf.constant(b, 0)]
    return b.value("tf.ConcatV2", operands, TensorType((rank,), i32))


def rows(b: Builder, buffer: Value, start: Value, count: int, name: str = "tf.Slice") -> Value:
    dims = (count, *buffer.type.dims[1:])
    return b.value(name, [buffer, start, vector(b, *dims)], buffer.type.with_shape(dims))


def first_rows(b: Builder, buffer: Value, count: int) -> Value:
    if count == buffer.type.dims[0]:
        return buffer
    return rows(b, buffer, vector(b, *[0] * len(buffer.type.dims)), count)


def get_row(b: Builder, buffer: Value, index: Value, name: str) -> Value:
    """A Slice checks the index, and an XlaDynamicSlice clamps it."""
    return tf.reshape(b, rows(b, buffer, corner(b, buffer, index), 1, name), buffer.type.dims[1:])


def as_row(b: Builder, buffer: Value, item: Value) -> Value:
    """A sum with a row that was just read is taken again on rows, which saves a reshape."""
    dims = (1, *buffer.type.dims[1:])
    if (total := item.defined_by(*_SUMS)) and (read := total.operands[1].defined_by("tf.Reshape")):
        step, row = total.operands[0], read.operands[0]
        fits = row.type.shape == dims and step.type.shape == read.result.type.shape == dims[1:]
        if fits and item.use_count <= 1:
            return b.value(total.name, [tf.reshape(b, step, dims), row], row.type)
    return item if item.type.shape == dims else tf.reshape(b, item, dims)


def set_row(b: Builder, buffer: Value, index: Value, item: Value) -> Value:
    """The index is clamped."""
    operands = [buffer, as_row(b, buffer, item), corner(b, buffer, index)]
    return b.value("tf.XlaDynamicUpdateSlice", operands, buffer.type)


def gather(b: Builder, buffer: Value, indices: Value) -> Value:
    positions = tf.constant_ints(indices) or [-1]
    first, count = positions[0], len(positions)
    if first >= 0 and positions == list(range(buffer.type.dims[0])[first : first + count]):
        return rows(b, buffer, vector(b, first, *[0] * (len(buffer.type.dims) - 1)), count)
    return tf.build(b, "GatherV2", buffer, indices, tf.constant(b, 0))


def scatter(b: Builder, buffer: Value, indices: Value, items: Value) -> Value:
    count = indices.type.size if indices.type.is_static else -1
    column = tf.reshape(b, indices, [count, 1])
    operands = [buffer, column, items]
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

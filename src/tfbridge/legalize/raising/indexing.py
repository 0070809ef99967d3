"""Gathers and scatters."""

import math
from typing import NamedTuple

import numpy as np

from tfbridge.ir import Operation, Value, i32, i64
from tfbridge.legalize.raising.builder import Raised, Raiser, rule
from tfbridge.legalize.raising.reading import combiner, field, integers, others, sizes
from tfbridge.passes.optimize.layout.formats import inverse

_SCATTERS = {"add": "Add", "subtract": "Sub", "maximum": "Max", "minimum": "Min"}


class _Indexing(NamedTuple):
    """The dimension numbers of a gather or a scatter."""

    window: list[int]
    """The axes of the gathered or scattered values that run along a slice."""
    collapsed: list[int]
    indexed: list[int]
    batch: list[int]
    index_batch: list[int]
    vector: int
    """The axis of the indices that runs along one index."""


def _indexing(numbers: object, *names: str) -> _Indexing:
    window, collapsed, indexed, batch, index_batch = (field(numbers, name) for name in names)
    (vector,) = field(numbers, "index_vector_dim") or [0]
    return _Indexing(window, collapsed, indexed, batch, index_batch, vector)


def _gather_indexing(op: Operation) -> _Indexing:
    return _indexing(
        op.attributes["dimension_numbers"],
        "offset_dims",
        "collapsed_slice_dims",
        "start_index_map",
        "operand_batching_dims",
        "start_indices_batching_dims",
    )


def _scatter_indexing(op: Operation) -> _Indexing:
    return _indexing(
        op.attributes["scatter_dimension_numbers"],
        "update_window_dims",
        "inserted_window_dims",
        "scatter_dims_to_operand_dims",
        "input_batching_dims",
        "scatter_indices_batching_dims",
    )


def _vectors_last(b: Raiser, indices: Value, vector: int) -> Value:
    shape = sizes(indices)
    if vector < len(shape):
        return b.transpose(indices, [*others(len(shape), [vector]), vector])
    if shape.count(-1) > 1:
        return b.op("ExpandDims", indices, b.const(-1))
    return b.reshape(indices, [*shape, 1])


@rule("torch_index_select")
def index_select(b: Raiser, op: Operation, x: Value, indices: Value) -> Raised:
    axis = b.const(op.attributes["dim"])
    return b.op("GatherV2", x, indices, axis, batch_dims=op.attributes["batch_dims"])


@rule("gather")
def gather(b: Raiser, op: Operation, x: Value, indices: Value) -> Raised:
    """As `GatherNd`, which indexes the leading axes and takes the whole of the others."""
    if not x.type.is_static:
        raise op.error("needs an operand of static shape", "export the model with fixed sizes")
    g, lengths, shape = _gather_indexing(op), integers(op, "slice_sizes"), sizes(x)
    takes_stretches = any(lengths[axis] > 1 for axis in g.indexed)
    if (g.batch or takes_stretches) and not indices.type.is_static:
        return None
    whole = others(len(shape), g.batch, g.indexed)
    x = _indexed_axes_first(b, x, g, whole, lengths)
    indices = _starts(b, indices, g, [shape[axis] - lengths[axis] for axis in g.indexed])
    paired = [axis - (axis > g.vector) for axis in g.index_batch]
    leading = paired + others(len(sizes(indices)) - 1, paired)
    outer = [sizes(indices)[axis] for axis in leading]
    if g.batch:
        indices = b.transpose(indices, [*leading, len(leading)])
        indices = _with_batch_numbers(b, indices, len(paired))
    if takes_stretches:
        indices = _with_offsets(b, indices, [1] * bool(g.batch) + [lengths[n] for n in g.indexed])
    gathered = b.op("GatherNd", x, indices, bad_indices_policy="")
    inner = [axis for axis in g.indexed + whole if axis not in g.collapsed]
    unpacked = outer + [lengths[axis] for axis in inner]
    if unpacked.count(-1) > 1 and unpacked != sizes(gathered):
        return None
    batch_axes = others(len(unpacked), g.window)
    places = [batch_axes[axis] for axis in leading]
    places += [g.window[sorted(inner).index(axis)] for axis in inner]
    return b.transpose(b.reshape(gathered, unpacked), inverse(places))


def _indexed_axes_first(
    b: Raiser, x: Value, g: _Indexing, whole: list[int], lengths: list[int]
) -> Value:
    """One axis for all batches goes before them, and the `whole` axes are cut to a slice."""
    shape = sizes(x)
    ends = [lengths[axis] if axis in whole else size for axis, size in enumerate(shape)]
    if ends != shape:
        x = b.slice(x, [0] * len(shape), ends, [1] * len(shape))
    x = b.transpose(x, g.batch + g.indexed + whole)
    if count := len(g.batch):
        x = b.reshape(x, [math.prod(sizes(x)[:count]), *sizes(x)[count:]])
    return x


def _starts(b: Raiser, indices: Value, g: _Indexing, last_starts: list[int]) -> Value:
    """XLA clamps them, where TensorFlow's CPU kernel would fail."""
    indices = _vectors_last(b, indices, g.vector)
    if indices.type.element not in (i32, i64):
        indices = b.as_index(indices)
    if not b.plain:
        return indices
    element = indices.type.element
    return b.clamp(indices, b.const(0, element), b.const(last_starts, element))


def _with_batch_numbers(b: Raiser, indices: Value, count: int) -> Value:
    """Merges the leading axes, and starts each index with its place along them."""
    shape = sizes(indices)
    shape = [math.prod(shape[:count]), *shape[count:]]
    indices = b.reshape(indices, shape)
    numbers = b.iota([*shape[:-1], 1], 0, indices.type.element)
    return b.concatenate([numbers, indices], len(shape) - 1, i32)


def _with_offsets(b: Raiser, indices: Value, lengths: list[int]) -> Value:
    """An index for every element of a slice, along new axes."""
    *outer, width = sizes(indices)
    element, long = indices.type.element, [n for n, length in enumerate(lengths) if length > 1]
    indices = b.reshape(indices, [*outer, *[1] * len(long), width])
    for number, component in enumerate(long, len(outer)):
        shape = [1] * len(sizes(indices))
        shape[number] = lengths[component]
        steps = b.iota(shape, number, element)
        padding = [(0, 0)] * (len(shape) - 1) + [(component, width - 1 - component)]
        offsets = b.pad(steps, b.literal(0, element), padding)
        indices = b.op("AddV2" if b.plain else "Add", indices, offsets)
    return indices


@rule("scatter")
def scatter(b: Raiser, op: Operation, x: Value, indices: Value, new: Value, *more: Value) -> Raised:
    """Element by element. A window that does not fit goes to a spare place, which is cut off."""
    replaces = op.body.terminator.operands[0] is op.body.arguments[1]
    name = "Update" if replaces else _SCATTERS.get(combiner(op))
    if not b.plain or more or not name or not all(each.type.is_static for each in op.operands):
        return None
    if x.type.element is not op.result.type.element or (x.type.dtype == bool and not replaces):
        return None
    s = _scatter_indexing(op)
    spanned = others(len(sizes(x)), s.collapsed, s.batch)
    lengths = dict(zip(spanned, [sizes(new)[axis] for axis in s.window], strict=True))
    places = b.reshape(_flat_places(b, indices, s, sizes(x), lengths), [new.type.size, 1])
    new = b.transpose(new, others(len(sizes(new)), s.window) + s.window)
    flat = b.pad(b.reshape(x, [x.type.size]), b.const(0, x.type.element), [(0, 1)])
    flat = b.op(f"TensorScatter{name}", flat, places, b.reshape(new, [new.type.size]))
    return b.reshape(b.crop(flat, [(0, -1)]), sizes(x))


def _flat_places(
    b: Raiser, indices: Value, s: _Indexing, shape: list[int], lengths: dict[int, int]
) -> Value:
    """For each index, the places of a window that has these `lengths` along the axes it spans."""
    steps = [math.prod(shape[axis + 1 :]) for axis in range(len(shape))]
    indices = b.as_index(_vectors_last(b, indices, s.vector))
    outer, last = sizes(indices)[:-1], b.const(-1)
    most = b.const([shape[axis] - lengths.get(axis, 1) for axis in s.indexed])
    inside = b.op("Equal", b.clamp(indices, b.const(0), most), indices)
    starts = b.op("Sum", b.op("Mul", indices, b.const([steps[n] for n in s.indexed])), last)
    for axis, paired in zip(s.batch, s.index_batch, strict=True):
        numbers = b.iota(outer, paired - (paired > s.vector), i64)
        starts = b.op("AddV2", starts, b.op("Mul", numbers, b.const(steps[axis])))
    offsets = np.zeros(1, np.int64)
    for axis, length in lengths.items():
        offsets = np.add.outer(offsets, np.arange(length) * steps[axis]).ravel()
    places = b.op("AddV2", b.reshape(starts, [*outer, 1]), b.const(offsets))
    fits = b.op("All", inside, last, keep_dims=True)
    return b.op("SelectV2", fits, places, b.const(math.prod(shape)))

"""Stages that gather elements into batches and windows, and take batches apart."""

from collections import deque
from collections.abc import Callable, Sequence
from functools import partial
from itertools import chain, cycle, islice

import numpy as np

from tfbridge.dialects.tf.calling import Invalid, plain
from tfbridge.ir import Array, Operation
from tfbridge.kernels.common.expectations import shown
from tfbridge.kernels.numpy.data.dataset import (
    HINTS,
    INFINITE,
    UNKNOWN,
    Dataset,
    Element,
    Stream,
    dataset_in,
    new_dataset,
    positive,
)
from tfbridge.kernels.numpy.data.sources import slices_of
from tfbridge.kernels.numpy.operands import bounded, scalar, vector
from tfbridge.kernels.numpy.parsing.serializing import as_variant
from tfbridge.kernels.numpy_registry import boxed, numpy_kernel

Join = Callable[[int, Sequence[Array]], Array]
"""Makes one component of a batch, from its number and its tensor in each element."""


def _stacked(number: int, tensors: Sequence[Array]) -> Array:
    for each in tensors:
        if each.shape != tensors[0].shape:
            shapes = f"{shown(tensors[0].shape)} and {shown(each.shape)}"
            raise Invalid(f"cannot batch the shapes {shapes}, in component {number}")
    return np.stack(tensors)


def batched(
    op: Operation,
    source: Dataset,
    batch_size: Array,
    drop_remainder: Array | None,
    join: Join = _stacked,
) -> Array:
    size = positive(batch_size, "the batch size")
    drops = drop_remainder is not None and scalar(drop_remainder, "drop_remainder")

    def batches(stream: Stream) -> Stream:
        while len(elements := list(islice(stream, size))) >= (size if drops else 1):
            yield [join(*each) for each in enumerate(zip(*elements, strict=True))]

    total = source.cardinality
    cardinality = total if total < 0 else total // size if drops else -(-total // size)
    rows = size if drops or total == INFINITE else None
    return new_dataset(op, lambda: batches(iter(source)), cardinality, rows)


@numpy_kernel("BatchDataset", "BatchDatasetV2", "ParallelBatchDataset", ignores=HINTS)
def batch(op: Operation, handle: Array, size: Array, *settings: Array) -> Array:
    """The last of any `settings` is `drop_remainder`; a number of threads may come before it."""
    return batched(op, dataset_in(handle), size, settings[-1] if settings else None)


def _enclosing_shape(tensors: Sequence[Array], wanted: Sequence[int]) -> list[int]:
    for each in tensors:
        pairs = zip(each.shape, wanted, strict=False)
        if each.ndim != len(wanted) or any(0 <= most < size for size, most in pairs):
            raise Invalid(f"cannot pad the shape {shown(each.shape)} to {shown(wanted)}")
    return list(map(max, zip(wanted, *[each.shape for each in tensors], strict=True)))


@numpy_kernel("PaddedBatchDataset", "PaddedBatchDatasetV2", ignores=HINTS)
def padded_batch(
    op: Operation,
    handle: Array,
    size: Array,
    padded_shapes: list[Array],
    padding_values: list[Array],
    drop_remainder: Array | None = None,
) -> Array:
    """A size of -1 is that of the largest in the batch."""
    shapes = [vector(each, "a padded shape") for each in padded_shapes]
    for each in padding_values:
        scalar(each, "a padding value")

    def padded(number: int, tensors: Sequence[Array]) -> Array:
        largest = _enclosing_shape(tensors, shapes[number])
        result = np.empty(bounded(len(tensors), *largest), tensors[0].dtype)
        result[...] = padding_values[number]
        for row, each in enumerate(tensors):
            result[row, ...][tuple(map(slice, each.shape)) or ...] = each
        return result

    return batched(op, dataset_in(handle), size, drop_remainder, padded)


@numpy_kernel("UnbatchDataset", "ExperimentalUnbatchDataset", ignores=HINTS)
def unbatch(op: Operation, handle: Array) -> Array:
    source = dataset_in(handle)
    if (total := source.cardinality) >= 0:
        total = total * source.rows if source.rows else UNKNOWN
    return new_dataset(op, lambda: chain.from_iterable(map(slices_of, source)), total)


@numpy_kernel("RebatchDatasetV2", ignores=HINTS)
def rebatch(op: Operation, handle: Array, batch_sizes: Array, drop_remainder: Array) -> Array:
    """The sizes are taken in turn, and one of 0 gives an empty batch."""
    source, drops = dataset_in(handle), scalar(drop_remainder, "drop_remainder")
    sizes = vector(np.atleast_1d(batch_sizes), "the batch sizes")
    if min(sizes, default=0) < 0 or not any(sizes):
        raise Invalid(f"needs batch sizes of 0 or more, and one above 0, not {shown(sizes)}")

    def batches(stream: Stream) -> Stream:
        rows = chain.from_iterable(map(slices_of, stream))
        for size in cycle(sizes):
            elements = list(islice(rows, size))
            if not size:
                yield _empty_batch(op)
            elif len(elements) >= (size if drops else 1):
                yield [_stacked(*each) for each in enumerate(zip(*elements, strict=True))]
            if len(elements) < size:
                return

    return new_dataset(op, lambda: batches(iter(source)))


def _empty_batch(op: Operation) -> Element:
    shapes, dtypes = (plain(op.attributes[name]) for name in ("output_shapes", "output_types"))
    pairs = zip(shapes, dtypes, strict=True)
    return [np.empty([0, *(n or 0 for n in (shape or ())[1:])], dtype) for shape, dtype in pairs]


@numpy_kernel("DenseToSparseBatchDataset", "ExperimentalDenseToSparseBatchDataset", ignores=HINTS)
def sparse_batch(op: Operation, handle: Array, size: Array, row_shape: Array) -> Array:
    """Every element of a tensor is stored, zeros too. A size of -1 is that of the largest."""
    wanted = vector(row_shape, "the row shape")

    def as_sparse(_: int, tensors: Sequence[Array]) -> Array:
        shape = len(tensors), *_enclosing_shape(tensors, wanted)
        places = [np.argwhere(np.ones(each.shape, bool)) for each in tensors]
        indices = np.concatenate([np.insert(each, 0, n, axis=1) for n, each in enumerate(places)])
        values = np.concatenate([each.ravel() for each in tensors])
        return as_variant(indices, values, np.array(shape, np.int64))

    return batched(op, dataset_in(handle), size, None, as_sparse)


def dataset_of(op: Operation, elements: Sequence[Element]) -> Array:
    """A window, which is a dataset inside an element."""
    return boxed(Dataset(op, partial(iter, elements), len(elements)))


@numpy_kernel("WindowDataset", ignores=HINTS)
def window(
    op: Operation, handle: Array, size: Array, shift: Array, stride: Array, drop_remainder: Array
) -> Array:
    """Each component of a window is a dataset of its own."""
    source, drops = dataset_in(handle), scalar(drop_remainder, "drop_remainder")
    step, gap = positive(shift, "shift"), positive(stride, "stride")
    span = (positive(size, "size") - 1) * gap + 1
    least = span if drops else 1

    def windows(stream: Stream) -> Stream:
        held = deque(islice(stream, span))
        while len(held) >= least:
            components = zip(*islice(held, 0, None, gap), strict=True)
            yield [dataset_of(op, [[tensor] for tensor in each]) for each in components]
            dropped = min(step, len(held))
            for _ in range(dropped):
                held.popleft()
            held.extend(islice(stream, step - dropped, step - dropped + span - len(held)))

    total = source.cardinality
    cardinality = total if total < 0 else len(range(0, total - least + 1, step))
    return new_dataset(op, lambda: windows(iter(source)), cardinality)

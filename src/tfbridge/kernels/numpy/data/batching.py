"""Stages that gather elements into batches and windows, and take batches apart."""

from collections import deque
from collections.abc import Callable, Sequence
from functools import partial
from itertools import chain, islice

import numpy as np

from tfbridge.dialects.tf.calling import Invalid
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
        wanted = shapes[number]
        for each in tensors:
            pairs = zip(each.shape, wanted, strict=False)
            if each.ndim != len(wanted) or any(0 <= most < size for size, most in pairs):
                raise Invalid(f"cannot pad the shape {shown(each.shape)} to {shown(wanted)}")
        largest = map(max, zip(wanted, *[each.shape for each in tensors], strict=True))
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

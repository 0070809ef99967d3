"""Shuffled datasets and those of random numbers, which follow TensorFlow's streams."""

import secrets
from collections.abc import Iterator
from itertools import count, islice, repeat

import numpy as np

from tfbridge.ir import Array, Operation
from tfbridge.kernels.numpy.data.dataset import (
    HINTS,
    INFINITE,
    UNKNOWN,
    Stream,
    dataset_in,
    new_dataset,
    positive,
    selection,
)
from tfbridge.kernels.numpy.data.selecting import repeated
from tfbridge.kernels.numpy.operands import scalar
from tfbridge.kernels.numpy.random.philox import NumpyPhilox
from tfbridge.kernels.numpy_registry import boxed, numpy_kernel

_BLOCKS = 64


def _words(seed: int, seed2: int) -> Iterator[int]:
    generator = NumpyPhilox(np.uint64(seed % 2**64), np.uint64(0), np.uint64(seed2 % 2**64))
    for start in count(0, _BLOCKS):
        yield from generator.blocks(np.arange(start, start + _BLOCKS)).ravel().tolist()


def _streams(seed: Array, seed2: Array, varies: bool) -> Iterator[Iterator[int]]:
    """The random words for each pass over a dataset. Two zeros ask for seeds that nobody knows."""
    seeds = scalar(seed, "seed"), scalar(seed2, "seed2")
    if seeds == (0, 0):
        seeds = secrets.randbits(64), secrets.randbits(64)
    parent = _words(*seeds)
    return (
        _words(*each) for each in (zip(parent, parent, strict=True) if varies else repeat(seeds))
    )


def _shuffled(stream: Stream, size: int | None, words: Iterator[int]) -> Stream:
    """The buffer is a queue, in which the first element takes the place of the one that leaves."""
    buffer, first = dict(enumerate(islice(stream, size))), 0
    while buffer:
        chosen = first + next(words) % len(buffer)
        element, buffer[chosen] = buffer[chosen], buffer[first]
        del buffer[first]
        first += 1
        yield element
        if (following := next(stream, None)) is not None:
            buffer[first + len(buffer)] = following


@numpy_kernel("DummySeedGenerator", "DummyMemoryCache")
def placeholder_resource() -> Array:
    """It tells the dataset that is given it to keep that state itself."""
    return boxed(None)


@numpy_kernel("ShuffleDataset", "ShuffleDatasetV3", ignores=HINTS)
def shuffle(
    op: Operation,
    handle: Array,
    buffer_size: Array,
    seed: Array,
    seed2: Array,
    generator: Array | None = None,
    *,
    reshuffle_each_iteration: bool,
) -> Array:
    """A buffer whose size is the unknown cardinality holds everything."""
    source, streams = dataset_in(handle), _streams(seed, seed2, reshuffle_each_iteration)
    holds_all = scalar(buffer_size, "the buffer size") == UNKNOWN
    size = None if holds_all else positive(buffer_size, "the buffer size")
    return selection(op, source, lambda s: _shuffled(s, size, next(streams)), source.cardinality)


@numpy_kernel("ShuffleAndRepeatDataset", "ShuffleAndRepeatDatasetV2", ignores=HINTS)
def shuffle_and_repeat(
    op: Operation,
    handle: Array,
    buffer_size: Array,
    seed: Array,
    seed2: Array,
    count: Array,
    generator: Array | None = None,
    *,
    reshuffle_each_iteration: bool,
) -> Array:
    once = shuffle(
        op, handle, buffer_size, seed, seed2, reshuffle_each_iteration=reshuffle_each_iteration
    )
    return repeated(op, dataset_in(once), scalar(count, "count"))


@numpy_kernel("RandomDataset", "RandomDatasetV2", "ExperimentalRandomDataset", ignores=HINTS)
def random_numbers(
    op: Operation,
    seed: Array,
    seed2: Array,
    generator: Array | None = None,
    *,
    rerandomize_each_iteration: bool = False,
) -> Array:
    streams = _streams(seed, seed2, rerandomize_each_iteration)
    return new_dataset(op, lambda: ([np.array(each, np.int64)] for each in next(streams)), INFINITE)

"""Stages that choose, repeat and combine elements, and leave each as it is."""

from collections.abc import Iterable
from itertools import chain, count, islice
from typing import Any

from tfbridge.dialects.tf import traits
from tfbridge.dialects.tf.calling import Invalid, NotSupported
from tfbridge.ir import Array, Operation
from tfbridge.kernels.common.expectations import expect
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
    selection,
)
from tfbridge.kernels.numpy.operands import items, scalar
from tfbridge.kernels.numpy_registry import numpy_kernel

_SHUFFLES = traits.family("Shuffle*Dataset*")
_TUNING = (
    *("slack_period", "legacy_autotune", "buffer_size_min", "serialized_options", "algorithm"),
    *("cpu_budget", "ram_budget", "has_captured_ref", "optimization_configs"),
)


@numpy_kernel(
    *("PrefetchDataset", "OptionsDataset", "FinalizeDataset", "ModelDataset", "OptimizeDataset"),
    *("OptimizeDatasetV2", "RewriteDataset", "MaxIntraOpParallelismDataset"),
    *("PrivateThreadPoolDataset", "NonSerializableDataset", "WrapDatasetVariant"),
    *("UnwrapDatasetVariant", "ExperimentalMaxIntraOpParallelismDataset"),
    *("ExperimentalPrivateThreadPoolDataset", "ExperimentalNonSerializableDataset"),
    ignores=(*HINTS, *_TUNING),
)
def tuned(source: Array, *settings: Array) -> Array:
    """These change how fast TensorFlow gives the elements, and not which."""
    return source


@numpy_kernel("TakeDataset", ignores=HINTS)
def take(op: Operation, handle: Array, count: Array) -> Array:
    """A negative count takes all."""
    source, most = dataset_in(handle), scalar(count, "count")
    if most < 0:
        return handle
    cardinality = most if source.cardinality == INFINITE else min(source.cardinality, most)
    return new_dataset(op, lambda: islice(source, most) if most else (), cardinality, source.rows)


@numpy_kernel("SkipDataset", ignores=HINTS)
def skip(op: Operation, handle: Array, count: Array) -> Array:
    """A negative count skips all."""
    source, skipped = dataset_in(handle), scalar(count, "count")
    if (left := source.cardinality) >= 0:
        left = 0 if skipped < 0 else max(left - skipped, 0)
    return selection(op, source, lambda s: () if skipped < 0 else islice(s, skipped, None), left)


@numpy_kernel("ShardDataset", ignores=HINTS)
def shard(op: Operation, handle: Array, num_shards: Array, index: Array) -> Array:
    source, shards = dataset_in(handle), positive(num_shards, "the number of shards")
    first, total = scalar(index, "index"), source.cardinality
    expect(0 <= first < shards, f"got the index {first}, which is outside [0, {shards})")
    cardinality = total if total < 0 else len(range(first, total, shards))
    return selection(op, source, lambda stream: islice(stream, first, None, shards), cardinality)


def repeated(op: Operation, source: Dataset, times: int) -> Array:
    """A negative number of times is for ever, or until a pass gives nothing."""

    def passes(stream: Stream) -> Stream:
        for number in count(1) if times < 0 else range(1, times + 1):
            is_empty = True
            for element in stream:
                is_empty = False
                yield element
            if is_empty and times < 0:
                return
            # TensorFlow starts one pass more than it uses, unless it has fused this with a shuffle.
            if number != times or source.op.name not in _SHUFFLES:
                stream = iter(source)

    each = source.cardinality
    if not (times and each):
        return new_dataset(op, tuple, 0, source.rows)
    return selection(op, source, passes, INFINITE if times < 0 else max(each, 0) * times or each)


@numpy_kernel("RepeatDataset", ignores=HINTS)
def repeat(op: Operation, handle: Array, count: Array) -> Array:
    return repeated(op, dataset_in(handle), scalar(count, "count"))


@numpy_kernel("ConcatenateDataset", ignores=HINTS)
def concatenate(op: Operation, first: Array, second: Array) -> Array:
    one, other = dataset_in(first), dataset_in(second)
    sizes = one.cardinality, other.cardinality
    cardinality = INFINITE if INFINITE in sizes else UNKNOWN if UNKNOWN in sizes else sum(sizes)
    rows = one.rows if one.rows == other.rows else None
    return new_dataset(op, lambda: chain(iter(one), other), cardinality, rows)


@numpy_kernel("ZipDataset", ignores=HINTS)
def zip_datasets(op: Operation, handles: list[Array]) -> Array:
    sources = list(map(dataset_in, handles))

    def start() -> Stream:
        return (list(chain(*parts)) for parts in zip(*sources, strict=False))

    finite = [each.cardinality for each in sources if each.cardinality != INFINITE]
    rows = next((each.rows for each in sources if each.rows is not None), None)
    return new_dataset(op, start, min(finite, default=INFINITE), rows)


@numpy_kernel("DirectedInterleaveDataset", "ExperimentalDirectedInterleaveDataset", ignores=HINTS)
def choose(
    op: Operation, selector: Array, handles: list[Array], *, stop_on_empty_dataset: bool = False
) -> Array:
    """Each element of `selector` says which dataset gives the next."""
    choices, sources = dataset_in(selector), list(map(dataset_in, handles))

    def chosen(indices: Stream, streams: dict[int, Stream]) -> Stream:
        for (choice,) in indices:
            if not 0 <= (index := scalar(choice, "a choice")) < len(sources):
                raise Invalid(f"got the choice {index}, which is outside [0, {len(sources)})")
            if index not in streams:
                continue
            if (element := next(streams[index], None)) is not None:
                yield element
                continue
            del streams[index]
            if stop_on_empty_dataset or not streams:
                return

    is_endless = any(each.cardinality == INFINITE for each in sources)
    return new_dataset(
        op,
        lambda: chosen(iter(choices), dict(enumerate(map(iter, sources)))),
        INFINITE if is_endless else UNKNOWN,
    )


@numpy_kernel("UniqueDataset", "ExperimentalUniqueDataset", ignores=HINTS)
def unique(op: Operation, handle: Array) -> Array:
    def first_of_each(stream: Stream) -> Stream:
        seen: set[tuple[Any, ...]] = set()
        for (tensor,) in stream:
            if (key := (tensor.shape, *items(tensor))) not in seen:
                seen.add(key)
                yield [tensor]

    return selection(op, dataset_in(handle), first_of_each)


@numpy_kernel("AssertCardinalityDataset", ignores=HINTS)
def assert_cardinality(op: Operation, handle: Array, cardinality: Array) -> Array:
    stated = scalar(cardinality, "cardinality")

    def counted(stream: Stream) -> Stream:
        number = 0
        for number, element in enumerate(stream, 1):
            expect(stated == INFINITE or number <= stated, f"got more than {stated} elements")
            yield element
        expect(number == stated, f"got {number} elements, but their stated number is {stated}")

    return selection(op, dataset_in(handle), counted, stated)


@numpy_kernel("CacheDataset", "CacheDatasetV2", ignores=HINTS)
def cache(op: Operation, handle: Array, filename: Array, memory: Array | None = None) -> Array:
    """Only a pass that gets to the end fills it."""
    if scalar(filename, "filename"):
        raise NotSupported("writes files, which a model may not do")
    source = dataset_in(handle)
    kept: list[Element] | None = None

    def recording(stream: Stream) -> Stream:
        nonlocal kept
        seen = []
        for element in stream:
            seen.append(element)
            if len(seen) == source.cardinality and kept is None:
                kept = seen
            yield element
        kept = seen if kept is None else kept

    def start() -> Iterable[Element]:
        return recording(iter(source)) if kept is None else kept

    return new_dataset(op, start, source.cardinality, source.rows)

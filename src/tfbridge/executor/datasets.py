"""The stages of `tf.data` pipelines that call functions. Parallel ones run an element at a time.

Each has the form of a NumPy kernel that takes `op`, and gets its functions as keywords.
"""

import os
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import chain, islice, takewhile
from typing import Any, TypeVar

import numpy as np

from tfbridge.dialects.tf import calls
from tfbridge.dialects.tf.arguments import definition_of
from tfbridge.dialects.tf.calling import Invalid, OpFunction, as_results
from tfbridge.dialects.tf.variables import HANDLE, SHARED_COUNTER
from tfbridge.executor.planner import Executor, Planner, Reader, Routine, op_planner
from tfbridge.ir import Array, Operation
from tfbridge.kernels.numpy.data.batching import batched, dataset_of
from tfbridge.kernels.numpy.data.dataset import (
    HINTS,
    UNKNOWN,
    Element,
    Stream,
    dataset_in,
    new_dataset,
    positive,
    selection,
)
from tfbridge.kernels.numpy.data.iterators import as_declared, consuming, random_counters
from tfbridge.kernels.numpy.operands import scalar

F = TypeVar("F", bound=Callable[..., Any])

_AUTOTUNE = -1


def _stage(*op_types: str) -> Callable[[F], F]:
    def register(stage: F) -> F:
        form = OpFunction(stage, HINTS, leading=1)

        @op_planner(*[f"tf.{each}" for each in op_types])
        def plan(planner: Planner, op: Operation) -> Reader:
            keywords, read = form.keywords(op), planner.reader(op.operands)
            for name in keywords:
                if definition_of(op).attrs[name].kind == "func":
                    keywords[name] = _routine(planner.executor, calls.function_of(op, name))
            run = partial(stage, op, **keywords)
            return lambda registers: as_results(run(*form.grouped(op, read(registers))))

        return stage

    return register


def _routine(executor: Executor, function: Operation) -> Routine:
    """Its seeded random ops draw from the streams of whatever is consuming the dataset."""
    handles = (op for op in calls.reached_ops([function], {function}) if op.name == HANDLE)
    names = {str(op.attributes.get("shared_name")) for op in handles}
    seeded = [executor.context.variable(n) for n in names if n.startswith(f"{SHARED_COUNTER}/")]

    def run(arguments: Sequence[Array]) -> Sequence[Array]:
        counters = random_counters.get()
        for cell in seeded:
            cell.write(counters.get(cell.name, np.zeros(2, np.int64)))
        results = executor.call(function, arguments)
        counters.update({cell.name: cell.read() for cell in seeded})
        return results

    return run if seeded else partial(executor.call, function)


def _closure(function: Routine, captured: Sequence[Array]) -> Routine:
    return lambda element: function([*element, *captured])


def _only(results: Sequence[Array]) -> Array:
    if len(results) != 1:
        raise Invalid(f"needs its function to give one result, not {len(results)}")
    return results[0]


def _number(results: Sequence[Array]) -> Any:
    return scalar(_only(results), "the result of its function")


def _test(predicate: Routine, captured: Sequence[Array]) -> Callable[[Element], bool]:
    return lambda element: bool(_number(predicate([*element, *captured])))


def _nested(function: Routine, stream: Stream) -> Iterator[Stream]:
    """The stream of the dataset that `function` makes of each element."""
    return (iter(dataset_in(_only(function(each)))) for each in stream)


@_stage("MapDataset", "ParallelMapDataset", "ParallelMapDatasetV2")
def _map(
    op: Operation,
    handle: Array,
    captured: list[Array],
    threads: Array | None = None,
    *,
    f: Routine,
    preserve_cardinality: bool,
) -> Array:
    source = dataset_in(handle)
    cardinality = source.cardinality if preserve_cardinality else UNKNOWN
    return new_dataset(op, lambda: map(_closure(f, captured), source), cardinality)


@_stage("MapAndBatchDataset", "ExperimentalMapAndBatchDataset")
def _map_and_batch(
    op: Operation,
    handle: Array,
    captured: list[Array],
    batch_size: Array,
    threads: Array,
    drop_remainder: Array,
    *,
    f: Routine,
    preserve_cardinality: bool,
) -> Array:
    mapped = _map(op, handle, captured, f=f, preserve_cardinality=preserve_cardinality)
    return batched(op, dataset_in(mapped), batch_size, drop_remainder)


@_stage("FilterDataset", "ParallelFilterDataset")
def _filter(
    op: Operation,
    handle: Array,
    captured: list[Array],
    threads: Array | None = None,
    *,
    predicate: Routine,
) -> Array:
    return selection(op, dataset_in(handle), partial(filter, _test(predicate, captured)))


@_stage("TakeWhileDataset", "ExperimentalTakeWhileDataset")
def _take_while(
    op: Operation, handle: Array, captured: list[Array], *, predicate: Routine
) -> Array:
    return selection(op, dataset_in(handle), partial(takewhile, _test(predicate, captured)))


@_stage("FlatMapDataset")
def _flat_map(op: Operation, handle: Array, captured: list[Array], *, f: Routine) -> Array:
    source, function = dataset_in(handle), _closure(f, captured)
    return new_dataset(op, lambda: chain.from_iterable(_nested(function, iter(source))))


@_stage("InterleaveDataset", *[f"ParallelInterleaveDatasetV{n}" for n in (2, 3, 4)])
def _interleave(
    op: Operation,
    handle: Array,
    captured: list[Array],
    cycle_length: Array,
    block_length: Array,
    *tuning: Array,
    f: Routine,
) -> Array:
    """A cycle that is left to be chosen has a place for each core, or each thread if fewer."""
    source, block = dataset_in(handle), positive(block_length, "the block length")
    if scalar(cycle_length, "the cycle length") == _AUTOTUNE:
        threads = [n for each in tuning[-1:] if (n := scalar(each, "num_parallel_calls")) > 0]
        cycle = min([os.cpu_count() or 1, *threads])
    else:
        cycle = positive(cycle_length, "the cycle length")
    function = _closure(f, captured)
    return new_dataset(op, lambda: _in_turn(_nested(function, iter(source)), cycle, block))


def _in_turn(streams: Iterator[Stream], unused: int, block: int) -> Stream:
    """A place in the cycle whose stream has ended gets the next one when its turn comes again."""
    places: deque[Stream | None] = deque()
    while unused or places:
        stream, unused = (None, unused - 1) if unused else (places.popleft(), 0)
        if stream is None and (stream := next(streams, None)) is None:
            unused = 0
            continue
        taken = 0
        for element in islice(stream, block):
            taken += 1
            yield element
        places.append(stream if taken == block else None)


@_stage("ScanDataset", "ExperimentalScanDataset")
def _scan(
    op: Operation,
    handle: Array,
    initial: list[Array],
    captured: list[Array],
    *,
    f: Routine,
    preserve_cardinality: bool,
) -> Array:
    def scanned(stream: Stream) -> Stream:
        state: Element = initial
        for element in stream:
            results = f([*state, *element, *captured])
            state = results[: len(initial)]
            yield as_declared(op, results[len(initial) :])

    source = dataset_in(handle)
    cardinality = source.cardinality if preserve_cardinality else UNKNOWN
    return new_dataset(op, lambda: scanned(iter(source)), cardinality)


@_stage("ReduceDataset")
def _reduce(
    op: Operation, handle: Array, state: Element, captured: list[Array], *, f: Routine
) -> list[Array]:
    with consuming({}):
        for element in dataset_in(handle):
            state = f([*state, *element, *captured])
    return as_declared(op, state)


@_stage("GroupByWindowDataset", "ExperimentalGroupByWindowDataset")
def _group_by_window(
    op: Operation,
    handle: Array,
    for_key: list[Array],
    for_reduce: list[Array],
    for_size: list[Array],
    *,
    key_func: Routine,
    reduce_func: Routine,
    window_size_func: Routine,
) -> Array:
    """The windows that are not full at the end follow in the order of their keys."""

    def windows(stream: Stream) -> Stream:
        groups: dict[int, tuple[Array, list[Element]]] = {}
        sizes: dict[int, int] = {}
        for element in stream:
            key = key_func([*element, *for_key])
            if (number := _number(key)) not in sizes:
                size = _only(window_size_func([*key, *for_size]))
                sizes[number] = positive(size, "the size of a window")
            _, members = groups.setdefault(number, (key[0], []))
            members.append(element)
            if len(members) == sizes[number]:
                del groups[number]
                yield [*key, dataset_of(op, members)]
        for number in sorted(groups):
            yield [groups[number][0], dataset_of(op, groups[number][1])]

    source, reduce = dataset_in(handle), _closure(reduce_func, for_reduce)
    return new_dataset(op, lambda: chain.from_iterable(_nested(reduce, windows(iter(source)))))


@_stage("GroupByReducerDataset", "ExperimentalGroupByReducerDataset")
def _group_by_reducer(
    op: Operation,
    handle: Array,
    for_key: list[Array],
    for_init: list[Array],
    for_reduce: list[Array],
    for_finalize: list[Array],
    *,
    key_func: Routine,
    init_func: Routine,
    reduce_func: Routine,
    finalize_func: Routine,
) -> Array:
    def reduced(stream: Stream) -> Stream:
        states: dict[int, Element] = {}
        for element in stream:
            key = key_func([*element, *for_key])
            if (number := _number(key)) not in states:
                states[number] = init_func([*key, *for_init])
            states[number] = reduce_func([*states[number], *element, *for_reduce])
        for number in sorted(states):
            yield finalize_func([*states[number], *for_finalize])

    source = dataset_in(handle)
    return new_dataset(op, lambda: reduced(iter(source)))

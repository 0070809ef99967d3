"""The order in which libstdc++'s priority queue and sort leave equal scores.

TensorFlow's `CombinedNonMaxSuppression` has no other rule for ties, and the scores of a quantized
or saturated detector are full of them.
"""

import heapq
from collections.abc import Iterable, Iterator

import numpy as np

from tfbridge.ir import Array

_SHORT_RUN = 16


def queue_order(numbers: Iterable[int], keys: Array, at_once: bool = False) -> Iterator[int]:
    """Least key first. The keys are pushed one by one, or made into a heap `at_once`.

    `heapq` moves entries exactly as libstdc++ does, provided that they compare by key alone. So
    they are bare floats, told apart by their identity.
    """
    entries = keys.tolist()
    number_of = dict(zip(map(id, entries), numbers, strict=True))
    heap: list[float] = entries if at_once else []
    if at_once:
        heapq.heapify(heap)
    else:
        for entry in entries:
            heapq.heappush(heap, entry)
    while heap:
        yield number_of[id(heapq.heappop(heap))]


def sort_order(keys: list[float], most: int) -> list[int]:
    """The places of the `most` least keys, after an introsort as in `std::sort`."""
    order = list(range(len(keys)))
    pending = [(0, len(keys), 2 * (len(keys).bit_length() - 1))]
    while pending:
        start, end, depth = pending.pop()
        if end - start <= _SHORT_RUN or start >= most:
            continue
        if depth:
            cut = _partition(order, keys, start, end)
            pending += [(start, cut, depth - 1), (cut, end, depth - 1)]
        else:
            negated = -np.take(keys, order[start:end])
            order[start:end] = list(queue_order(order[start:end], negated, at_once=True))[::-1]
    return sorted(order, key=keys.__getitem__)[:most]  # Stable, as its insertion sort is.


def _partition(order: list[int], keys: list[float], start: int, end: int) -> int:
    """Hoare's, round the median of three, which moves to the front."""
    places = start + 1, (start + end) // 2, end - 1
    a, b, c = (keys[order[place]] for place in places)
    median = places[
        (1 if b < c else 2 if a < c else 0) if a < b else (0 if a < c else 2 if b < c else 1)
    ]
    order[start], order[median] = order[median], order[start]
    pivot, low, high = keys[order[start]], start + 1, end - 1
    while True:
        while keys[order[low]] < pivot:
            low += 1
        while pivot < keys[order[high]]:
            high -= 1
        if low >= high:
            return low
        order[low], order[high] = order[high], order[low]
        low, high = low + 1, high - 1

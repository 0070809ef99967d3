"""The order in which libstdc++'s priority queue and sort leave equal scores.

TensorFlow's `CombinedNonMaxSuppression` has no other rule for ties, and the scores of a quantized
or saturated detector are full of them.
"""

import heapq
from collections.abc import Iterable, Iterator

_SHORT_RUN = 16


class _Entry(float):
    """Compares by its value alone."""

    __slots__ = ("number",)
    number: int


def _entries(numbers: Iterable[int], keys: Iterable[float]) -> Iterator[_Entry]:
    for number, entry in zip(numbers, map(_Entry, keys), strict=True):
        entry.number = number
        yield entry


def _drained(heap: list[_Entry]) -> Iterator[int]:
    while heap:
        yield heapq.heappop(heap).number


def queue_order(numbers: Iterable[int], keys: Iterable[float]) -> Iterator[int]:
    """Least key first. `heapq` moves its entries exactly as `std::priority_queue` does."""
    heap: list[_Entry] = []
    for entry in _entries(numbers, keys):
        heapq.heappush(heap, entry)
    return _drained(heap)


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
            heap = list(_entries(order[start:end], (-keys[each] for each in order[start:end])))
            heapq.heapify(heap)
            order[start:end] = list(_drained(heap))[::-1]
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

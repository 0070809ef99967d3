"""Ordering things that must wait for one another."""

import heapq
from collections.abc import Hashable, Iterable, Mapping
from typing import TypeVar

T = TypeVar("T", bound=Hashable)


def topological_order(predecessors: Mapping[T, Iterable[T]]) -> list[T]:
    """Each key after its predecessors, and otherwise as close to the given order as can be.

    Keys that lie on or after a cycle are left out. `graphlib` would not keep the order.
    """
    keys = list(predecessors)
    waiting = [0] * len(keys)
    followers: dict[T, list[int]] = {key: [] for key in keys}
    for number, key in enumerate(keys):
        for earlier in predecessors[key]:
            waiting[number] += 1
            followers[earlier].append(number)
    ready = [number for number, count in enumerate(waiting) if not count]
    order = []
    while ready:
        order.append(keys[heapq.heappop(ready)])
        for number in followers[order[-1]]:
            waiting[number] -= 1
            if not waiting[number]:
                heapq.heappush(ready, number)
    return order

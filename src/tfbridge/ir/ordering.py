"""Traversals and orders of any directed graph. None of them recurses."""

import heapq
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping
from typing import TypeVar

T = TypeVar("T", bound=Hashable)


def reachable(starts: Iterable[T], neighbours: Callable[[T], Iterable[T]]) -> list[T]:
    """The starts and all that they lead to, breadth first."""
    found = list(seen := dict.fromkeys(starts))
    for node in found:
        for each in neighbours(node):
            if each not in seen:
                seen[each] = None
                found.append(each)
    return found


def post_order(starts: Iterable[T], successors: Callable[[T], Iterable[T]]) -> list[T]:
    """The starts and all that they lead to, each after its successors as far as cycles allow."""
    order, seen = list[T](), set[T]()
    path: list[tuple[T | None, Iterator[T]]] = [(None, iter(starts))]
    while path:
        if (node := next((each for each in path[-1][1] if each not in seen), None)) is not None:
            seen.add(node)
            path.append((node, iter(successors(node))))
        elif (finished := path.pop()[0]) is not None:
            order.append(finished)
    return order


def connected_components(nodes: Iterable[T], links: Iterable[tuple[T, T]]) -> list[list[T]]:
    """In the order of their first nodes. A link leads both ways."""
    neighbours = defaultdict(list)
    for one, other in links:
        neighbours[one].append(other)
        neighbours[other].append(one)
    components, seen = [], set[T]()
    for node in nodes:
        if node not in seen:
            components.append(reachable([node], neighbours.__getitem__))
            seen.update(components[-1])
    return components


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

"""Ordering the nodes of one nesting level, so that each conditional comes out in one piece."""

import heapq
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field

from tfbridge.ir import Operation, Value


@dataclass(eq=False)
class Step:
    """One node that runs for certain, or several nodes that depend on one predicate."""

    predicate: Value | None
    nodes: list[Operation] = field(default_factory=list)


def schedule(
    deciders: Mapping[Operation, Value | None],
    predecessors: Mapping[Operation, Sequence[Operation]],
    is_guarded: Callable[[Operation], bool],
) -> Iterator[Step]:
    """Steps in an order that obeys every edge.

    `deciders` has the nodes in topological order, each with the predicate that it depends on
    first. `is_guarded` tells the nodes in a branch from the Merges that end one.
    """
    edges = {node: [each for each in predecessors[node] if each in deciders] for node in deciders}
    return _Scheduler(edges, _connected_groups(deciders, edges, is_guarded)).steps()


def _connected_groups(
    deciders: Mapping[Operation, Value | None],
    edges: Mapping[Operation, Sequence[Operation]],
    is_guarded: Callable[[Operation], bool],
) -> dict[Operation, Step]:
    groups = {node: Step(predicate, [node]) for node, predicate in deciders.items()}
    for node, predicate in deciders.items():
        for earlier in edges[node] if predicate else ():
            small, large = sorted((groups[node], groups[earlier]), key=lambda g: len(g.nodes))
            if small is not large and deciders[earlier] is predicate and is_guarded(earlier):
                large.nodes += small.nodes
                groups.update(dict.fromkeys(small.nodes, large))
    return groups


class _Scheduler:
    """A list scheduler that keeps the nodes of one predicate together."""

    def __init__(
        self, edges: Mapping[Operation, Sequence[Operation]], groups: Mapping[Operation, Step]
    ) -> None:
        self._edges, self._groups, self._nodes = edges, groups, list(edges)
        self._position = {node: number for number, node in enumerate(self._nodes)}
        self._done: set[Operation] = set()
        self._waiting = dict.fromkeys(groups.values(), 0)
        self._followers: dict[Operation, list[Step]] = {node: [] for node in edges}
        self._certain: list[int] = []
        self._conditional: dict[Value, list[Operation]] = {}
        for node, group in groups.items():
            for earlier in edges[node]:
                if groups[earlier] is not group:
                    self._waiting[group] += 1
                    self._followers[earlier].append(group)
        for group, count in self._waiting.items():
            if not count:
                self._release(group)

    def steps(self) -> Iterator[Step]:
        for first in self._nodes:
            while first not in self._done:
                step = self._next_step(first)
                yield step
                self._finish(step)

    def _next_step(self, first: Operation) -> Step:
        # Conditionals go as late as they can, so that more of those on one predicate are ready.
        if self._certain:
            return Step(None, [self._nodes[heapq.heappop(self._certain)]])
        if self._conditional:
            predicate = next(iter(self._conditional))
            return Step(predicate, self._in_order(self._conditional.pop(predicate)))
        return self._split(self._groups[first])

    def _split(self, group: Step) -> Step:
        """The part that can run now of a group that needs its own result, as a gradient does."""
        part: dict[Operation, None] = {}
        for node in self._in_order(group.nodes):
            if all(each in self._done or each in part for each in self._edges[node]):
                part[node] = None
        group.nodes = [node for node in group.nodes if node not in part]
        return Step(group.predicate, list(part))

    def _in_order(self, nodes: list[Operation]) -> list[Operation]:
        return sorted(nodes, key=self._position.__getitem__)

    def _finish(self, step: Step) -> None:
        self._done.update(step.nodes)
        for node in step.nodes:
            for group in self._followers[node]:
                self._waiting[group] -= 1
                if not self._waiting[group]:
                    self._release(group)

    def _release(self, group: Step) -> None:
        if group.predicate is None:
            heapq.heappush(self._certain, self._position[group.nodes[0]])
        else:
            self._conditional.setdefault(group.predicate, []).extend(group.nodes)

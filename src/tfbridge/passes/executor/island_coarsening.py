"""Merging of islands, which gives ordinary rewrites straight-line code to work on."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable
from dataclasses import dataclass

from tfbridge.dialects import tf_executor
from tfbridge.ir import Builder, Operation, function_pass
from tfbridge.passes.executor.islands import merge_islands


@function_pass("tf-executor-island-coarsening")
def island_coarsening(function: Operation) -> None:
    """Joins each island with its nearest producer or consumer, for as long as that is an island.

    No node that it depends on lies between the two, so no cycle can form.
    """
    for graph in function.walk(tf_executor.GRAPH, post_order=True):
        _route_fetches_through_island(graph.body.terminator)
        for group in _Grouping(graph).solve():
            if len(group.nodes) > 1:
                merge_islands(group.nodes, group.anchor)


def _route_fetches_through_island(fetch: Operation) -> None:
    """Gives islands that meet only in the fetch a neighbour in common."""
    data, controls = tf_executor.data_inputs(fetch), tf_executor.control_inputs(fetch)
    island = tf_executor.build_island(Builder.before(fetch), (), data, controls)
    fetch.set_operands(island.results if controls else island.results[:-1])


@dataclass(eq=False)
class _Group:
    """Islands that will be one, in the place of `anchor`; or any other node, alone."""

    nodes: deque[Operation]
    anchor: Operation
    position: int


class _Grouping:
    """Finds the groups of one graph's islands that can merge."""

    def __init__(self, graph: Operation) -> None:
        nodes = graph.body.ops
        self._groups = {node: _Group(deque([node]), node, n) for n, node in enumerate(nodes)}
        self._producers: dict[Operation, list[Operation]] = {node: [] for node in nodes}
        self._consumers: dict[Operation, list[Operation]] = {node: [] for node in nodes}
        for node in nodes:
            for value in tf_executor.node_inputs(node):
                if value.op is not None and value.op.parent is graph.body:
                    self._producers[node].append(value.op)
                    self._consumers[value.op].append(node)

    def solve(self) -> list[_Group]:
        changed = True
        while changed:
            changed = False
            for group in reversed(self._islands()):
                if later := self._nearest(group, self._consumers, min):
                    self._join(group, later, later)
                    changed = True
            for group in self._islands():
                if earlier := self._nearest(group, self._producers, max):
                    self._join(earlier, group, earlier)
                    changed = True
        return self._islands()

    def _islands(self) -> list[_Group]:
        anchored = (group for node, group in self._groups.items() if group.anchor is node)
        return [group for group in anchored if group.anchor.name == tf_executor.ISLAND]

    def _nearest(
        self, group: _Group, edges: dict[Operation, list[Operation]], pick: Callable[..., _Group]
    ) -> _Group | None:
        neighbours = {self._groups[each] for node in group.nodes for each in edges[node]} - {group}
        nearest = pick(neighbours, key=lambda each: each.position) if neighbours else None
        return nearest if nearest and nearest.anchor.name == tf_executor.ISLAND else None

    def _join(self, first: _Group, second: _Group, place: _Group) -> None:
        """Relabels the smaller group, which keeps the whole pass close to linear."""
        if len(first.nodes) >= len(second.nodes):
            kept, absorbed = first, second
            first.nodes.extend(second.nodes)
        else:
            kept, absorbed = second, first
            second.nodes.extendleft(reversed(first.nodes))
        kept.anchor, kept.position = place.anchor, place.position
        self._groups.update(dict.fromkeys(absorbed.nodes, kept))

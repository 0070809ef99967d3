"""Nodes and edges: what a set of roots reaches, and in which order to emit that."""

import heapq
from collections import Counter, defaultdict
from collections.abc import Collection, Container, Iterable, Mapping, Sequence
from dataclasses import dataclass

from tfbridge.errors import Error, did_you_mean
from tfbridge.formats.protos import Message

Edge = tuple[str, str]
"""A node and one of its outputs: `0` in a graph, `output:0` in a function."""

BACK_EDGE_OPS = frozenset({"NextIteration", "RefNextIteration"})


def parse_edge(text: str) -> Edge:
    node, _, port = text.partition(":")
    if port.isdecimal():
        return node, port.lstrip("0") or "0"
    if not port:
        return node, "0"
    return node, port if ":" in port else f"{port}:0"


def data_inputs(node: Message) -> list[str]:
    return [edge for edge in node.input if not edge.startswith("^")]


@dataclass(slots=True)
class Node:
    """A NodeDef with its data and control inputs parsed."""

    name: str
    op: str
    proto: Message
    inputs: list[Edge]
    controls: list[str]


class NodeTable:
    """The nodes of a graph or function. Each is read only when it is asked for."""

    def __init__(self, protos: Sequence[Message], function: str = "") -> None:
        self.function = function
        self.protos: dict[str, Message] = {proto.name: proto for proto in protos}
        self.added: dict[str, Message] = {}
        """Nodes of our own. They are reached only by name, and are no part of the stored graph."""
        if len(self.protos) != len(protos):
            ((name, _),) = Counter(proto.name for proto in protos).most_common(1)
            raise Error(f"{self.owner} has two nodes named '{name}'")

    @property
    def owner(self) -> str:
        return f"the function '{self.function}'" if self.function else "the graph"

    def __contains__(self, name: str) -> bool:
        return name in self.protos

    def add(self, protos: Iterable[Message]) -> None:
        for proto in protos:
            if proto.name in self.protos:
                raise Error(f"{self.owner} has a node named '{proto.name}', which tfbridge needs")
            self.added[proto.name] = proto

    def node(self, name: str, wanted_by: str = "") -> Node:
        if (proto := self.protos.get(name)) is None and (proto := self.added.get(name)) is None:
            user = f", which '{wanted_by}' takes as an input" if wanted_by else ""
            raise Error(f"{self.owner} has no node '{name}'{user}{did_you_mean(name, self.protos)}")
        inputs, controls = [], []
        for text in proto.input:
            if text.startswith("^"):
                controls.append(text[1:])
            else:
                inputs.append(parse_edge(text))
        return Node(name, proto.op, proto, inputs, controls)

    def reach(
        self, roots: Iterable[str], fed: Container[Edge] = (), replaced: Container[str] = ()
    ) -> dict[str, Node]:
        """All that `roots` need. Fed edges are not followed, nor controls to replaced nodes."""
        found: dict[str, Node] = {}
        pending = [(name, "") for name in roots if name not in replaced]
        while pending:
            name, user = pending.pop()
            if name not in found:
                node = found[name] = self.node(name, user)
                if node.controls:
                    node.controls = [n for n in dict.fromkeys(node.controls) if n not in replaced]
                    pending += [(each, name) for each in node.controls]
                pending += [(edge[0], name) for edge in node.inputs if edge not in fed]
        return found


def emission_order(nodes: Mapping[str, Node], fed: Collection[Edge]) -> list[Node]:
    """Producers first, in the order that TensorFlow's importer gives: depth first, by name, and
    staying on one device for as long as it can."""
    users = _users(nodes, fed)
    waiting = dict.fromkeys(users, 0)
    for followers in users.values():
        for name in followers:
            waiting[name] += 1
    starts = [name for name, count in waiting.items() if not count]
    position = {name: number for number, name in enumerate(_post_order(starts, users))}
    groups = {"": 0}
    group_of = {
        name: groups.setdefault(nodes[name].proto.device if name in nodes else "", len(groups))
        for name in position
    }
    ready: dict[int, list[str]] = defaultdict(list)
    woken: list[int] = []  # A heap of the groups that may have a node ready.

    def release(names: list[str]) -> None:
        for name in sorted(names, key=position.__getitem__):
            if not ready[group_of[name]]:
                heapq.heappush(woken, group_of[name])
            ready[group_of[name]].append(name)

    release(starts)
    order, group = [], 0
    while ready[group] or woken:
        if not ready[group]:
            group = heapq.heappop(woken)
            continue
        name = ready[group].pop()
        order.append(name)
        freed = []
        for user in users[name]:
            waiting[user] -= 1
            if not waiting[user]:
                freed.append(user)
        release(freed)
    if len(order) < len(users):
        stuck = min(name for name, count in waiting.items() if count)
        raise Error(f"the node '{stuck}' lies on or after a cycle that has no NextIteration")
    return [nodes[name] for name in order if name in nodes]


def _feed_name(edge: Edge) -> str:
    """It sorts where its node's name does, and is no node's."""
    return "\0".join(edge)


def _users(nodes: Mapping[str, Node], fed: Collection[Edge]) -> dict[str, list[str]]:
    """Back edges are left out. A fed edge counts as a node."""
    users: dict[str, list[str]] = {name: [] for name in (*nodes, *map(_feed_name, fed))}
    for name, node in nodes.items():
        producers = [_feed_name(edge) if edge in fed else edge[0] for edge in node.inputs]
        for producer in producers + node.controls:
            if producer not in nodes or nodes[producer].op not in BACK_EDGE_OPS:
                users[producer].append(name)
    return users


def _post_order(starts: list[str], users: Mapping[str, list[str]]) -> list[str]:
    order, seen = [], set()
    pending = [(name, False) for name in sorted(starts)]
    while pending:
        name, leaving = pending.pop()
        if leaving:
            order.append(name)
        elif name not in seen:
            seen.add(name)
            pending.append((name, True))
            pending += [(user, False) for user in sorted(users[name]) if user not in seen]
    return order

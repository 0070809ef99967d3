"""What a model's restore op does, found by following its graph.

Nearly every saver only copies checkpoint entries to variables and tables. Those are then read from
the checkpoint when they are needed. For anything else the graph has to be run.
"""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from tfbridge.dialects.tf import types
from tfbridge.formats import tensors
from tfbridge.formats.importing import Session
from tfbridge.formats.importing.topology import Edge, Node, NodeTable, parse_edge
from tfbridge.formats.protos import Message
from tfbridge.formats.resources import CALLS, VARIABLE_OPS, makes_resource, name_of
from tfbridge.ir import bf16, f32, from_bytes

_ASSIGNMENTS = frozenset({"Assign", "AssignVariableOp"})
_TABLE_IMPORTS = frozenset({"LookupTableImport", "LookupTableImportV2"})
_READS = frozenset({"RestoreV2", "RestoreSlice"})
_MOST_KEYS = 1 << 20
_MOST_CALLS = 100_000
_DEEPEST_CALL = 50


class Saved(NamedTuple):
    """An entry of the checkpoint."""

    key: str
    slice_spec: str = ""
    """For one part of a partitioned variable."""


@dataclass(frozen=True)
class Resource:
    """A variable, a table, or whatever else a handle leads to."""

    name: str
    node: Message = field(compare=False)

    @property
    def holds_tensors(self) -> bool:
        return self.node.op in VARIABLE_OPS or "key_dtype" in self.node.attr


@dataclass
class Restored:
    """The checkpoint entries that a saver restores. What the restore op sets."""

    copied: dict[Resource, tuple[Saved, ...]] = field(default_factory=dict)
    """A variable gets one entry as it is. A table gets two: its keys and its values."""
    computed: set[Resource] = field(default_factory=set)
    only_copies: bool = True


_PREFIX = "the checkpoint's path"
_Origin = Resource | Saved | str | None


def follow_restore(session: Session, saver: Message) -> Restored:
    """`saver` is a SaverDef."""
    fed = {parse_edge(saver.filename_tensor_name): _PREFIX} if saver.filename_tensor_name else {}
    walk = _Walk(session, knows_prefix=bool(fed))
    reached = session.nodes.reach([parse_edge(saver.restore_op_name)[0]], fed)
    _Scope(walk, session.nodes, fed).visit(reached)
    restored = walk.restored
    for resource in restored.computed:
        restored.copied.pop(resource, None)
    return restored


@dataclass
class _Walk:
    """What the scopes of one restore graph share."""

    session: Session
    knows_prefix: bool
    restored: Restored = field(default_factory=Restored)
    calls: int = 0
    depth: int = 0

    def give_up_on(self, origins: list[_Origin]) -> None:
        self.restored.only_copies = False
        self.restored.computed.update(each for each in origins if isinstance(each, Resource))


class _Scope:
    """The main graph, or one call of a function."""

    def __init__(self, walk: _Walk, nodes: NodeTable, arguments: Mapping[Edge, _Origin]) -> None:
        self._walk = walk
        self._nodes = nodes
        self._visited: Mapping[str, Node] = {}
        self._known: dict[Edge, _Origin] = dict(arguments)
        self._results: dict[str, list[_Origin]] = {}
        self._strings: dict[Edge, list[str]] = {}

    def visit(self, nodes: Mapping[str, Node]) -> None:
        walk, self._visited = self._walk, nodes
        for node in nodes.values():
            if node.op in _ASSIGNMENTS or node.op in _TABLE_IMPORTS:
                self._note(node)
            elif node.op in CALLS:
                self._call(node)
            elif node.op != "Identity" and node.op not in _READS and not self._is_maker(node):
                origins = list(map(self._origin, node.inputs))
                definition = walk.session.signatures.find(node.op)
                takes_resource = any(isinstance(each, Resource) for each in origins)
                if takes_resource or definition is None or definition.stateful:
                    walk.give_up_on(origins)

    def _note(self, node: Node) -> None:
        origins, copied = list(map(self._origin, node.inputs)), self._walk.restored.copied
        entries = tuple(each for each in origins[1:] if isinstance(each, Saved))
        is_copy = len(entries) + 1 == len(origins) == (2 if node.op in _ASSIGNMENTS else 3)
        target = origins[0] if is_copy else None
        if not isinstance(target, Resource) or copied.setdefault(target, entries) != entries:
            self._walk.give_up_on(origins)

    def _is_maker(self, node: Node) -> bool:
        return makes_resource(self._walk.session, node.proto)

    def _origin(self, edge: Edge, reads: bool = True) -> _Origin:
        """What an edge carries; None if that is computed. `reads` allows for checkpoint entries."""
        path: dict[Edge, None] = {}
        while edge not in self._known and edge not in path:
            path[edge] = None
            node = self._visited.get(edge[0]) or self._nodes.node(edge[0])
            if node.inputs and (node.op == "Identity" or _narrows_to_bfloat16(node)):
                edge = node.inputs[0]
            elif node.op in _READS and not reads:
                return None
            else:
                self._known[edge] = self._result(node, edge[1].rpartition(":")[2])
        found = self._known.get(edge)
        self._known.update(dict.fromkeys(path, found))
        return found

    def _result(self, node: Node, digits: str) -> _Origin:
        if not digits.isdecimal() or len(digits) > 9:
            return None
        if node.op in _READS:
            return self._saved(node, int(digits))
        if node.op in CALLS:
            return next(iter(self._call(node)[int(digits) :]), None)
        if self._is_maker(node):
            return Resource(name_of(node.proto, self._nodes.function), node.proto)
        return None

    def _call(self, node: Node) -> list[_Origin]:
        if node.name not in self._results:
            walk = self._walk
            self._results[node.name] = []
            walk.calls, walk.depth = walk.calls + 1, walk.depth + 1
            if walk.depth <= _DEEPEST_CALL:
                self._results[node.name] = self._enter(node)
            else:
                walk.give_up_on(list(self._known.values()))
            walk.depth -= 1
        return self._results[node.name]

    def _enter(self, call: Node) -> list[_Origin]:
        walk, actual = self._walk, list(map(self._origin, call.inputs))
        name = call.proto.attr["f"].func.name if "f" in call.proto.attr else ""
        callee = walk.session.signatures.functions.get(name)
        if callee is None or walk.calls > _MOST_CALLS:
            walk.give_up_on(actual)
            return []
        formal = [(each.name, "0") for each in callee.signature.input_arg]
        nodes = NodeTable(callee.node_def, name)
        inner = _Scope(walk, nodes, dict(zip(formal, actual, strict=False)))
        inner.visit({n: nodes.node(n) for n, proto in nodes.protos.items() if proto.op != "Const"})
        returned = [callee.ret.get(each.name) for each in callee.signature.output_arg]
        return [inner._origin(parse_edge(each)) if each else None for each in returned]

    def _saved(self, restore: Node, number: int) -> Saved | None:
        if len(restore.inputs) != 3:
            return None
        if self._walk.knows_prefix and self._origin(restore.inputs[0], reads=False) is not _PREFIX:
            return None
        keys, specs = map(self._constant, restore.inputs[1:])
        return Saved(keys[number], specs[number]) if number < min(len(keys), len(specs)) else None

    def _constant(self, edge: Edge) -> list[str]:
        if edge not in self._strings:
            proto = self._nodes.protos.get(edge[0])
            self._strings[edge] = []
            if proto is not None and proto.op == "Const" and "value" in proto.attr:
                array = tensors.to_array(proto.attr["value"].tensor)
                if array.dtype == object and array.size <= _MOST_KEYS:
                    self._strings[edge] = list(map(from_bytes, array.flat))
        return self._strings[edge]


def _narrows_to_bfloat16(node: Node) -> bool:
    """Savers keep bfloat16 variables as float32. Reading the entry makes the same cast."""
    attributes = node.proto.attr
    if node.op != "Cast" or ("Truncate" in attributes and attributes["Truncate"].b):
        return False
    ends = [attributes[each].type if each in attributes else 0 for each in ("SrcT", "DstT")]
    return ends == [types.enum_from_type(f32), types.enum_from_type(bf16)]

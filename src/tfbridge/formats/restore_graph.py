"""Which checkpoint entry each variable gets, found by following the saver's restore op."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field

from tfbridge.formats import tensors
from tfbridge.formats.importing import Session
from tfbridge.formats.importing.topology import Edge, Node, NodeTable, parse_edge
from tfbridge.ir import from_bytes

VARIABLE_OPS = frozenset({"VarHandleOp", "VariableV2", "Variable"})

_ASSIGNMENTS = frozenset({"Assign", "AssignVariableOp"})
_TABLE_IMPORTS = frozenset({"LookupTableImport", "LookupTableImportV2"})
_CALLS = frozenset({"StatefulPartitionedCall", "PartitionedCall"})
_TRANSPARENT = frozenset({"Identity", "Reshape", "Cast"})
_MOST_KEYS = 1 << 20


@dataclass(frozen=True)
class Saved:
    key: str
    slice_spec: str = ""
    """For one part of a partitioned variable."""


@dataclass
class Restored:
    """Keyed by the names of nodes of the main graph."""

    variables: dict[str, Saved] = field(default_factory=dict)
    tables: dict[str, tuple[Saved, Saved]] = field(default_factory=dict)
    """The keys and the values of each mutable lookup table."""


@dataclass
class _Scope:
    nodes: NodeTable
    arguments: Mapping[Edge, str | Saved | None]
    _known: dict[Edge, str | Saved | None] = field(default_factory=dict)
    _strings: dict[Edge, list[str]] = field(default_factory=dict)

    def origin(self, edge: Edge) -> str | Saved | None:
        """The node of the main graph, or the checkpoint entry, that an edge carries."""
        path: dict[Edge, None] = {}
        while edge not in self._known and edge not in self.arguments and edge not in path:
            path[edge] = None
            node = self.nodes.node(edge[0])
            if node.op in _TRANSPARENT and node.inputs:
                edge = node.inputs[0]
            elif node.op in ("RestoreV2", "RestoreSlice"):
                self._known[edge] = self._saved(node, edge[1].rpartition(":")[2])
            else:
                self._known[edge] = None if self.nodes.function else node.name
        found = self.arguments.get(edge) or self._known.get(edge)
        self._known.update(dict.fromkeys(path, found))
        return found

    def _saved(self, restore: Node, digits: str) -> Saved | None:
        listed = [self._constant(edge) for edge in restore.inputs[1:]]
        if len(listed) != 2 or not digits.isdecimal() or len(digits) > 9:
            return None
        (keys, specs), number = listed, int(digits)
        return Saved(keys[number], specs[number]) if number < min(map(len, listed)) else None

    def _constant(self, edge: Edge) -> list[str]:
        if edge not in self._strings:
            proto = self.nodes.protos.get(edge[0])
            self._strings[edge] = []
            if proto is not None and proto.op == "Const" and "value" in proto.attr:
                array = tensors.to_array(proto.attr["value"].tensor)
                if array.dtype == object and array.size <= _MOST_KEYS:
                    self._strings[edge] = list(map(from_bytes, array.flat))
        return self._strings[edge]


def follow_restore(session: Session, restore_op: str) -> Restored:
    """With no `restore_op`, any assignment from a RestoreV2 in the graph counts."""
    restored, library = Restored(), session.signatures.functions
    main = _Scope(session.nodes, {})
    root = parse_edge(restore_op)[0]
    names: Iterable[str] = (
        session.nodes.reach([root]) if root in session.nodes else main.nodes.protos
    )
    pending, visited = [(main, names)], set()
    while pending:
        scope, names = pending.pop()
        for name in names:
            proto = scope.nodes.protos[name]
            if proto.op in _ASSIGNMENTS or proto.op in _TABLE_IMPORTS:
                _note(restored, [scope.origin(edge) for edge in scope.nodes.node(name).inputs])
            elif proto.op in _CALLS and "f" in proto.attr:
                callee = proto.attr["f"].func.name
                if callee in library and callee not in visited:
                    visited.add(callee)
                    formal = [(each.name, "0") for each in library[callee].signature.input_arg]
                    actual = map(scope.origin, scope.nodes.node(name).inputs)
                    nodes = NodeTable(library[callee].node_def, callee)
                    inner = _Scope(nodes, dict(zip(formal, actual, strict=False)))
                    pending.append((inner, nodes.protos))
    return restored


def _note(restored: Restored, origins: list[str | Saved | None]) -> None:
    match origins:
        case [str(variable), Saved() as value]:
            restored.variables.setdefault(variable, value)
        case [str(table), Saved() as keys, Saved() as values]:
            restored.tables.setdefault(table, (keys, values))

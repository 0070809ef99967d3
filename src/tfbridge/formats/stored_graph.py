"""A stored model's graph, apart from its checkpoint and its other files."""

from __future__ import annotations

from collections.abc import Mapping
from pathlib import Path

from tfbridge.formats import protos
from tfbridge.formats.importing import Session
from tfbridge.formats.protos import Message


class StoredGraph(Session):
    """A graph with its function library.

    It pickles as its GraphDef, so that another process can import functions from it.
    """

    def __init__(
        self, graph: Message, added: Message, declared_ops: Message, assets: Mapping[str, Path]
    ) -> None:
        """`added` is a GraphDef of the nodes that call saved functions."""
        self.assets = assets
        self._messages = graph, added, declared_ops
        super().__init__(graph, declared_ops.op)
        self.nodes.add(added.node)

    def __reduce__(self) -> tuple[object, ...]:
        return _parsed, (*[each.SerializeToString() for each in self._messages], self.assets)


def _parsed(
    graph: bytes, added: bytes, declared_ops: bytes, assets: Mapping[str, Path]
) -> StoredGraph:
    return StoredGraph(
        protos.GraphDef.FromString(graph),
        protos.GraphDef.FromString(added),
        protos.OpList.FromString(declared_ops),
        assets,
    )

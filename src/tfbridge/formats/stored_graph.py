"""A stored model's graph, apart from its checkpoint and its other files."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from pathlib import Path

from tfbridge.formats import protos
from tfbridge.formats.importing import CustomOp, Session
from tfbridge.formats.protos import Message
from tfbridge.ir import Operation, TensorType


class StoredGraph:
    """A graph with its function library.

    It pickles as its GraphDef, so that another process can import functions from it.
    """

    def __init__(
        self, graph: Message, added: Message, declared_ops: Message, assets: Mapping[str, Path]
    ) -> None:
        """`added` is a GraphDef of the nodes that call saved functions."""
        self.assets = assets
        self._messages = graph, added, declared_ops
        self._session = Session(graph, declared_ops.op)
        self._session.nodes.add(added.node)

    def tensor_type(self, name: str, custom_op: CustomOp | None = None) -> TensorType:
        return self._session.tensor_type(name, custom_op)

    def import_graph(
        self,
        feeds: Sequence[str],
        fetches: Sequence[str],
        targets: Sequence[str] = (),
        custom_op: CustomOp | None = None,
    ) -> Operation:
        return self._session.import_graph(feeds, fetches, targets, custom_op)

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

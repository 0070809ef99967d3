"""Parts of a graph, cut out by feeds, fetches and targets as `Session.run` does."""

from collections import Counter
from collections.abc import Iterable, Sequence

from tfbridge.dialects.tf import calls, types
from tfbridge.dialects.tf.names import MAIN
from tfbridge.errors import InvalidInput
from tfbridge.formats import protos
from tfbridge.formats.importing.body import output_number
from tfbridge.formats.importing.importer import Importer
from tfbridge.formats.importing.node_reading import shapes_in
from tfbridge.formats.importing.options import CustomOp, ImportOptions
from tfbridge.formats.importing.topology import Edge, NodeTable, parse_edge
from tfbridge.formats.op_signatures import Signatures
from tfbridge.formats.protos import Message
from tfbridge.gc_pause import paused_gc
from tfbridge.ir import Operation, TensorType, Type, lookup_symbol

_PLACEHOLDERS = ("Placeholder", "PlaceholderV2")


class Session:
    """A graph from which functions are imported by their feeds, fetches and targets."""

    def __init__(
        self, graph: Message, declared_ops: Sequence[Message] = (), objects: Message | None = None
    ) -> None:
        self._objects = protos.SavedObjectGraph() if objects is None else objects
        self.graph = graph
        self.nodes = NodeTable(graph.node)
        self.signatures = Signatures(graph.library, declared_ops)

    def importer(self, options: ImportOptions) -> Importer:
        return Importer(self.graph, self.signatures, options, self._objects)

    def tensor_type(self, name: str, custom_op: CustomOp | None = None) -> TensorType:
        return self.edge_type(self._running(custom_op), parse_edge(name))

    def import_graph(
        self,
        feeds: Sequence[str],
        fetches: Sequence[str],
        targets: Sequence[str] = (),
        custom_op: CustomOp | None = None,
    ) -> Operation:
        importer = self._running(custom_op)
        with paused_gc():
            typed = [(edge, self.edge_type(importer, edge)) for edge in map(parse_edge, feeds)]
            self.add_entry(importer, MAIN, typed, fetches, targets)
            return importer.finish()

    def import_library_function(self, name: str, custom_op: CustomOp | None = None) -> Operation:
        """A module whose `@main` calls the function."""
        importer = self._running(custom_op)
        symbol = importer.function(name)
        function = lookup_symbol(module := importer.finish(), symbol)
        assert function is not None
        module.body.append(calls.new_caller(MAIN, function))
        return module

    def loose_ends(self, ignored: str = "") -> tuple[list[str], list[str]]:
        """The placeholders; and the results of the nodes that depend on one and that none uses.

        The node `ignored` is left out, with all that depends on it.
        """
        nodes = self.nodes.reach(self.nodes.protos)
        users: dict[str, list[str]] = {name: [] for name in nodes}
        for node in nodes.values():
            for source in (*(edge[0] for edge in node.inputs), *node.controls):
                users[source].append(node.name)

        def downstream(starts: Iterable[str]) -> set[str]:
            reached, pending = set(), list(starts)
            while pending:
                if (name := pending.pop()) not in reached:
                    reached.add(name)
                    pending += users[name]
            return reached

        left_out = downstream({ignored} & nodes.keys())
        feeds = [n for n in self.nodes.protos if nodes[n].op in _PLACEHOLDERS and n not in left_out]
        reached = downstream(feeds or nodes) - left_out
        importer = self._running(None)
        ends = [name for name in self.nodes.protos if name in reached and not users[name]]
        counts = {name: len(importer.read_known(nodes[name]).result_types) for name in ends}
        fetches = [f"{name}:{number}" for name in ends for number in range(counts[name])]
        return [f"{name}:0" for name in feeds], fetches

    def add_entry(
        self,
        importer: Importer,
        name: str,
        feeds: Sequence[tuple[Edge, Type]],
        fetches: Sequence[str],
        targets: Sequence[str],
    ) -> Operation:
        fed = distinct_feeds(feeds)
        # Any other node that is fed still runs for what has a control edge from it.
        replaced = {node for node, _ in fed if self.nodes.node(node).op in _PLACEHOLDERS}
        fetched = list(map(parse_edge, fetches))
        wanted = [parse_edge(each.removeprefix("^"))[0] for each in targets]
        return importer.add_entry(name, self.nodes, fed, fetched, wanted, replaced)

    def edge_type(self, importer: Importer, edge: Edge) -> TensorType:
        """What may be fed there."""
        node = self.nodes.node(edge[0])
        reading = importer.read_known(node)
        type = types.without_ref(reading.result_types[output_number(edge, reading)])
        if node.op == "PlaceholderWithDefault":
            return type.with_shape(next(iter(shapes_in(reading.attributes.get("shape"))), None))
        return type.with_shape(type.shape)

    def _running(self, custom_op: CustomOp | None) -> Importer:
        options = ImportOptions(for_running=True, name_resources=True, custom_op=custom_op)
        return self.importer(options)


def distinct_feeds(feeds: Sequence[tuple[Edge, Type]]) -> dict[Edge, Type]:
    for edge, count in Counter(edge for edge, _ in feeds).items():
        if count > 1:
            raise InvalidInput(f"the tensor '{':'.join(edge)}' is fed {count} times")
    return dict(feeds)

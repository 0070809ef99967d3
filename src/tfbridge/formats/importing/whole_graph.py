"""A GraphDef as one module, in the form that tf-mlir-translate gives."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from tfbridge.dialects import func
from tfbridge.dialects.tf.names import DEVICE, ENTRY_FUNCTION, MAIN
from tfbridge.dialects.tf.types import type_from_enum
from tfbridge.errors import Error, InvalidInput
from tfbridge.formats.importing.importer import Importer, argument_type, dialect_attributes
from tfbridge.formats.importing.node_reading import Attributes
from tfbridge.formats.importing.options import ImportOptions
from tfbridge.formats.importing.session import Session, distinct_feeds
from tfbridge.formats.importing.topology import Edge, Node, parse_edge
from tfbridge.formats.protos import Message
from tfbridge.gc_pause import paused_gc
from tfbridge.ir import Operation, Shape, TensorType, Type

_LEGACY_INPUT = "LegacyFedInput"


class Feed(NamedTuple):
    """A tensor that becomes an argument of `@main`, and what is stated of its type."""

    tensor: str
    shape: Shape = None
    element: Type | None = None
    """By default, what the node gives."""


@dataclass(frozen=True)
class Entry:
    """What `@main` takes and gives."""

    feeds: Sequence[Feed] = ()
    fetches: Sequence[str] = ()
    targets: Sequence[str] = ()
    prune: bool = False
    from_nodes: bool = False
    """The graph's `_Arg` and `_Retval` nodes are the feeds and fetches."""
    legacy_inputs: bool = False
    """Nodes of the retired op LegacyFedInput may be fed."""
    attributes: Attributes = field(default_factory=dict)


def import_graph_def(
    graph: Message, entry: Entry | None = None, options: ImportOptions | None = None
) -> Operation:
    entry, session = entry or Entry(), Session(graph)
    importer = session.importer(options or ImportOptions())
    if len(set(entry.targets)) < len(entry.targets):
        raise InvalidInput(f"a control output is named twice in '{','.join(entry.targets)}'")
    with paused_gc():
        main = (_main_from_nodes if entry.from_nodes else _main)(session, importer, entry)
        main.attributes.update(entry.attributes)
        return importer.finish()


def name_interface(
    function: Operation, inputs: Sequence[str], outputs: Sequence[str], targets: Sequence[str]
) -> None:
    function.attributes[ENTRY_FUNCTION] = {
        "inputs": ",".join(inputs),
        "outputs": ",".join(outputs),
        "control_outputs": ",".join(targets),
    }


def _main(session: Session, importer: Importer, entry: Entry) -> Operation:
    feeds, replaced = [], set()
    for feed in entry.feeds:
        edge = parse_edge(feed.tensor)
        node = session.nodes.node(edge[0])
        if node.op == _LEGACY_INPUT and entry.legacy_inputs:
            element, is_whole_node = _legacy_element(node, feed), True
        else:
            element = session.edge_type(importer, edge).element
            is_whole_node = len(importer.read_known(node).result_types) == 1
        feeds.append((edge, TensorType(feed.shape, feed.element or element)))
        if is_whole_node:
            replaced.add(node.name)
    fed, fetches = distinct_feeds(feeds), list(map(parse_edge, entry.fetches))
    is_cut = bool(feeds or fetches or entry.targets)
    prune = entry.prune and is_cut
    main = importer.add_entry(MAIN, session.nodes, fed, fetches, entry.targets, replaced, prune)
    if is_cut:
        name_interface(main, [feed.tensor for feed in entry.feeds], entry.fetches, entry.targets)
    return main


def _legacy_element(node: Node, feed: Feed) -> Type:
    stated = node.proto.attr.get("output_types")
    if feed.element is None and not (stated and stated.list.type):
        raise InvalidInput(f"give the data type of '{node.name}', as the node states none")
    return feed.element or type_from_enum(stated.list.type[0])


def _main_from_nodes(session: Session, importer: Importer, entry: Entry) -> Operation:
    if entry.feeds or entry.fetches or entry.prune:
        raise InvalidInput(
            "a graph that is read as a function cannot also be fed, fetched or pruned"
        )
    arguments, results = (_numbered(session, importer, op) for op in ("_Arg", "_Retval"))
    fed: dict[Edge, Type] = {
        (node.name, "0"): argument_type(attributes["T"], attributes)
        for node, attributes in arguments
    }
    for node, _ in results:
        if len(node.inputs) != 1:
            raise Error(f"the _Retval node '{node.name}' must have one input")
    fetches = [node.inputs[0] for node, _ in results]
    replaced = {node.name for node, _ in (*arguments, *results)}
    main = importer.add_entry(
        MAIN, session.nodes, fed, fetches, entry.targets, replaced, prune=False
    )
    func.set_argument_attributes(main, [_kept(*each) for each in arguments])
    func.set_result_attributes(main, [_kept(*each) for each in results])
    inputs, outputs = ([node.name for node, _ in side] for side in (arguments, results))
    name_interface(main, inputs, outputs, entry.targets)
    return main


def _numbered(session: Session, importer: Importer, op: str) -> list[tuple[Node, Attributes]]:
    """The nodes of one op, in the order of their `index`."""
    table, spellings = session.nodes, (op, f"_Device{op[1:]}")
    nodes = [table.node(name) for name, proto in table.protos.items() if proto.op in spellings]
    found = [(node, importer.read_known(node).attributes) for node in nodes]
    found.sort(key=lambda each: each[1]["index"])
    for number, (node, attributes) in enumerate(found):
        if (index := attributes["index"]) != number:
            raise Error(
                f"the {op} nodes must be numbered from 0 with no gap or repeat, "
                f"but '{node.name}' has the index {index} where {number} is due"
            )
    return found


def _kept(node: Node, attributes: Attributes) -> Attributes:
    device = {DEVICE: node.proto.device} if node.proto.device else {}
    return dialect_attributes(attributes) | device

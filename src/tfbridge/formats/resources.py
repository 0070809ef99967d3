"""The variables, tables and files that the nodes of a graph name."""

from collections.abc import Iterable, Iterator

from tfbridge.dialects.tf.variables import qualified_name
from tfbridge.formats.importing import Session
from tfbridge.formats.importing.node_ops import qualified, resource_name
from tfbridge.formats.protos import Message
from tfbridge.ir import from_bytes

VARIABLE_OPS = frozenset({"VarHandleOp", "VariableV2", "Variable"})
CALLS = frozenset({"StatefulPartitionedCall", "PartitionedCall"})
FILE_READERS = frozenset(
    {"ReadFile", "InitializeTableFromTextFile", "InitializeTableFromTextFileV2"}
)

_IDLE = frozenset({"NoOp", "Const", "Identity", *CALLS})
_LONGEST_PATH = 4096


def name_of(node: Message, function: str = "") -> str:
    """The name under which all functions of a model know the resource that `node` makes."""
    container, shared_name = (
        from_bytes(node.attr[key].s) if key in node.attr else ""
        for key in ("container", "shared_name")
    )
    return qualified_name(container, resource_name(qualified(node.name, function), shared_name))


def makes_resource(session: Session, node: Message) -> bool:
    definition = session.signatures.find(node.op)
    if definition is None or node.op in session.signatures.functions:
        return "shared_name" in node.attr
    takes_one = any(each.is_state for each in definition.inputs)
    return not takes_one and any(each.is_state for each in definition.outputs)


def resources_of(session: Session, targets: Iterable[str]) -> set[str]:
    """The names of those that running `targets` may touch. It works for unknown ops too."""
    nodes = _nodes_run(session, targets)
    return {name_of(node, function) for node, function in nodes if makes_resource(session, node)}


def does_nothing(session: Session, targets: Iterable[str]) -> bool:
    """As the init op of most models."""
    nodes = _nodes_run(session, targets)
    return all(node.op in _IDLE or makes_resource(session, node) for node, _ in nodes)


def _nodes_run(session: Session, targets: Iterable[str]) -> Iterator[tuple[Message, str]]:
    """Each with the function that it lies in."""
    library, seen = session.signatures.functions, set[str]()
    pending = [(node.proto, "") for node in session.nodes.reach(targets).values()]
    while pending:
        node, function = pending.pop()
        yield node, function
        named = [f.name for each in node.attr.values() for f in (each.func, *each.list.func)]
        for callee in (node.op, *named):
            if callee in library and callee not in seen:
                seen.add(callee)
                pending += [(each, callee) for each in library[callee].node_def]


def possible_paths(graph: Message) -> set[str]:
    """The graph's scalar string constants, if it has an op that reads a file."""
    bodies = [graph.node, *(function.node_def for function in graph.library.function)]
    if FILE_READERS.isdisjoint(node.op for body in bodies for node in body):
        return set()
    constants = (n for body in bodies for n in body if n.op == "Const" and "value" in n.attr)
    values = (node.attr["value"].tensor.string_val for node in constants)
    texts = (each[0] for each in values if len(each) == 1)
    return {from_bytes(each) for each in texts if len(each) < _LONGEST_PATH and b"\0" not in each}

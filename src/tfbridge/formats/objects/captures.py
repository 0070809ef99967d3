"""Which tensor of the main graph stands for each object that saved functions capture.

The file does not say. TensorFlow's Python loader makes new variables and tables for the objects,
and never reads the main graph. But all of a model's functions have to share one state.
"""

from collections import Counter
from functools import cached_property

from tfbridge.errors import Error, Unsupported
from tfbridge.formats.importing import Session
from tfbridge.formats.importing.topology import data_inputs
from tfbridge.formats.protos import Message
from tfbridge.formats.resources import CALLS, VARIABLE_OPS, name_of
from tfbridge.formats.signature_defs import read_assets
from tfbridge.formats.variables import VariableStore, object_graph

_TABLE_KEYS = "-keys"


class Captures:
    """Finds the tensors for the objects of one model, which are known by their numbers."""

    def __init__(self, meta_graph: Message, session: Session, store: VariableStore) -> None:
        self._meta_graph = meta_graph
        self._graph = meta_graph.object_graph_def
        self._session = session
        self._store = store

    def tensor(self, number: int) -> str | None:
        """None for a resource that nothing initializes or restores, so that any copy serves."""
        saved = self._graph.nodes[number]
        match saved.WhichOneof("kind"):
            case "constant":
                return str(saved.constant.operation)
            case "asset":
                return self.asset(number)[0]
            case "variable":
                if (node := self._variable_node(number)) is None:
                    name = saved.variable.name
                    raise Unsupported(f"neither the graph nor its saver has the variable '{name}'")
                return str(node.name)
            case "resource":
                if number in self._passed:
                    return self._passed[number]
                node = self._restored_node(number)
                return node.name if node is not None and self._is_in_graph(node) else None
        raise Unsupported("it captures a tensor of another function, and so cannot be called alone")

    def asset(self, number: int) -> tuple[str, str]:
        """The tensor that is fed with its path, and its name inside `assets/`."""
        assets = read_assets(self._meta_graph)
        index: int = self._graph.nodes[number].asset.asset_file_def_index
        if not 0 <= index < len(assets):
            raise Error("the object graph refers to an asset that the model does not list")
        return assets[index]

    def variable_name(self, number: int) -> str | None:
        """None for one that the graph lacks."""
        return None if (node := self._variable_node(number)) is None else name_of(node)

    def _variable_node(self, number: int) -> Message | None:
        name = self._graph.nodes[number].variable.name
        node = self._session.nodes.protos.get(self._passed.get(number, ""))
        if node is None or node.op not in VARIABLE_OPS:
            node = self._restored_node(number)
        if node is None and self._variable_names[name] == 1:
            node = self._session.nodes.protos.get(name)
        is_found = node is not None and node.op in VARIABLE_OPS and self._is_in_graph(node)
        return node if is_found else None

    def _is_in_graph(self, node: Message) -> bool:
        return bool(self._session.nodes.protos.get(node.name) == node)

    @cached_property
    def _variable_names(self) -> Counter[str]:
        return Counter(each.variable.name for each in self._graph.nodes)

    @cached_property
    def _passed(self) -> dict[int, str]:
        """What the calls of signatures and initializers pass for their captures."""
        found: dict[int, str] = {}
        traces = self._graph.concrete_functions
        for node in self._session.nodes.protos.values():
            if node.op in CALLS and "f" in node.attr and node.attr["f"].func.name in traces:
                bound = traces[node.attr["f"].func.name].bound_inputs
                found.update(zip(reversed(bound), reversed(data_inputs(node)), strict=False))
        return found

    def _restored_node(self, number: int) -> Message | None:
        """The one to which the saver copies the object's entries of the checkpoint."""
        entries = self._entries.get(number, ())
        keys = (each.checkpoint_key + end for each in entries for end in ("", _TABLE_KEYS))
        return next((node for node in map(self._store.node_for, keys) if node is not None), None)

    @cached_property
    def _entries(self) -> dict[int, list[Message]]:
        """The checkpoint has its own object graph, which is matched by the names of its edges."""
        stored = object_graph(self._store.checkpoint).nodes if self._store.has_checkpoint else []
        nodes = self._graph.nodes
        twins: dict[int, int] = {0: 0} if stored else {}
        pending = list(twins)

        def pair(ours: int, theirs: int | None) -> None:
            is_known = theirs is not None and 0 <= theirs < len(stored) and 0 <= ours < len(nodes)
            if theirs is not None and is_known and ours not in twins:
                twins[ours] = theirs
                pending.append(ours)

        for number in pending:
            children = {each.local_name: each.node_id for each in stored[twins[number]].children}
            for child in nodes[number].children:
                pair(child.node_id, children.get(child.local_name))
        for number in list(twins):
            slots = {
                (each.original_variable_node_id, each.slot_name): each.slot_variable_node_id
                for each in stored[twins[number]].slot_variables
            }
            for slot in nodes[number].slot_variables:
                place = twins.get(slot.original_variable_node_id), slot.slot_name
                pair(slot.slot_variable_node_id, slots.get(place))
        return {number: list(stored[twin].attributes) for number, twin in twins.items()}

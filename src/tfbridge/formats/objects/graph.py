"""A model's saved objects, and the calls that make their functions part of its main graph."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property

from tfbridge.dialects.tf import types
from tfbridge.errors import Error, InvalidInput, Unsupported, plural
from tfbridge.formats import protos, tensors
from tfbridge.formats.importing import Session
from tfbridge.formats.objects.captures import Captures
from tfbridge.formats.objects.traces import StoredTrace, read_traces
from tfbridge.formats.protos import Message
from tfbridge.formats.variables import VariableStore
from tfbridge.ir import TensorType

ROOT = 0
CALL = "__call__"
SIGNATURE_MAP = "signature_map"
FUNCTION_KINDS = ("function", "bare_concrete_function")

_CREATOR = "_create_resource"
_DEEPEST_RESOURCE = 32


class ObjectGraph:
    """A model's saved objects, by number. Each part is read only when it is asked for."""

    def __init__(self, meta_graph: Message, session: Session, store: VariableStore) -> None:
        self._graph = meta_graph.object_graph_def
        self._session = session
        self._traces: dict[int, list[StoredTrace]] = {}
        self.nodes: Sequence[Message] = self._graph.nodes
        self.captures = Captures(meta_graph, session, store)

    def kind(self, number: int) -> str:
        return str(self.nodes[number].WhichOneof("kind"))

    def children(self, number: int) -> dict[str, int]:
        found = {each.local_name: each.node_id for each in self.nodes[number].children}
        for name, child in found.items():
            if not 0 <= child < len(self.nodes):
                raise Error(f"the object graph is damaged at '{name}'")
        return found

    @cached_property
    def paths(self) -> dict[int, str]:
        """The shortest dotted path to each object, nearest first. A function leads to none."""
        paths, pending = {ROOT: ""}, [ROOT]
        for number in pending:
            is_map = self.nodes[number].user_object.identifier == SIGNATURE_MAP
            if is_map or self.kind(number) in FUNCTION_KINDS:
                continue
            for name, child in self.children(number).items():
                if child not in paths:
                    paths[child] = f"{paths[number]}.{name}" if number else name
                    pending.append(child)
        return paths

    @cached_property
    def functions(self) -> dict[str, int]:
        """Those that have traces, by path, but for what TensorFlow keeps for its own use."""
        return {
            path: number
            for number, path in self.paths.items()
            if self.kind(number) in FUNCTION_KINDS
            and (self.nodes[number].function.concrete_functions or self.kind(number) != "function")
            and not any(step.startswith("_") and step != CALL for step in path.split("."))
        }

    def traces(self, number: int) -> list[StoredTrace]:
        if number not in self._traces:
            self._traces.setdefault(
                number, read_traces(self.nodes[number], self._graph, self._call)
            )
        return self._traces[number]

    def find_function(self, path: str) -> int | None:
        """By any path to it, or to an object that can be called."""
        number: int | None = ROOT
        for step in path.split("."):
            number = None if number is None else self.children(number).get(step)
        if number is not None and self.kind(number) not in FUNCTION_KINDS:
            number = self.children(number).get(CALL)
        if number is None or self.kind(number) not in FUNCTION_KINDS:
            return self.functions.get(path)  # A key of a dictionary may hold dots.
        return number

    def find_trace(self, name: str) -> StoredTrace | None:
        """`path#2` is a function's second. `path` is the one that its defaults choose."""
        path, _, digits = name.partition("#")
        if (number := self.find_function(path)) is None:
            return None
        traces = self.traces(number)
        numbered = {str(place): each for place, each in enumerate(traces, 1)}
        if digits in numbered:
            return numbered[digits]
        if not digits and (default := self.default_trace(number)):
            return default
        listed = "".join(f"\n  {path}#{place}{each}" for place, each in numbered.items())
        count = plural(len(traces), "trace")
        raise InvalidInput(f"the function '{path}' has {count}; name one{listed}")

    def default_trace(self, number: int) -> StoredTrace | None:
        """The only one for a call that leaves the Python arguments at their defaults."""
        traces = self.traces(number)
        if len({each.name for each in traces}) == 1:
            return traces[0]
        plain = [each for each in traces if each.takes_defaults]
        return plain[0] if len(set(map(str, plain))) == 1 else None

    @cached_property
    def trainable(self) -> list[str]:
        """Keras, and so Hub, list them at the root, and leave out those of frozen layers."""
        root = self.children(ROOT)
        listed = [
            self.children(root[key]) for key in ("variables", "trainable_variables") if key in root
        ]
        if "trainable_variables" in root and any(listed):
            numbers = list(listed[-1].values())
        else:
            numbers = [n for n, each in enumerate(self.nodes) if each.variable.trainable]
        variables = (number for number in numbers if self.kind(number) == "variable")
        return list(dict.fromkeys(filter(None, map(self.captures.variable_name, variables))))

    def _call(
        self, name: str, inputs: Sequence[TensorType], results: int, depth: int = _DEEPEST_RESOURCE
    ) -> tuple[list[str], str]:
        function = self._session.signatures.functions.get(name)
        bound = self._graph.concrete_functions[name].bound_inputs
        if function is None or not depth or not all(0 <= each < len(self.nodes) for each in bound):
            raise Error(f"the object graph is damaged at the trace '{name}'")
        operands, outputs = function.signature.input_arg, function.signature.output_arg
        if (len(operands), len(outputs)) != (len(inputs) + len(bound), results):
            raise Unsupported(f"the saved signature of '{name}' does not match the function's own")
        scope = f"tfbridge/{name.replace(':', '_')}"
        feeds = [_placeholder(f"{scope}/input_{n}", type) for n, type in enumerate(inputs)]
        call = protos.NodeDef(name=scope, op="StatefulPartitionedCall")
        call.input.extend([*(f.name for f in feeds), *(self._captured(n, depth) for n in bound)])
        call.attr["f"].func.name = name
        call.attr["Tin"].list.type.extend(each.type for each in operands)
        call.attr["Tout"].list.type.extend(each.type for each in outputs)
        self._session.nodes.add([*feeds, call])
        return [f"{each.name}:0" for each in feeds], scope

    def _captured(self, number: int, depth: int) -> str:
        if (tensor := self.captures.tensor(number)) is not None:
            return tensor
        creator = self.children(number).get(_CREATOR)
        if creator is None or self.kind(creator) not in FUNCTION_KINDS or not self.traces(creator):
            raise Unsupported("it captures a resource that the file does not say how to create")
        return self._call(self.traces(creator)[0].name, [], 1, depth - 1)[1]


def _placeholder(name: str, type: TensorType) -> Message:
    node = protos.NodeDef(name=name, op="Placeholder")
    node.attr["dtype"].type = types.enum_from_type(type.element)
    node.attr["shape"].shape.SetInParent()
    tensors.write_shape(node.attr["shape"].shape, type.shape)
    return node

"""The nodes of one function's graph."""

from collections.abc import Mapping, Sequence

from tfbridge.dialects import tf, tf_executor
from tfbridge.dialects.tf.arguments import list_lengths
from tfbridge.formats.exporting.node_defs import describe, name_from_location, write_attributes
from tfbridge.formats.names import UniqueNames
from tfbridge.formats.protos import Message
from tfbridge.ir import Attribute, Operation, Value


class GraphWriter:
    """Writes the ops of one executor graph as NodeDefs."""

    def __init__(
        self,
        function: Operation,
        arguments: Sequence[str],
        names: UniqueNames,
        library_outputs: Mapping[str, Sequence[str]] | None,
    ) -> None:
        """`library_outputs` is None for the main graph. In a function, where an edge names an
        output, it has the names of the outputs of each library function."""
        self._graph = tf_executor.exportable_graph(function)
        self._returned = function.body.terminator.operands
        self._library_outputs = library_outputs
        self._edges: dict[Value, str] = dict(zip(function.body.arguments, arguments, strict=True))
        self._nodes: list[tuple[str, Operation, Operation]] = []
        for node in self._graph.body.without_terminator:
            if node.name != tf_executor.SOURCE:
                op = tf_executor.wrapped_op(node) or node
                name = names.take(name_from_location(op), "__")
                self._nodes.append((name, node, op))
                self._name_results(name, node, op)

    def _name_results(self, name: str, node: Operation, op: Operation) -> None:
        if node.name == tf_executor.SINK:  # With its source, it is one node.
            source = node.operands[0].op
            assert source is not None
            data, control = source.results[:1], source.results[-1]
        else:
            data, control = node.results[:-1], node.results[-1]
        self._edges[control] = f"^{name}"
        for value, port in zip(data, self._ports(op, len(data)), strict=True):
            self._edges[value] = name + port

    def _ports(self, op: Operation, count: int) -> list[str]:
        if self._library_outputs is None:
            return [f":{number}" if number else "" for number in range(count)]
        if op.name == "tf.LegacyCall":
            outputs = self._library_outputs.get(op.attributes["f"].name, ())
            if len(outputs) != count:
                raise op.error("does not have the results of a function with a body")
            return [f":{output}:0" for output in outputs]
        if op.name == tf_executor.SWITCH_N:
            return [f":outputs:{number}" for number in range(count)]
        is_flow = op.spec.dialect == "tf_executor"
        definition = tf.op_def(op.name.split(".")[1] if is_flow else op.name)
        if definition is None:
            if count:
                raise op.error("is unknown, so a function cannot refer to its results by name")
            return []
        lengths = [1] * count if is_flow else list_lengths(op, definition.outputs, "result")
        groups = zip(definition.outputs, lengths, strict=True)
        return [f":{output.name}:{index}" for output, length in groups for index in range(length)]

    def write(self, node_defs: Message, renamed: Mapping[str, str]) -> None:
        """Adds to a repeated field of NodeDefs."""
        for name, node, op in self._nodes:
            op_type, attributes = describe(op, renamed)
            data = [v for v in tf_executor.data_inputs(op) if v.type is not tf_executor.token]
            controls = sorted({self._edges[value] for value in tf_executor.control_inputs(node)})
            device = checked_device(op, op.attributes, "device")
            proto = node_defs.add(name=name, op=op_type, device=device)
            proto.input.extend([*(self._edges[value] for value in data), *controls])
            proto.experimental_debug_info.SetInParent()
            write_attributes(op, proto.attr, attributes)

    @property
    def results(self) -> list[str]:
        fetched = dict(zip(self._graph.results, self._graph.body.terminator.operands, strict=False))
        return [self._edges[fetched.get(value, value)] for value in self._returned]

    @property
    def control_results(self) -> list[str]:
        controls = tf_executor.control_inputs(self._graph.body.terminator)
        return list(dict.fromkeys(self._edges[value][1:] for value in controls))


def checked_device(op: Operation, attributes: Mapping[str, Attribute], key: str) -> str:
    if not isinstance(device := attributes.get(key, ""), str) or not device.isascii():
        raise op.error(f"needs the name of a device as its {key}")
    return device

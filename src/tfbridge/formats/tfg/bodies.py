"""The nodes of a graph or function as the ops of one block, and the edges between them."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager

from tfbridge.dialects import tfg
from tfbridge.dialects.tf.op_defs import OpDef, op_def
from tfbridge.errors import Error, did_you_mean
from tfbridge.formats.attr_values import read_attributes
from tfbridge.formats.importing.node_ops import printable_constant
from tfbridge.formats.importing.node_reading import Attributes
from tfbridge.formats.op_signatures import MAX_LIST_LENGTH, Signatures, elements_of
from tfbridge.formats.protos import Message
from tfbridge.formats.tfg.metadata import read_full_type, read_location
from tfbridge.ir import Block, DenseElements, IntAttr, Operation, TensorType, Type, Value, i32
from tfbridge.ir.registry import op_spec

_PORT = re.compile(r"(?:([^:0-9][^:]*)(?::|$))?([0-9]{0,9})")


def _parse_port(port: str) -> tuple[str, int | None]:
    """`output:2`, `output`, `2` or nothing."""
    if not (match := _PORT.fullmatch(port)) or int(match[2] or 0) > MAX_LIST_LENGTH:
        raise Error(f"'{port}' is not an output such as 1 or output:1")
    return match[1] or "", int(match[2]) if match[2] else None


@contextmanager
def blaming(culprit: str) -> Iterator[None]:
    try:
        yield
    except Error as error:
        raise type(error)(f"in {culprit}, {error}") from None


def _defaults(definition: OpDef | None) -> Attributes:
    declared = definition.attrs.items() if definition else ()
    return {name: each.default for name, each in declared if each.default is not None}


def output_ports(definition: OpDef, attributes: Attributes) -> dict[str, Type]:
    """Each result's name in a function, `output:0`, and its element type."""
    complete = _defaults(definition) | attributes
    return {
        f"{output.name}:{number}": element
        for output in definition.outputs
        for number, element in enumerate(elements_of(output, complete))
    }


class Body:
    """Fills a block in which each output of a node is a result."""

    def __init__(self, signatures: Signatures, function: str = "") -> None:
        self.block = Block()
        self._signatures = signatures
        self._function = function
        self._values: dict[str, Sequence[Value]] = {}
        """Of each node and argument: its data, and then its control."""
        self._ports: dict[str, dict[str, Value]] = {}
        self._used_ports: dict[str, set[str]] = defaultdict(set)

    def add_argument(self, name: str, type: Type) -> None:
        self._define(name, [self.block.add_argument(each) for each in (type, tfg.control)])

    def add_nodes(self, nodes: Sequence[Message], returned: Iterable[str] = ()) -> None:
        for edge in (*(each for node in nodes for each in node.input), *returned):
            name, _, port = edge.partition(":")
            self._used_ports[name].add(port)
        ops = []
        for node in nodes:
            with blaming(f"the node '{node.name}'"):
                ops.append(self.block.append(self._create(node)))
            self._define(node.name, ops[-1].results)
        for node, op in zip(nodes, ops, strict=True):
            with blaming(f"the node '{node.name}'"):
                data = [v for edge in node.input if edge[:1] != "^" for v in self.data(edge, op)]
                tokens = [self.control(edge[1:]) for edge in node.input if edge[:1] == "^"]
            op.set_operands([*data, *tokens])

    def _define(self, name: str, values: Sequence[Value]) -> None:
        if self._values.setdefault(name, values) is not values:
            raise Error(f"two nodes or arguments are named '{name}'")

    def _find(self, name: str) -> Sequence[Value]:
        if not name or name not in self._values:
            raise Error(f"there is no node '{name}'{did_you_mean(name, self._values)}")
        return self._values[name]

    def control(self, name: str) -> Value:
        return self._find(name)[-1]

    def data(self, edge: str, user: Operation) -> Sequence[Value]:
        """An edge that names an output, and no number, stands for all of its values."""
        name, _, port = edge.partition(":")
        values, ports = self._find(name), self._ports.get(name, {})
        output, number = _parse_port(port)
        if not output and (number or 0) < len(values) - 1:
            return [values[number or 0]]
        if output and number is None:
            if found := [v for key, v in ports.items() if key.startswith(f"{output}:")]:
                return found
        elif (wanted := f"{output}:{number}") in ports:
            return [ports[wanted]]
        raise Error(f"'{name}' has no output '{port or 0}'")

    def _create(self, node: Message) -> Operation:
        name = f"tfg.{node.op}"
        if not node.op:
            raise Error("the op type is missing")
        if op_spec(name).registered and name not in tfg.FUNCTIONAL_OPS:
            raise Error(f"the op type '{node.op}' is a word of the tfg dialect; rename that op")
        attributes = {
            key: printable_constant(value) if isinstance(value, DenseElements) else value
            for key, value in read_attributes(node.attr).items()
            if key not in tfg.NODE_FIELDS
        }
        ports = self._complete(node, attributes)
        attributes |= {k: v for k, v in ((tfg.NAME, node.name), (tfg.DEVICE, node.device)) if v}
        if node.HasField("experimental_type"):
            attributes[tfg.FULL_TYPE] = read_full_type(node.experimental_type)
        location = read_location(node, self._function)
        op = tfg.new_op(name, (), ports.values(), attributes, location=location)
        self._ports[node.name] = dict(zip(ports, op.results, strict=False))
        return op

    def _complete(self, node: Message, attributes: Attributes) -> Mapping[str, Type]:
        """Adds the defaults, and returns the name and type of each result."""
        ports: Mapping[str, Type]
        if definition := self._signatures.find(node.op):
            attributes.update(_defaults(definition) | attributes)
            elements = output_ports(definition, attributes)
            ports = {port: TensorType(None, element) for port, element in elements.items()}
        else:
            ports = dict.fromkeys(self._guess_ports(node.name), tfg.opaque_tensor)
        if self._function and ports and not self._signatures.is_known_without_file(node.op):
            attributes[tfg.OUTPUT_NAMES] = tuple(ports)
        return ports

    def _guess_ports(self, name: str) -> list[str]:
        """An op that nothing declares has the outputs that are used."""
        used = {(o, n or 0) for o, n in map(_parse_port, self._used_ports[name])}
        count = max((number + 1 for output, number in used if not output), default=0)
        named = [f"{output}:{number}" for output, number in sorted(used) if output]
        return [*map(str, range(count)), *named]


class GenericBody(Body):
    """The body of a generic function. A node has one result, from which `get_result` picks."""

    def __init__(self, signatures: Signatures, function: str) -> None:
        super().__init__(signatures, function)
        self._picked: dict[str, Value] = {}

    def _complete(self, node: Message, attributes: Attributes) -> Mapping[str, Type]:
        if f"tfg.{node.op}" in tfg.FUNCTIONAL_OPS:
            attributes.update(_defaults(op_def(node.op)) | attributes)
        return {"": tfg.opaque_tensor}

    def data(self, edge: str, user: Operation) -> Sequence[Value]:
        name, _, port = edge.partition(":")
        whole = self._find(name)[0]
        if whole.op is None and not port:
            return [whole]
        if edge not in self._picked:
            output, number = _parse_port(port)
            attributes = {"name": output, "number": IntAttr(number or 0, i32)}
            if number is None:
                attributes[tfg.WHOLE_OUTPUT] = True
            pick = Operation(tfg.GET_RESULT, [whole], [tfg.opaque_tensor], attributes)
            self._picked[edge] = self.block.insert(pick, before=user).result
        return [self._picked[edge]]

"""Building a module from a graph's nodes and the library functions that they refer to."""

from collections import deque
from collections.abc import Collection, Container, Hashable, Iterable, Mapping, Sequence

from tfbridge.dialects import func
from tfbridge.dialects.builtin import new_module
from tfbridge.dialects.tf import FuncAttr, types
from tfbridge.dialects.tf.graph_attributes import versions_attribute
from tfbridge.dialects.tf.libraries import library_of
from tfbridge.dialects.tf.names import MAIN, VERSIONS
from tfbridge.errors import Error, Unsupported, did_you_mean
from tfbridge.formats import tensors
from tfbridge.formats.attr_values import read_attributes
from tfbridge.formats.importing.body import Body, PlannedOp
from tfbridge.formats.importing.custom_gradients import CustomGradients
from tfbridge.formats.importing.node_ops import OpMaker, location_of
from tfbridge.formats.importing.node_reading import (
    BOOKKEEPING,
    Attributes,
    NodeReader,
    TypedNode,
    shapes_in,
)
from tfbridge.formats.importing.options import ImportOptions
from tfbridge.formats.importing.topology import Edge, Node, NodeTable, emission_order, parse_edge
from tfbridge.formats.names import UniqueNames
from tfbridge.formats.op_signatures import Signatures, elements_of, read_op_def
from tfbridge.formats.protos import Message
from tfbridge.ir import (
    UNIT,
    Attribute,
    NameLoc,
    Operation,
    SymbolRef,
    TensorType,
    Type,
    Value,
    attribute_key,
    error_at,
)

MAX_INSTANCES = 10_000
"""Of generic functions, which can ask for one another with ever new attributes."""

_SHAPE_NOTES = ("_output_shapes", "_handle_dtypes", "_handle_shapes")


class Importer:
    """The builder of a module from one graph and its library.

    Add entry functions, then `finish`.
    """

    def __init__(
        self, graph: Message, signatures: Signatures, options: ImportOptions, objects: Message
    ) -> None:
        """`objects` is the object graph, which only TensorFlow 2's SavedModels fill."""
        self.options = options
        self.module = new_module()
        self.module.attributes[VERSIONS] = versions_attribute(graph.versions)
        self._reader = NodeReader(signatures, graph.versions.producer, options)
        self._maker = OpMaker(options, self.function)
        self._library = signatures.functions
        gradients = graph.library.gradient
        self._gradients = {each.function_name: each.gradient_func for each in gradients}
        self._custom_gradients = CustomGradients(graph.library, objects, self.read)
        # TensorFlow's importer numbers every function, so that none keeps its library name.
        self.names = UniqueNames([MAIN, *(() if options.for_running else self._library)], first=0)
        self._symbols: dict[tuple[str, Hashable], SymbolRef] = {}
        self._pending: deque[tuple[str, SymbolRef, Attributes]] = deque()
        self._unknown: dict[str, str] = {}

    def read(
        self, node: Node, function: str = "", bindings: Attributes | None = None
    ) -> TypedNode | None:
        """None for an unknown op, which `finish` reports."""
        try:
            reading = self._reader.read(node, bindings or {})
        except Error as error:
            raise error_at(location_of(node, function, False), f"'{node.op}': {error}") from None
        if reading is None:
            self._unknown.setdefault(node.op, node.name)
        return reading

    def read_known(self, node: Node) -> TypedNode:
        reading = self.read(node)
        self.refuse_unknown_ops()
        assert reading is not None
        return reading

    def add_entry(
        self,
        name: str,
        nodes: NodeTable,
        feeds: Mapping[Edge, Type],
        fetches: Sequence[Edge],
        targets: Sequence[str],
        replaced: Container[str],
        prune: bool = True,
    ) -> Operation:
        """A public function. Without `prune`, it has every node but the `replaced`."""
        targets = [each for each in targets if each not in replaced]
        roots = [*(edge[0] for edge in fetches if edge not in feeds), *targets]
        needed = nodes.reach(roots if prune else [*roots, *nodes.protos], feeds, replaced)
        function = self.module.body.append(func.new_function(name, feeds.values()))
        for argument, (node, _) in zip(function.body.arguments, feeds, strict=True):
            argument.location = NameLoc(node)
        self._fill(function, needed, feeds, fetches, targets)
        return function

    def function(self, name: str, attributes: Mapping[str, Attribute] | None = None) -> SymbolRef:
        """The symbol of a library function, instantiated with `attributes` if it is generic."""
        if name not in self._library:
            hint = did_you_mean(name, self._library)
            raise Error(f"the library has no function '{name}'{hint}")
        bindings = {}
        if (signature := self._library[name].signature).attr:
            defaults = {key: each.default for key, each in read_op_def(signature).attrs.items()}
            given = {key: (attributes or {}).get(key, value) for key, value in defaults.items()}
            bindings = {key: value for key, value in given.items() if value is not None}
        key = name, attribute_key(bindings)
        if key not in self._symbols:
            if len(self._symbols) > len(self._library) + MAX_INSTANCES:
                raise Unsupported(f"generic functions have over {MAX_INSTANCES} instances")
            self._symbols[key] = SymbolRef(self.names.take(name))
            self._pending.append((name, self._symbols[key], bindings))
        return self._symbols[key]

    def finish(self) -> Operation:
        while self._pending:
            self._add_function(*self._pending.popleft())
        self.refuse_unknown_ops()
        return self.module

    def refuse_unknown_ops(self) -> None:
        if self._unknown:
            listed = ", ".join(
                f"{op} (node '{node}'{f', from {source}' if (source := library_of(op)) else ''})"
                for op, node in sorted(self._unknown.items())
            )
            raise Unsupported(
                f"the graph needs ops that TensorFlow 2.22 does not define: {listed}; "
                "ask for outputs that do not depend on them, or register a kernel for each with "
                "tfbridge.kernel, adding host=True for strings or for shapes that depend on data"
            )

    def _fill(
        self,
        function: Operation,
        nodes: Mapping[str, Node],
        arguments: Collection[Edge],
        fetches: Sequence[Edge],
        targets: Sequence[str],
        library_name: str = "",
        bindings: Attributes | None = None,
    ) -> None:
        ordered = emission_order(nodes, arguments)
        planned = [self._plan(node, library_name, bindings) for node in ordered]
        if not self._unknown:  # Otherwise go on only to find the rest of them.
            values: dict[Edge, Value] = dict(zip(arguments, function.body.arguments, strict=True))
            body = Body(function, values, in_library=bool(library_name))
            body.add([each for each in planned if each], not self.options.for_running)
            body.finish(fetches, targets)

    def _plan(self, node: Node, function: str, bindings: Attributes | None) -> PlannedOp | None:
        if (reading := self.read(node, function, bindings)) is None:
            return None
        location = location_of(node, function, with_origins=not self.options.for_running)
        try:
            if node.op in self._library:
                name, attributes = self._maker.call(node, reading)
            else:
                name, attributes = self._maker.op(node, reading, function)
        except Error as error:
            raise error_at(location, f"'{node.op}': {error}") from None
        return PlannedOp(node, reading, name, attributes, location)

    def _add_function(self, name: str, symbol: SymbolRef, bindings: Attributes) -> None:
        proto = self._library[name]
        try:
            arguments, argument_attributes = self._arguments(proto, bindings)
            fetches, targets = _outputs(proto, bindings)
            attributes = self._function_attributes(proto)
        except Error as error:
            raise Unsupported(f"in the function '{name}', {error}") from None
        function = func.new_function(symbol.name, arguments.values(), private=True)
        function.attributes.update(attributes)
        func.set_argument_attributes(function, argument_attributes)
        self.module.body.append(function)

        is_running = self.options.for_running
        table = NodeTable(
            self._custom_gradients.nodes_of(proto) if is_running else proto.node_def, name
        )
        replaced = {argument for argument, _ in arguments if argument not in table}
        targets = [each for each in targets if each not in replaced]
        roots = [*(edge[0] for edge in fetches if edge not in arguments), *targets]
        if not self.options.for_running:
            roots += table.protos
        nodes = table.reach(roots, arguments, replaced)
        if self.options.for_running and len(nodes) < len(table.protos):
            # With no control outputs to say otherwise, TensorFlow runs every stateful node. It
            # never lists the op with which a registered saver writes, and runs that as well.
            skipped = {n: p for n, p in table.protos.items() if n not in nodes}
            if proto.control_ret:
                extra = [n for n, p in skipped.items() if p.op == "SaveV2"]
            else:
                extra = [n for n, p in skipped.items() if self._is_stateful(p)]
            if extra:
                targets += extra
                nodes = table.reach([*roots, *targets], arguments, replaced)
        self._fill(function, nodes, arguments, fetches, targets, name, bindings)

    def _is_stateful(self, node: Message) -> bool:
        definition = self._reader.signatures.find(node.op)
        return definition is not None and definition.stateful

    def _arguments(
        self, proto: Message, bindings: Attributes
    ) -> tuple[dict[Edge, Type], list[Attributes]]:
        arguments: dict[Edge, Type] = {}
        attributes: list[Attributes] = []
        for_running = self.options.for_running
        stated = [] if for_running else shapes_in(read_attributes(proto.attr).get("_input_shapes"))
        inputs = zip(read_op_def(proto.signature).inputs, proto.signature.input_arg, strict=True)
        for number, (argument, declared) in enumerate(inputs):
            noted = {}
            if number in proto.arg_attr and not for_running:
                noted = read_attributes(proto.arg_attr[number].attr)
            if number in proto.resource_arg_unique_id:
                noted["_resource_arg_unique_id"] = proto.resource_arg_unique_id[number]
            for index, element in enumerate(elements_of(argument, bindings)):
                type = argument_type(element, noted)
                if element is types.resource and declared.handle_data and for_running:
                    held = [tensors.read_type(h.dtype, h.shape) for h in declared.handle_data]
                    type = type.with_element(types.ResourceType(tuple(held)))
                elif number < len(stated) and element is not types.resource:
                    type = type.with_shape(stated[number])
                arguments[argument.name, str(index)] = type
                attributes.append(dialect_attributes(noted))
        if len(arguments) != len(attributes):
            raise Error("two arguments have one name")
        return arguments, attributes

    def _function_attributes(self, proto: Message) -> Attributes:
        name, stored = proto.signature.name, read_attributes(proto.attr)
        if self.options.for_running:
            stored = {
                key: value
                for key, value in stored.items()
                if key not in BOOKKEEPING and not isinstance(value, FuncAttr)
            }
        if gradient := self._gradients.get(name):
            stored["gradient"] = gradient if self.options.for_running else self.function(gradient)
        if proto.signature.is_stateful:
            stored["signature.is_stateful"] = UNIT
        if self.options.record_original_names:
            stored["_original_func_name"] = name
        return {f"tf.{key}": value for key, value in stored.items()}


def argument_type(element: Type, attributes: Attributes) -> TensorType:
    """From the attributes of an `_Arg` node."""
    if element is not types.resource:
        shapes = shapes_in(attributes.get("_output_shapes"))
        return TensorType(shapes[0] if len(shapes) == 1 else None, element)
    dtypes = attributes.get("_handle_dtypes")
    elements = (
        [each for each in dtypes if isinstance(each, Type)] if isinstance(dtypes, tuple) else []
    )
    held = map(TensorType, shapes_in(attributes.get("_handle_shapes")), elements)
    return TensorType(None, types.ResourceType(tuple(held)))


def dialect_attributes(attributes: Attributes) -> Attributes:
    """What an argument or result keeps of the attributes of its `_Arg` or `_Retval` node."""
    return {
        f"tf.{name}": value
        for name, value in attributes.items()
        if name.startswith("_") and name not in _SHAPE_NOTES
    }


def _outputs(proto: Message, bindings: Attributes) -> tuple[list[Edge], list[str]]:
    fetches: list[Edge] = []
    for output in read_op_def(proto.signature).outputs:
        if output.name not in proto.ret:
            raise Error(f"nothing is returned for the output '{output.name}'")
        fetches += _listed(parse_edge(proto.ret[output.name]), len(elements_of(output, bindings)))
    names = dict.fromkeys([*proto.signature.control_output, *sorted(proto.control_ret)])
    return fetches, [proto.control_ret[name] for name in names if name in proto.control_ret]


def _listed(first: Edge, count: int) -> Iterable[Edge]:
    """A whole list of outputs is named as its first."""
    node, port = first
    return [first] if count == 1 else [(node, f"{port[:-1]}{index}") for index in range(count)]

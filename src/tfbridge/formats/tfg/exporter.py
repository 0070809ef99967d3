"""A module of at most one `tfg.graph`, and any `tfg.func`s, as a GraphDef."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from tfbridge.dialects import tfg
from tfbridge.dialects.func.signatures import (
    Attributes,
    argument_attributes,
    function_type,
    result_attributes,
)
from tfbridge.dialects.tf import ShapeAttr, types
from tfbridge.errors import Error
from tfbridge.formats import protos
from tfbridge.formats.names import UniqueNames
from tfbridge.formats.op_signatures import Signatures
from tfbridge.formats.protos import Message
from tfbridge.formats.tfg import signatures as function_defs
from tfbridge.formats.tfg.bodies import output_ports
from tfbridge.formats.tfg.metadata import full_type_proto, write_origins
from tfbridge.ir import (
    Attribute,
    CompileError,
    Operation,
    SymbolRef,
    TensorType,
    Type,
    Value,
    symbol_name,
)

# These refer to operands or results by position, which outlining a region may have changed.
_POSITIONAL = ("_output_shapes", "_read_only_resource_inputs")


def export_tfg(module: Operation) -> Message:
    """Nodes, arguments and results whose names are missing or taken are given new ones."""
    graph, holders = protos.GraphDef(), module.body.ops
    for op in holders:
        if op.name not in (tfg.GRAPH, tfg.FUNC):
            raise op.error("is no tfg graph or function", "-mlir-to-graphdef exports tf_executor")
    graphs = [op for op in holders if op.name == tfg.GRAPH]
    if len(graphs) > 1:
        raise graphs[1].error("is a second graph, and a GraphDef holds one")
    functions = {op: graph.library.function.add() for op in holders if op.name == tfg.FUNC}
    for function, proto in functions.items():
        with _exporting(function):
            _write_signature(function, proto)
    signatures = Signatures(graph.library)
    for op in graphs:
        with _exporting(op):
            graph.versions.CopyFrom(protos.VersionDef(**vars(op.attributes["version"])))
        _Nodes(op, signatures).write(graph.node)
    for function, proto in functions.items():
        _write_body(function, proto, signatures)
    with _exporting(module):
        _write_gradients(module, list(functions), graph.library)
    return graph


@contextmanager
def _exporting(op: Operation) -> Iterator[None]:
    """Protobuf refuses a value of the wrong kind or range with a TypeError or a ValueError."""
    try:
        yield
    except CompileError:
        raise
    except (Error, TypeError, ValueError) as error:
        raise op.error(f"cannot be exported: {error}") from None


def _distinct(given: Sequence[Attribute], stems: Sequence[str]) -> list[str]:
    """The first to have a name keeps it."""
    free = UniqueNames(name for name in given if isinstance(name, str))
    names: dict[str, None] = {}
    for name, stem in zip(given, stems, strict=True):
        if not name or not isinstance(name, str):
            name = free.take(stem, "_")
        names[free.take(name, "_") if name in names else name] = None
    return list(names)


def _names_in(dictionaries: Sequence[Attributes], stem: str) -> list[str]:
    given = [each.get(tfg.ARGUMENT_NAME) for each in dictionaries]
    return _distinct(given, [stem] * len(given))


def _write_signature(function: Operation, proto: Message) -> None:
    generic, type = "generic" in function.attributes, function_type(function)
    arguments, results = argument_attributes(function)[::2], result_attributes(function)
    attributes = function.attributes
    if any(tfg.OUTLINED in each for each in (*arguments, *results)):
        attributes = function_defs.without_positions(attributes)
    function_defs.write_function(proto, attributes)
    for listed, described, declared, stem in (
        (proto.signature.input_arg, arguments, type.inputs[::2], "argument"),
        (proto.signature.output_arg, results, type.results, "result"),
    ):
        for name, each, its_type in zip(
            _names_in(described, stem), described, declared, strict=True
        ):
            listed.append(function_defs.argument_proto({**each, tfg.ARGUMENT_NAME: name}, generic))
            if not generic:
                listed[-1].type = types.enum_from_type(its_type.element)
    for number, each in enumerate(arguments):
        function_defs.write_argument_attributes(proto, number, dict(each))


def _write_body(function: Operation, proto: Message, signatures: Signatures) -> None:
    signature, end = proto.signature, function.body.terminator
    nodes = _Nodes(function, signatures, [each.name for each in signature.input_arg])
    nodes.write(proto.node_def)
    with _exporting(end):
        for result, value in zip(signature.output_arg, end.operands, strict=False):
            proto.ret[result.name] = nodes.edge(value)
        signature.control_output.extend(
            _names_in(end.attributes[tfg.CONTROL_ATTRIBUTES], "control")
        )
        for name, token in zip(signature.control_output, tfg.controls(end.operands), strict=True):
            proto.control_ret[name] = nodes.name_of(token)


def _write_gradients(module: Operation, functions: Sequence[Operation], library: Message) -> None:
    def name_of(gradient: Attribute) -> str:
        if not isinstance(gradient, SymbolRef):
            raise Error("a gradient must be a symbol such as @f")
        return gradient.name

    own = [(symbol_name(f), g) for f in functions if (g := f.attributes.get("gradient"))]
    for name, gradient in (*own, *module.attributes.get(tfg.OTHER_GRADIENTS, ())):
        library.gradient.add(function_name=name, gradient_func=name_of(gradient))
    for op, gradient in module.attributes.get(tfg.REGISTERED_GRADIENTS, ()):
        library.registered_gradients.add(registered_op_type=op, gradient_func=name_of(gradient))


class _Nodes:
    """The NodeDefs of one graph or function."""

    def __init__(
        self, holder: Operation, signatures: Signatures, arguments: Sequence[str] = ()
    ) -> None:
        self._in_function = holder.name == tfg.FUNC
        self._signatures = signatures
        self._arguments = arguments
        ops = [op for op in holder.body if op.name not in (tfg.RETURN, tfg.GET_RESULT)]
        for op in ops:
            if op.regions:
                raise op.error("has regions, which a node cannot", "run tfg-region-to-functional")
            if op.spec.dialect != "tfg":
                raise op.error("is not a tfg node")
        given = [*arguments, *(op.attributes.get(tfg.NAME) for op in ops)]
        names = _distinct(given, [*arguments, *(op.spec.mnemonic for op in ops)])
        self._names = dict(zip(ops, names[len(arguments) :], strict=True))
        self._ports: dict[Operation, Sequence[str]] = {}

    def write(self, nodes: Message) -> None:
        for op, name in self._names.items():
            with _exporting(op):
                node = nodes.add(name=name, op=op.spec.mnemonic, input=map(self.edge, op.operands))
                node.device = op.attributes.get(tfg.DEVICE, "")
                function_defs.write_attributes(node.attr, _node_attributes(op))
                if tfg.FULL_TYPE in op.attributes:
                    node.experimental_type.CopyFrom(full_type_proto(op.attributes[tfg.FULL_TYPE]))
                write_origins(node, op.location)

    def name_of(self, value: Value) -> str:
        """Of the node or argument that gives it."""
        if value.op is None:
            return self._arguments[value.index // 2]
        if value.op not in self._names:
            raise value.op.error("must pick from a node or an argument")
        return self._names[value.op]

    def edge(self, value: Value) -> str:
        if value.type is tfg.control:
            return f"^{self.name_of(value)}"
        if pick := value.defined_by(tfg.GET_RESULT):
            number = (
                "" if tfg.WHOLE_OUTPUT in pick.attributes else str(int(pick.attributes["number"]))
            )
            parts = self.name_of(pick.operands[0]), pick.attributes["name"], number
            return ":".join(filter(None, parts))
        name = self.name_of(value)
        if value.op is not None and self._in_function:
            return f"{name}:{self._port(value.op, value.index)}"
        return f"{name}:{value.index}" if value.op is not None and value.index else name

    def _port(self, op: Operation, number: int) -> str:
        if op not in self._ports:
            self._ports[op] = self._output_names(op)
        if number >= len(self._ports[op]):
            raise op.error(f"has a result {number}, for which its definition has no output")
        return self._ports[op][number]

    def _output_names(self, op: Operation) -> Sequence[str]:
        if isinstance(stated := op.attributes.get(tfg.OUTPUT_NAMES), tuple):
            return stated
        if (definition := self._signatures.find(op.spec.mnemonic)) is None:
            raise op.error(
                "is neither a known op nor a function, so its outputs have no names",
                f'give it {tfg.OUTPUT_NAMES} = ["output:0", ...]',
            )
        if not any(each.is_list for each in definition.outputs):
            return [f"{each.name}:0" for each in definition.outputs]
        with _exporting(op):
            return list(output_ports(definition, _node_attributes(op)))


def _node_attributes(op: Operation) -> dict[str, Attribute]:
    attributes = {k: v for k, v in op.attributes.items() if k not in tfg.NODE_FIELDS}
    if (form := tfg.FUNCTIONAL_OPS.get(op.name)) is None:
        return attributes
    inputs, results = ([v.type for v in tfg.data(side)] for side in (op.operands, op.results))
    if all(key in attributes for key in form.signature if key != "output_shapes"):
        return attributes
    if not all(isinstance(each, TensorType) for each in (*inputs, *results)):
        raise op.error(
            f"has untyped values, so it needs the attributes {', '.join(form.signature)}"
        )
    implied = {
        "Tcond": inputs[0].element if inputs else None,
        "Tin": _elements(inputs[1:]),
        "Tout": _elements(results),
        "T": _elements(results),
        "output_shapes": tuple(ShapeAttr(each.shape) for each in results),
    }
    kept = {key: value for key, value in attributes.items() if key not in _POSITIONAL}
    return {key: implied[key] for key in form.signature} | kept


def _elements(listed: Sequence[Type]) -> tuple[Type, ...]:
    return tuple(map(types.plain_element, listed))

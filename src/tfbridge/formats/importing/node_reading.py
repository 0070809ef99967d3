"""One node's attributes and types, checked against the signature of its op."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

from tfbridge.dialects.tf import FuncAttr, PlaceholderAttr, ShapeAttr, types
from tfbridge.dialects.tf.op_defs import ArgDef, OpDef
from tfbridge.errors import Error, Unsupported
from tfbridge.formats.attr_values import read_attribute
from tfbridge.formats.importing.options import ImportOptions
from tfbridge.formats.importing.topology import Node
from tfbridge.formats.op_signatures import Signatures, elements_of, has_kind
from tfbridge.ir import UNIT, Attribute, NameLoc, Shape, TensorType, Type, attribute_key, emit

Attributes = dict[str, Attribute]

# These serve TensorFlow's tracer, placer and graph optimizer, and never decide a result.
BOOKKEEPING = frozenset(
    {
        "_acd_function_control_output",
        "_class",
        "_collective_manager_ids",
        "_construction_context",
        "_handle_dtypes",
        "_handle_shapes",
        "_has_manual_control_dependencies",
        "_input_shapes",
        "_lower_using_switch_merge",
        "_noinline",
        "_num_original_outputs",
        "_output_shapes",
        "_read_only_resource_inputs",
        "_stateful_parallelism",
        "_user_specified_name",
    }
)

# The attribute that states the shapes of an op's results.
_SHAPE_ATTRIBUTES = {
    **dict.fromkeys(("Placeholder", "PlaceholderV2", "InfeedDequeue"), "shape"),
    **dict.fromkeys(("Variable", "VariableV2", "TemporaryVariable"), "shape"),
    **dict.fromkeys(("While", "StatelessWhile", "OptionalGetValue"), "output_shapes"),
    **dict.fromkeys(("IteratorGetNext", "IteratorGetNextSync"), "output_shapes"),
    **dict.fromkeys(("MultiDeviceIteratorGetNextFromShard", "UncompressElement"), "output_shapes"),
    "InfeedDequeueTuple": "shapes",
}
_LAST_VERSION_WITHOUT_UNKNOWN_RANK = 21


@dataclass
class TypedNode:
    """A node's attributes and the types of its edges, as its op's signature makes them."""

    definition: OpDef
    attributes: Attributes
    """As the GraphDef has them, with defaults added."""
    inputs: list[Sequence[Type]]
    """The element types of each named input."""
    outputs: list[Sequence[Type]]
    result_types: list[Type]

    @cached_property
    def spans(self) -> dict[str, range]:
        """The numbers of the results that each named output has."""
        spans, start = {}, 0
        for output, elements in zip(self.definition.outputs, self.outputs, strict=True):
            spans[output.name] = range(start, start := start + len(elements))
        return spans


class NodeReader:
    """Reads nodes, and checks each against the signature of its op."""

    def __init__(self, signatures: Signatures, producer: int, options: ImportOptions) -> None:
        self.signatures = signatures
        self._producer = producer
        self._options = options
        self._skipped = BOOKKEEPING if options.for_running else frozenset()
        self._warned: set[tuple[str, str]] = set()

    def read(self, node: Node, bindings: Mapping[str, Attribute]) -> TypedNode | None:
        """None if its op is unknown. `bindings` fill the placeholders of a generic function."""
        attributes = self._attributes(node)
        if bindings:
            attributes = {name: _bound(value, bindings) for name, value in attributes.items()}
        if definition := self.signatures.find(node.op):
            self._complete(node, definition, attributes)
        elif not (definition := self._custom_definition(node, attributes)):
            return None
        inputs = [elements_of(each, attributes) for each in definition.inputs]
        outputs = [elements_of(each, attributes) for each in definition.outputs]
        elements = [element for group in outputs for element in group]
        result_types = self._result_types(node.op, attributes, elements)
        return TypedNode(definition, attributes, inputs, outputs, result_types)

    def _attributes(self, node: Node) -> Attributes:
        stored, attributes = node.proto.attr, {}
        for name in sorted(stored):
            if name not in self._skipped:
                try:
                    attributes[name] = read_attribute(stored[name])
                except Error as error:
                    raise Error(f"in the attribute '{name}', {error}") from None
        return attributes

    def _custom_definition(self, node: Node, attributes: Attributes) -> OpDef | None:
        ask = self._options.custom_op
        if ask is None or (elements := ask(node.op, attributes)) is None:
            return None
        outputs = tuple(ArgDef("", element=each) for each in elements)
        return OpDef(node.op, (), outputs, {}, stateful=False, in_registry=False, declaration=None)

    def _complete(self, node: Node, definition: OpDef, attributes: Attributes) -> None:
        for name, declared in definition.attrs.items():
            if name not in attributes:
                if not declared.has_default:
                    raise Error(f"it lacks the attribute '{name}'")
                if declared.default is not None:
                    attributes[name] = declared.default
            elif not has_kind(attributes[name], declared.kind):
                raise Error(f"the attribute '{name}' must be of the kind {declared.kind}")
            elif attributes[name] is UNIT:
                attributes[name] = ()
        if self._options.for_running and node.op not in self.signatures.functions:
            for name in attributes.keys() - definition.attrs.keys():
                if not name.startswith("_"):
                    self._check_ignorable(node, name, attributes.pop(name))

    def _check_ignorable(self, node: Node, name: str, value: Attribute) -> None:
        """An attribute that our table lacks is either newer than it, or left by some tool."""
        theirs = self.signatures.declared(node.op)
        if theirs and name in theirs.attrs:
            if attribute_key(value) != attribute_key(theirs.attrs[name].default):
                raise Unsupported(
                    f"it sets '{name}', an attribute that is newer than TensorFlow 2.22; "
                    "export the model with that at its default"
                )
        elif (node.op, name) not in self._warned:
            self._warned.add((node.op, name))
            message = f"'{node.op}' has no attribute '{name}'; ignoring it, as TensorFlow does"
            emit("warning", NameLoc(node.name), message)

    def _result_types(self, op: str, attributes: Attributes, elements: list[Type]) -> list[Type]:
        if op in ("Const", "HostConst") and "value" in attributes:
            type = attributes["value"].type
            if [type.element] != elements:
                raise Error(f"its value is a {type}, but its dtype is {elements[0]}")
            return [type]
        if op == "VarHandleOp" and "shape" in attributes:
            held = TensorType(attributes["shape"].shape, attributes["dtype"])
            return [TensorType((), types.ResourceType((held,)))]
        if op in ("TensorListReserve", "EmptyTensorList") and "element_dtype" in attributes:
            held = TensorType(None, attributes["element_dtype"])
            return [TensorType((), types.VariantType((held,)))]
        shapes = self._stated_shapes(op, attributes)
        if len(shapes) != len(elements):
            shapes = [None] * len(elements)
        return list(map(TensorType, shapes, elements))

    def _stated_shapes(self, op: str, attributes: Attributes) -> list[Shape]:
        stated = shapes_in(attributes.get(_SHAPE_ATTRIBUTES.get(op, "")))
        if self._options.trust_output_shapes:
            return shapes_in(attributes.get("_output_shapes")) or stated
        is_old = self._producer <= _LAST_VERSION_WITHOUT_UNKNOWN_RANK
        if stated == [()] and (op == "Variable" or (op == "Placeholder" and is_old)):
            return [None]  # These wrote an unknown shape as an empty one.
        return stated


def shapes_in(attribute: Attribute) -> list[Shape]:
    listed = attribute if isinstance(attribute, tuple) else (attribute,)
    return [each.shape for each in listed if isinstance(each, ShapeAttr)]


def _bound(value: Attribute, bindings: Mapping[str, Attribute]) -> Attribute:
    if isinstance(value, PlaceholderAttr):
        return bindings.get(value.name, value)
    if isinstance(value, FuncAttr):
        return FuncAttr(value.symbol, {k: _bound(v, bindings) for k, v in value.attributes.items()})
    return tuple(_bound(each, bindings) for each in value) if isinstance(value, tuple) else value

"""The op that stands for a node: its name, attributes and location."""

from collections.abc import Callable, Mapping

from tfbridge.dialects import tf_executor
from tfbridge.dialects.tf import FuncAttr, TensorProtoAttr, op_def, types
from tfbridge.dialects.tf.devices import parse_device
from tfbridge.dialects.tf.names import ANONYMOUS
from tfbridge.dialects.tf.variables import qualified_name
from tfbridge.errors import Error
from tfbridge.formats import tensors
from tfbridge.formats.attr_values import opaque_constant
from tfbridge.formats.importing.node_reading import Attributes, TypedNode
from tfbridge.formats.importing.options import ImportOptions
from tfbridge.formats.importing.topology import Node
from tfbridge.formats.protos import Message
from tfbridge.ir import (
    UNIT,
    Attribute,
    DenseArray,
    DenseElements,
    FusedLoc,
    Location,
    NameLoc,
    SymbolRef,
    fuse,
    i32,
)

ImportFunction = Callable[[str, Mapping[str, Attribute]], SymbolRef]

FLOW_OPS = {
    "Switch": tf_executor.SWITCH,
    "Merge": tf_executor.MERGE,
    "Enter": tf_executor.ENTER,
    "Exit": tf_executor.EXIT,
    "NextIteration": tf_executor.SINK,
}
EXECUTOR_OPS = {
    **FLOW_OPS,
    **{f"Ref{op}": name for op, name in FLOW_OPS.items()},
    "_SwitchN": tf_executor.SWITCH_N,
    "LoopCond": tf_executor.LOOP_COND,
    "ControlTrigger": tf_executor.CONTROL_TRIGGER,
}
FUNCTIONAL_OPS = frozenset({"If", "Case", "While"})
_OLD_NAMES = {"Variable": "VariableV2", "PlaceholderV2": "Placeholder", "HostConst": "Const"}


def resource_name(node_name: str, shared_name: str) -> str:
    return node_name if shared_name in ("", ANONYMOUS) else shared_name


def qualified(node_name: str, function: str) -> str:
    return f"{node_name}@{function}" if function else node_name


def origins_of(node: Message) -> tuple[NameLoc, ...]:
    """The nodes that a NodeDef says it was made from."""
    names = (info := node.experimental_debug_info).original_node_names
    functions = [*info.original_func_names, *[""] * len(names)]
    return tuple(map(NameLoc, map(qualified, names, functions)))


def location_of(node: Node, function: str, with_origins: bool) -> Location:
    parts = NameLoc(f"{node.op}:"), NameLoc(qualified(node.name, function))
    origins = origins_of(node.proto) if with_origins else ()
    return fuse([parts[0], *origins, parts[1]]) if origins else FusedLoc(parts)


def full_device_name(device: str) -> str:
    """In the standard spelling, with CPU for a missing type and 0 for a missing number."""
    if not device:
        return ""
    if (name := parse_device(device)) is None:
        raise Error(f"'{device}' is not a device name such as /job:a/task:0/device:CPU:0")
    return str(name._replace(type=name.type or "CPU", id=name.id or 0))


def printable_constant(constant: DenseElements) -> DenseElements | TensorProtoAttr:
    """TensorFlow's own parser takes no `dense<...>` of quantized integers."""
    if not isinstance(constant.type.element, types.QuantizedType):
        return constant
    return opaque_constant(tensors.from_array(constant.array, constant.type.element))


class OpMaker:
    """Chooses the op, and its attributes, for each node."""

    def __init__(self, options: ImportOptions, import_function: ImportFunction) -> None:
        self._options = options
        self._import_function = import_function

    def call(self, node: Node, reading: TypedNode) -> tuple[str, Attributes]:
        """For a node whose op type is a function of the library."""
        attributes = self._attributes(node, reading)
        attributes["f"] = self._import_function(node.op, reading.attributes)
        flag = "_disable_call_shape_inference"
        attributes[flag] = attributes.get(flag) is True and not self._options.for_running
        return "tf.LegacyCall", attributes

    def op(self, node: Node, reading: TypedNode, function: str) -> tuple[str, Attributes]:
        attributes = self._attributes(node, reading)
        if node.op in EXECUTOR_OPS:
            return EXECUTOR_OPS[node.op], attributes
        name = _OLD_NAMES.get(node.op, node.op) if self._options.for_running else node.op
        if (plain := name.removeprefix("Stateless")) in FUNCTIONAL_OPS:
            name, attributes["is_stateless"] = plain, plain != name
            if name == "While" and attributes.get("output_shapes"):
                attributes["shape_invariant"] = UNIT
        if self._options.name_resources and "shared_name" in reading.definition.attrs:
            place = qualified(node.name, function)
            if any(each.is_state for each in reading.definition.outputs):
                attributes["shared_name"] = resource_name(place, attributes.get("shared_name", ""))
                if self._options.for_running and (container := attributes.get("container")):
                    shared_name = qualified_name(container, attributes["shared_name"])
                    attributes |= {"container": "", "shared_name": shared_name}
        if (definition := op_def(name)) and definition.declaration:
            for derived in definition.declaration.derived:
                attributes.pop(derived, None)
            for noun, groups in (("operand", reading.inputs), ("result", reading.outputs)):
                if (key := f"{noun}SegmentSizes") in definition.declaration.properties:
                    attributes[key] = DenseArray(map(len, groups), i32)
        return f"tf.{name}", attributes

    def _attributes(self, node: Node, reading: TypedNode) -> Attributes:
        attributes: Attributes = {}
        for name, value in reading.attributes.items():
            if isinstance(value, FuncAttr):
                if value.name:
                    attributes[name] = self._import_function(value.name, value.attributes)
                    for inner, each in value.attributes.items():
                        attributes[f"{name}.{inner}"] = each
            elif isinstance(value, tuple) and value and isinstance(value[0], FuncAttr):
                functions = [each for each in value if isinstance(each, FuncAttr) and each.name]
                attributes[name] = tuple(
                    self._import_function(f.name, f.attributes) for f in functions
                )
            elif isinstance(value, DenseElements) and not self._options.for_running:
                attributes[name] = printable_constant(value)
            elif name != "_output_shapes":
                attributes[name] = value
        if (device := node.proto.device) or not self._options.for_running:
            attributes["device"] = full_device_name(device)
        return attributes

"""What a GraphDef says beside its attributes: full types, handle data, and a node's origins."""

from collections.abc import Sequence

from tfbridge.dialects.tf import types
from tfbridge.dialects.tf.graph_attributes import FullTypeAttr
from tfbridge.errors import Unsupported
from tfbridge.formats import protos, tensors
from tfbridge.formats.importing.node_ops import origins_of, qualified
from tfbridge.formats.protos import Message
from tfbridge.ir import Attribute, FusedLoc, Location, NameLoc, TensorType, Type

_FULL_TYPE_PREFIX = "TFT_"


def read_full_type(proto: Message) -> FullTypeAttr:
    known = proto.DESCRIPTOR.fields_by_name["type_id"].enum_type.values_by_number
    if proto.type_id not in known:
        raise Unsupported(f"the full type {proto.type_id} is not one that TensorFlow 2.22 defines")
    kind = known[proto.type_id].name.removeprefix(_FULL_TYPE_PREFIX).lower()
    value = getattr(proto, field) if (field := proto.WhichOneof("attr")) else None
    return FullTypeAttr(kind, tuple(map(read_full_type, proto.args)), value)


def full_type_proto(type: Attribute) -> Message:
    if not isinstance(type, FullTypeAttr) or not isinstance(type.value, str | int | None):
        raise Unsupported("a full type is a #tf_type.full_type that holds strings and integers")
    held = {} if type.value is None else {"s" if isinstance(type.value, str) else "i": type.value}
    arguments = map(full_type_proto, type.arguments)
    return protos.FullTypeDef(type_id=_FULL_TYPE_PREFIX + type.kind.upper(), args=arguments, **held)


def read_handle_data(entries: Sequence[Message]) -> tuple[Type, ...]:
    return tuple(tensors.read_type(each.dtype, each.shape) for each in entries)


def handle_data_protos(held: Attribute) -> list[Message]:
    if not isinstance(held, tuple) or not all(isinstance(each, TensorType) for each in held):
        raise Unsupported("handle data is a list of tensor types")
    entries = [protos.DtypeAndShape(dtype=types.enum_from_type(each.element)) for each in held]
    for entry, type in zip(entries, held, strict=True):
        tensors.write_shape(entry.shape, type.shape)
    return entries


def read_location(node: Message, function: str) -> Location:
    """The nodes that it was made from. If it names none, it is marked as its own origin."""
    if not (origins := origins_of(node)):
        return FusedLoc((NameLoc(f"{node.op}:"), NameLoc(qualified(node.name, function))))
    return FusedLoc(origins)


def write_origins(node: Message, location: Location) -> None:
    names = [each.name for each in location.walk() if isinstance(each, NameLoc)]
    if not names or names[0].endswith(":"):
        return
    nodes, _, functions = zip(*(name.partition("@") for name in names), strict=True)
    node.experimental_debug_info.original_node_names.extend(nodes)
    if any(functions):
        node.experimental_debug_info.original_func_names.extend(functions)

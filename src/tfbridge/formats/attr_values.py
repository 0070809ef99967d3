"""AttrValue messages, to and from attributes."""

from collections.abc import Callable

from tfbridge.dialects.tf import FuncAttr, PlaceholderAttr, ShapeAttr, TensorProtoAttr, types
from tfbridge.dialects.tf.attributes import SymbolicShapeAttr, shape_attribute
from tfbridge.errors import Error, InvalidInput, Unsupported
from tfbridge.formats import protos, tensors
from tfbridge.formats.protos import Message
from tfbridge.ir import UNIT, Attribute, DenseElements, SymbolRef, Type, from_bytes, to_bytes

# Older MLIR spells types, shapes and tensors as strings that start with these.
_TYPE_PREFIX, _SHAPE_PREFIX, _TENSOR_PREFIX = "tfdtype$", "tfshape$", "tftensor$"
_TYPE_NUMBERS = {name: number for number, name in types.DATA_TYPE_NAMES.items()}


def type_named(name: str) -> Type:
    """The element type for `DT_FLOAT` or `DT_FLOAT_REF`."""
    if (plain := name.removesuffix("_REF")) not in _TYPE_NUMBERS:
        raise InvalidInput(
            f"'{name}' is not a data type; those are named like DT_FLOAT and DT_INT32"
        )
    element = types.type_from_enum(_TYPE_NUMBERS[plain])
    return element if plain == name else types.RefType(element)


def opaque_constant(tensor: Message) -> TensorProtoAttr:
    text = _TENSOR_PREFIX + protos.to_text(tensor, one_line=True)
    type = tensors.static_type(tensor.dtype, tensor.tensor_shape)
    return TensorProtoAttr(text.encode(), type=type)


def tensor_of(constant: DenseElements | TensorProtoAttr) -> Message:
    """The TensorProto for a constant of either kind."""
    if isinstance(constant, TensorProtoAttr):
        text = from_bytes(constant.data).removeprefix(_TENSOR_PREFIX)
        return protos.parse_text("TensorProto", text, "a tensor_proto attribute")
    if constant.is_splat:
        constant = DenseElements(constant.array.flat[:1].reshape(()), constant.type)
    return tensors.from_array(constant.array, types.without_ref(constant.type.element))


def _read_tensor(tensor: Message) -> Attribute:
    type = tensors.static_type(tensor.dtype, tensor.tensor_shape)
    if not tensors.is_array_element(type.element):
        return opaque_constant(tensor)
    return DenseElements(tensors.to_array(tensor), type)


def _read_shape(shape: Message) -> ShapeAttr:
    return ShapeAttr(None) if shape.unknown_rank else shape_attribute([d.size for d in shape.dim])


def _read_function(function: Message) -> FuncAttr:
    return FuncAttr(SymbolRef(function.name), read_attributes(function.attr))


_READERS: dict[str, Callable[[Message], Attribute]] = {
    "s": from_bytes,
    "i": int,
    "f": float,
    "b": bool,
    "type": types.type_from_enum,
    "shape": _read_shape,
    "tensor": _read_tensor,
    "func": _read_function,
    "placeholder": PlaceholderAttr,
    "list": lambda listed: tuple(
        _READERS[field.name](item) for field, items in listed.ListFields() for item in items
    ),
}


def read_attribute(value: Message) -> Attribute:
    """A function comes as a `FuncAttr`, and no value at all as `UNIT`."""
    field = value.WhichOneof("value")
    return UNIT if field is None else _READERS[field](getattr(value, field))


def read_attributes(values: Message) -> dict[str, Attribute]:
    attributes = {}
    for name in sorted(values):
        if not name:
            raise Error("an attribute has no name")
        try:
            attributes[name] = read_attribute(values[name])
        except Error as error:
            raise type(error)(f"in the attribute '{name}', {error}") from None
    return attributes


def write_attribute(value: Message, attribute: Attribute, *, verbatim: bool = False) -> None:
    """Fills the AttrValue `value`. With `verbatim`, no string is taken for an older spelling."""
    value.Clear()
    if isinstance(attribute, (tuple, list)):
        value.list.SetInParent()
        for field, item in (_encode(each, verbatim) for each in attribute):
            if field == "placeholder":
                raise Unsupported("a list in a GraphDef cannot hold a placeholder")
            getattr(value.list, field).append(item)
    elif attribute is not UNIT:
        field, item = _encode(attribute, verbatim)
        value.CopyFrom(protos.AttrValue(**{field: item}))


def _encode(attribute: Attribute, verbatim: bool = False) -> tuple[str, object]:
    """The field of an AttrValue that holds it, and what goes there."""
    match attribute:
        case bool():
            return "b", attribute
        case int() if -(1 << 63) <= attribute < 1 << 63:
            return "i", int(attribute)
        case float():
            return "f", float(attribute)
        case str():
            return ("s", to_bytes(attribute)) if verbatim else _encode_string(attribute)
        case Type():
            return "type", types.enum_from_type(attribute.element)
        case SymbolicShapeAttr(_, sizes):
            return "shape", protos.TensorShapeProto(dim=[{"size": size} for size in sizes])
        case ShapeAttr(shape):
            tensors.write_shape(proto := protos.TensorShapeProto(), shape)
            return "shape", proto
        case DenseElements() | TensorProtoAttr():
            return "tensor", tensor_of(attribute)
        case PlaceholderAttr(name):
            return "placeholder", name
        case SymbolRef():
            return _encode(FuncAttr(attribute))
        case FuncAttr(symbol, attributes):
            function = protos.NameAttrList(name=symbol.name)
            for name, each in attributes.items():
                write_attribute(function.attr[name], each, verbatim=verbatim)
            return "func", function
    raise Unsupported("a GraphDef has no form for this kind of attribute")


def _encode_string(text: str) -> tuple[str, object]:
    rest = text.partition("$")[2]
    if text.startswith(_TYPE_PREFIX):
        return _encode(type_named(rest))
    if text.startswith(_SHAPE_PREFIX):
        return "shape", protos.parse_text("TensorShapeProto", rest, "a tfshape$ string")
    if text.startswith(_TENSOR_PREFIX):
        return "tensor", protos.parse_text("TensorProto", rest, "a tftensor$ string")
    return "s", to_bytes(text)

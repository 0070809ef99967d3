"""What a node's op type means: a library function, a known op, or one that the file declares."""

from collections.abc import Mapping, Sequence
from functools import cached_property

from tfbridge.dialects.tf import FuncAttr, ShapeAttr, TensorProtoAttr, op_def, types
from tfbridge.dialects.tf.op_defs import ArgDef, AttrDef, OpDef
from tfbridge.errors import Error
from tfbridge.formats.attr_values import read_attribute
from tfbridge.formats.protos import Message
from tfbridge.ir import UNIT, Attribute, DenseElements, Type, spell_attribute

MAX_LIST_LENGTH = 1 << 20
"""Of the inputs or outputs that one attribute counts."""

_CLASSES: dict[str, tuple[type, ...]] = {
    "string": (str,),
    "int": (int,),
    "float": (float,),
    "bool": (bool,),
    "type": (Type,),
    "shape": (ShapeAttr,),
    "tensor": (DenseElements, TensorProtoAttr),
    "func": (FuncAttr,),
}


class Signatures:
    """The signatures of the op types and library functions that a graph may use."""

    def __init__(self, library: Message, declared: Sequence[Message] = ()) -> None:
        """`declared` are the OpDefs that a MetaGraph lists."""
        self.functions: dict[str, Message] = {f.signature.name: f for f in library.function}
        self._declared_protos = declared
        self._found: dict[str, OpDef | None] = {}

    @cached_property
    def _declared(self) -> dict[str, Message]:
        return {each.name: each for each in self._declared_protos}

    def find(self, op_type: str) -> OpDef | None:
        if op_type not in self._found:
            known = None if "." in op_type else op_def(op_type)
            if op_type in self.functions:
                known = read_op_def(self.functions[op_type].signature)
            self._found[op_type] = known if known and known.in_registry else self.declared(op_type)
        return self._found[op_type]

    def is_known_without_file(self, op_type: str) -> bool:
        """Whether the library or our table defines it, so that the file's list is not needed."""
        known = None if "." in op_type else op_def(op_type)
        return op_type in self.functions or (known is not None and known.in_registry)

    def declared(self, op_type: str) -> OpDef | None:
        """The op as the file's own producer knew it."""
        return read_op_def(self._declared[op_type]) if op_type in self._declared else None


def read_op_def(proto: Message) -> OpDef:
    inputs, outputs = (tuple(map(_read_arg, side)) for side in (proto.input_arg, proto.output_arg))
    attrs = {each.name: AttrDef(each.name, each.type, _default_row(each)) for each in proto.attr}
    return OpDef(proto.name, inputs, outputs, attrs, proto.is_stateful, True, None)


def _default_row(attr: Message) -> dict[str, str]:
    if not attr.HasField("default_value"):
        return {}
    return {"default": spell_attribute(read_attribute(attr.default_value))}


def _read_arg(proto: Message) -> ArgDef:
    element = types.type_from_enum(proto.type) if proto.type else None
    is_list = bool(proto.number_attr or proto.type_list_attr)
    type_attr = proto.type_attr or proto.type_list_attr
    return ArgDef(proto.name, is_list, element, type_attr, proto.number_attr, proto.is_ref)


def has_kind(value: Attribute, kind: str) -> bool:
    """Whether it is what an OpDef calls `int`, `list(type)` and so on."""
    if kind.startswith("list("):
        member = kind[len("list(") : -1]
        return value is UNIT or (
            isinstance(value, tuple) and all(has_kind(v, member) for v in value)
        )
    return isinstance(value, _CLASSES.get(kind, object)) and (kind != "int" or type(value) is int)


def elements_of(argument: ArgDef, attributes: Mapping[str, Attribute]) -> Sequence[Type]:
    """The element type of each value that a named input or output stands for."""
    stated = argument.element or attributes.get(argument.type_attr)
    is_mixed = argument.is_list and not argument.number_attr
    if not has_kind(stated, "list(type)" if is_mixed else "type"):
        raise Error(f"nothing gives the data type of '{argument.name}'")
    elements = stated if isinstance(stated, tuple) else () if stated is UNIT else (stated,)
    if argument.is_ref:
        elements = tuple(types.RefType(types.without_ref(each)) for each in elements)
    if not argument.number_attr:
        return elements
    count = attributes.get(argument.number_attr)
    if not isinstance(count, int) or not 0 <= count <= MAX_LIST_LENGTH:
        raise Error(f"'{argument.number_attr}' must be from 0 to {MAX_LIST_LENGTH}, not {count}")
    return elements * count

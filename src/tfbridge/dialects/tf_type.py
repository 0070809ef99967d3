"""The syntax of TensorFlow's types and attributes."""

import re

from tfbridge.dialects.tf import types
from tfbridge.dialects.tf.attributes import FuncAttr, GpuDeviceMetadata, ShapeAttr, shape_attribute
from tfbridge.ir import Dialect, Parser, SymbolRef, TensorType, Type, attribute_parser, type_parser

dialect = Dialect("tf_type")

control = types.NamedType("control")
"""The type of a control edge in the tfg dialect."""
opaque_tensor = types.NamedType("tensor")
"""In a generic tfg function, any number of tensors of any type."""

_SHAPE = re.compile(r"<\s*(\*|(?:\?|-?\d{1,18})(?:\s*x\s*(?:\?|-?\d{1,18}))*|)\s*>")
_CAPABILITY_PART = re.compile(r"(cc_major|cc_minor)\s*=\s*(\d{1,9})")


def register_plain_type(type: Type) -> None:
    """For a type that has no parameters."""
    type_parser(type.text.removeprefix("!"))(lambda _: type)


for _type in (
    *(control, opaque_tensor),
    *(types.string, types.qint8, types.quint8, types.qint16, types.quint16, types.qint32),
    *map(types.RefType, types.REF_NAMES),
):
    register_plain_type(_type)


def _subtypes(p: Parser) -> tuple[Type, ...]:
    if not p.accept("<"):
        return ()
    start, held = p.position, p.types()
    p.expect(">")
    for each in held:
        if not isinstance(each, TensorType) or not types.is_tf_element(each.element):
            raise p.error(f"a handle holds TensorFlow's tensors, which {each} is not", at=start)
    return tuple(held)


@type_parser("tf_type.resource")
def _parse_resource(p: Parser) -> Type:
    return types.ResourceType(_subtypes(p))


@type_parser("tf_type.variant")
def _parse_variant(p: Parser) -> Type:
    return types.VariantType(_subtypes(p))


@attribute_parser("tf_type.shape")
def _parse_shape(p: Parser) -> ShapeAttr:
    text = p.expect_pattern(_SHAPE, "a shape such as <2x?>, <> or <*>")[1]
    sizes = [-1 if size == "?" else int(size) for size in re.findall(r"\?|-?\d+", text)]
    return ShapeAttr(None) if text == "*" else shape_attribute(sizes)


@attribute_parser("tf_type.func")
def _parse_func(p: Parser) -> FuncAttr:
    p.expect("<")
    symbol = SymbolRef("") if p.accept('""') else p.symbol_reference()
    p.expect(",")
    attributes = p.dictionary()
    p.expect(">")
    return FuncAttr(symbol, attributes)


@attribute_parser("tf_type.gpu_device_metadata")
def _parse_gpu_metadata(p: Parser) -> GpuDeviceMetadata:
    start, parts = p.position, {}
    for separator in "<,":
        p.expect(separator)
        part = p.expect_pattern(_CAPABILITY_PART, "cc_major = N or cc_minor = N")
        parts[part[1]] = int(part[2])
    p.expect(">")
    if len(parts) != 2:
        raise p.error("a GPU's metadata needs both cc_major and cc_minor", at=start)
    return GpuDeviceMetadata(**parts)

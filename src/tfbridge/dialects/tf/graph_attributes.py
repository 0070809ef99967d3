"""Attributes that carry pieces of a GraphDef for which MLIR has no form of its own."""

import re
from dataclasses import dataclass

from tfbridge.ir import DialectAttribute, Parser, attribute_parser, spell_attribute
from tfbridge.ir.attributes import TypedAttribute

_HEX = re.compile(r'"0x((?:[0-9A-Fa-f]{2})*+)"')


@dataclass(frozen=True)
class TensorProtoAttr(TypedAttribute):
    """An opaque constant: `tftensor$` and then a TensorProto in text format."""

    data: bytes

    def __str__(self) -> str:
        return f'#tf_type<tensor_proto : "0x{self.data.hex().upper()}"> : {self.type}'


@dataclass(frozen=True)
class PlaceholderAttr(DialectAttribute):
    """In a generic function, stands for the value of one of the function's own attributes."""

    name: str

    def __str__(self) -> str:
        return f"#tf_type.placeholder<{spell_attribute(self.name)}>"


@attribute_parser("tf_type.tensor_proto")
def _parse_tensor_proto(p: Parser) -> TensorProtoAttr:
    p.expect(":")
    return TensorProtoAttr(bytes.fromhex(p.expect_pattern(_HEX, 'bytes as "0x..."')[1]))


@attribute_parser("tf_type.placeholder")
def _parse_placeholder(p: Parser) -> PlaceholderAttr:
    p.expect("<")
    name = p.string()
    p.expect(">")
    return PlaceholderAttr(name)

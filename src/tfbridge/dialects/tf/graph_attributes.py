"""Attributes that carry pieces of a GraphDef for which MLIR has no form of its own."""

from __future__ import annotations

import re
from dataclasses import dataclass
from typing import Any

from tfbridge.ir import (
    Attribute,
    DialectAttribute,
    IntAttr,
    Parser,
    attribute_parser,
    i32,
    spell_attribute,
)
from tfbridge.ir.attributes import TypedAttribute

_HEX = re.compile(r'"0x((?:[0-9A-Fa-f]{2})*+)"')
_FULL_TYPES = re.findall(
    r"\w+",
    """unset var any product named for_each callable tensor array optional literal encoded
    shape_tensor bool uint8 uint16 uint32 uint64 int8 int16 int32 int64 half float double bfloat16
    complex64 complex128 string dataset ragged iterator mutex_lock legacy_variant""",
)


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


@dataclass(frozen=True)
class VersionAttr(DialectAttribute):
    """Which release wrote a graph, and which may read it."""

    producer: int
    min_consumer: int
    bad_consumers: tuple[int, ...] = ()

    def __str__(self) -> str:
        bad = f", bad_consumers = {list(self.bad_consumers)}" if self.bad_consumers else ""
        fields = f"producer = {self.producer}, min_consumer = {self.min_consumer}{bad}"
        return f"#tf_type.version<{fields}>"


def versions_attribute(versions: Any) -> dict[str, Attribute]:
    """A module's `tf.versions`, from a VersionDef or a `VersionAttr`."""
    return {
        "producer": IntAttr(versions.producer, i32),
        "min_consumer": IntAttr(versions.min_consumer, i32),
        "bad_consumers": tuple(IntAttr(each, i32) for each in versions.bad_consumers),
    }


@dataclass(frozen=True)
class FullTypeAttr(DialectAttribute):
    """A FullTypeDef: a type constructor, its arguments, and perhaps a name or a number."""

    kind: str
    arguments: tuple[FullTypeAttr, ...] = ()
    value: Attribute = None

    def _term(self) -> str:
        inner = f"<{', '.join(each._term() for each in self.arguments)}>" if self.arguments else ""
        return self.kind + inner + ("" if self.value is None else f" {spell_attribute(self.value)}")

    def __str__(self) -> str:
        return f"#tf_type.full_type<{self._term()}>"


@attribute_parser("tf_type.tensor_proto")
def _parse_tensor_proto(p: Parser) -> TensorProtoAttr:
    p.expect(":")
    return TensorProtoAttr(bytes.fromhex(p.expect_pattern(_HEX, 'bytes as "0x..."')[1]))


@attribute_parser("tf_type.placeholder")
def _parse_placeholder(p: Parser) -> PlaceholderAttr:
    return PlaceholderAttr(p.enclosed("<", p.string, ">"))


@attribute_parser("tf_type.version")
def _parse_version(p: Parser) -> VersionAttr:
    def field(opening: str, name: str) -> None:
        p.expect(opening)
        p.expect_keyword(name)
        p.expect("=")

    field("<", "producer")
    producer = p.integer()
    field(",", "min_consumer")
    min_consumer, bad_consumers = p.integer(), []
    if p.peek(","):
        field(",", "bad_consumers")
        bad_consumers = p.delimited("[", p.integer, "]")
    p.expect(">")
    return VersionAttr(producer, min_consumer, tuple(bad_consumers))


@attribute_parser("tf_type.full_type")
def _parse_full_type(p: Parser) -> FullTypeAttr:
    def term() -> FullTypeAttr:
        start = p.position
        if (kind := p.identifier("a full type")) not in _FULL_TYPES:
            raise p.error(f"there is no full type '{kind}'", at=start)
        p.descend()
        arguments = p.delimited("<", term, ">") if p.peek("<") else []
        p.ascend()
        value = None if p.peek(",") or p.peek(">") else p.attribute()
        return FullTypeAttr(kind, tuple(arguments), value)

    return p.enclosed("<", term, ">")

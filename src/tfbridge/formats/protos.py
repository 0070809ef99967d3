"""TensorFlow's messages, built from `schema.txt`: `protos.GraphDef()`, `protos.NodeDef(...)`.

They live in a pool of their own, so a program may import TensorFlow as well.
"""

import re
from collections.abc import Sequence
from functools import cache
from pathlib import Path
from typing import Any, TypeAlias

from google.protobuf import any_pb2, descriptor_pb2, descriptor_pool, message_factory
from google.protobuf.message import DecodeError

from tfbridge.dialects.tf.types import DATA_TYPE_NAMES
from tfbridge.errors import Error
from tfbridge.ir import error_at
from tfbridge.ir.locations import FileLoc

Message: TypeAlias = Any
"""The classes are made at run time, where no type checker sees their fields."""

_PACKAGE = "tensorflow"
_WELL_KNOWN = ("Any", "BoolValue", "Int64Value", "StringValue")
_Field = descriptor_pb2.FieldDescriptorProto
_FIELD = re.compile(r"(\d+):(\w+):(?:(\w+)>)?(\w+)(\*?)(?:\|(\w+))?")
_LONGEST_COMPLAINT = 200
# The C++ printer shows the zeros in a map, and writes 1.0 as 1.
_AS_IN_CPP = (
    (r"^( *)(?:arg_attr|resource_arg_unique_id) \{\n(?! *key:)", r"\g<0>\1  key: 0\n"),
    (r"^( *)resource_arg_unique_id \{\n *key: \d+\n(?! *value:)", r"\g<0>\1  value: 0\n"),
    (r"^( *\w+: -?\d+)\.0$", r"\1"),
)


def _set_type(field: Message, name: str) -> None:
    if name.islower():
        field.type = getattr(_Field, f"TYPE_{name.upper()}")
    else:
        field.type_name = f".google.protobuf.{name}" if name in _WELL_KNOWN else name


def _add_field(message: Message, text: str) -> None:
    match = _FIELD.fullmatch(text)
    assert match, text
    number, name, key, type, star, group = match.groups()
    label = _Field.LABEL_REPEATED if star or key else _Field.LABEL_OPTIONAL
    field = message.field.add(name=name, number=int(number), label=label)
    if key:
        entry = message.nested_type.add(name=f"{name.title().replace('_', '')}Entry")
        entry.options.map_entry = True
        _add_field(entry, f"1:key:{key}")
        _add_field(entry, f"2:value:{type}")
        type = f"{message.name}.{entry.name}"
    _set_type(field, type)
    if group:
        if not message.oneof_decl:
            message.oneof_decl.add(name=group)
        field.oneof_index = 0


def _records(text: str) -> list[list[str]]:
    lines = re.sub(r"#.*", "", text).replace("\n ", " ").splitlines()
    return [line.split() for line in lines if line]


def _file(package: str, schema: str, dependencies: Sequence[str]) -> bytes:
    file = descriptor_pb2.FileDescriptorProto(
        name=f"{package}.proto", package=package, syntax="proto3", dependency=dependencies
    )
    for name, *fields in _records(schema):
        if name == "enum":
            enum = file.enum_type.add(name=fields[0])
            for number, label in (each.split(":") for each in fields[1:]):
                enum.value.add(name=label, number=int(number))
        else:
            message = file.message_type.add(name=name)
            for field in fields:
                _add_field(message, field)
    return file.SerializeToString()


@cache
def _pool() -> Any:
    schema = Path(__file__).with_name("schema.txt").read_text("utf-8")
    data_types = [f"{n}:{name} {n + 100}:{name}_REF" for n, name in DATA_TYPE_NAMES.items()]
    schema += f"enum DataType 0:DT_INVALID {' '.join(data_types)}"
    pool: Any = descriptor_pool.DescriptorPool()
    pool.AddSerializedFile(any_pb2.DESCRIPTOR.serialized_pb)
    pool.AddSerializedFile(_file(_PACKAGE, schema, [any_pb2.DESCRIPTOR.name]))
    return pool


def add_package(name: str, schema: Path) -> None:
    """Its messages may hold those here and protobuf's wrappers, and are called `name.Message`."""
    from google.protobuf import wrappers_pb2

    dependencies = [f"{_PACKAGE}.proto", any_pb2.DESCRIPTOR.name, wrappers_pb2.DESCRIPTOR.name]
    _pool().AddSerializedFile(wrappers_pb2.DESCRIPTOR.serialized_pb)
    _pool().AddSerializedFile(_file(f"{_PACKAGE}.{name}", schema.read_text("utf-8"), dependencies))


@cache
def message_class(name: str) -> Any:
    return message_factory.GetMessageClass(_pool().FindMessageTypeByName(f"{_PACKAGE}.{name}"))


def __getattr__(name: str) -> Any:
    try:
        return message_class(name)
    except KeyError:
        raise AttributeError(name) from None


def parse_binary(kind: str, data: bytes, source: object) -> Message:
    """`kind` names the message, and `source` says where the bytes are from."""
    try:
        return message_class(kind).FromString(data)
    except (DecodeError, UnicodeDecodeError):
        raise Error(f"{source} is damaged or cut short: it does not parse as a {kind}") from None


def parse_text(kind: str, text: str, source: object, first_line: int = 1) -> Message:
    from google.protobuf import text_format  # Slow to load, and most models are binary.

    message = message_class(kind)()
    if not text.isascii():  # The library takes bytes that are not UTF-8 only as escapes.
        text = re.sub("[\udc80-\udcff]", lambda stray: f"\\{ord(stray[0]) & 0xFF:o}", text)
    try:
        text_format.Merge(text, message, descriptor_pool=_pool())
    except text_format.ParseError as error:
        line, column = error.GetLine() or 1, error.GetColumn() or 1
        # The library quotes the whole line, which may hold a weight matrix.
        complaint = re.sub(r"^\d+:\d+ : ('.*': )?", "", str(error))[:_LONGEST_COMPLAINT]
        place = FileLoc(str(source), first_line + line - 1, column)
        raise error_at(place, f"this is not a {kind} in text format: {complaint}") from None
    except RecursionError:
        raise Error(f"{source} nests messages too deeply to be a {kind}") from None
    except (ValueError, TypeError, OverflowError) as error:
        raise Error(f"{source} is not a {kind} in text format: {error}") from None
    return message


def to_text(message: Message, *, one_line: bool = False) -> str:
    from google.protobuf import text_format

    text = text_format.MessageToString(
        message, as_utf8=False, as_one_line=one_line, descriptor_pool=_pool()
    )
    for pattern, replacement in () if one_line else _AS_IN_CPP:
        text = re.sub(pattern, replacement, text, flags=re.MULTILINE)
    return text

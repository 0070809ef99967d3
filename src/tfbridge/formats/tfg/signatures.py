"""A FunctionDef without its nodes, to and from the attributes of a `tfg.func`."""

from collections.abc import Callable, Iterable, Mapping
from typing import Any, NamedTuple

import numpy as np

from tfbridge.dialects.tf import types
from tfbridge.errors import Error
from tfbridge.formats import protos
from tfbridge.formats.attr_values import read_attribute, read_attributes, write_attribute
from tfbridge.formats.importing.node_reading import Attributes
from tfbridge.formats.protos import Message
from tfbridge.formats.tfg import metadata
from tfbridge.formats.tfg.bodies import blaming
from tfbridge.ir import UNIT, Attribute, DenseElements, IntAttr, i32

_PREFIX = "tf."
_DECLARED, _GENERIC_ATTRIBUTES = "tfg.func_attrs", "tfg.arg_attrs"
_ID_KEYS, _ID_VALUES = "resource_arg_unique_ids_keys", "resource_arg_unique_ids_values"


class _Field(NamedTuple):
    """A field of a message, which is kept in the attribute `key` if it is set."""

    key: str
    read: Callable[[Any], Attribute] = str
    write: Callable[[Attribute], Any] = lambda value: value


def _flag(key: str) -> _Field:
    return _Field(key, lambda _: UNIT, bool)


def _attr_value(attribute: Attribute) -> Message:
    write_attribute(value := protos.AttrValue(), attribute, verbatim=True)
    return value


def _full_type(key: str) -> _Field:
    return _Field(key, metadata.read_full_type, metadata.full_type_proto)


_FUNCTION = {
    "name": _Field("sym_name"),
    "description": _Field("description"),
    "summary": _Field("tfg.summary"),
    "is_stateful": _flag("is_stateful"),
    **{
        field: _flag(f"tfg.{field}")
        for field in (
            "is_aggregate",
            "is_commutative",
            "is_distributed_communication",
            "allows_uninitialized_input",
        )
    },
}
_ATTRIBUTE = {
    "type": _Field("function_type"),
    "description": _Field("description"),
    "default_value": _Field("default_value", read_attribute, _attr_value),
    "allowed_values": _Field("allowed_values", read_attribute, _attr_value),
}
_ARGUMENT = {
    "name": _Field("tfg.name"),
    "description": _Field("tfg.description"),
    "is_ref": _flag("tfg.is_ref"),
    "handle_data": _Field(
        "tfg.handle_data", metadata.read_handle_data, metadata.handle_data_protos
    ),
    "experimental_full_type": _full_type("tfg.full_type"),
}
_GENERIC_ARGUMENT = _ARGUMENT | {
    "experimental_full_type": _full_type("tfg.experimental_full_type"),
    "type": _Field("tfg.type", types.type_from_enum, types.enum_from_type),
    **{field: _Field(f"tfg.{field}") for field in ("type_attr", "number_attr", "type_list_attr")},
}


def _read(proto: Message, fields: Mapping[str, _Field]) -> Attributes:
    present = ((fields.get(field.name), value) for field, value in proto.ListFields())
    return {field.key: field.read(value) for field, value in present if field}


def _message(kind: str, attributes: Attributes, fields: Mapping[str, _Field]) -> Message:
    values = {name: f.write(attributes[f.key]) for name, f in fields.items() if f.key in attributes}
    return protos.message_class(kind)(**values)


def _prefixed(values: Message) -> Attributes:
    return {_PREFIX + name: value for name, value in read_attributes(values).items()}


def _unprefixed(attributes: Attributes) -> Attributes:
    return {k.removeprefix(_PREFIX): v for k, v in attributes.items() if k.startswith(_PREFIX)}


def write_attributes(values: Message, attributes: Attributes) -> None:
    """Fills a map of AttrValues."""
    for name, attribute in attributes.items():
        with blaming(f"the attribute '{name}'"):
            write_attribute(values[name], attribute, verbatim=True)


def read_function(function: Message) -> Attributes:
    attributes = _read(function.signature, _FUNCTION) | _prefixed(function.attr)
    if declared := function.signature.attr:
        attributes[_DECLARED] = {each.name: _read_declared(each) for each in declared}
    if ids := sorted(function.resource_arg_unique_id.items()):
        columns = np.array(ids, np.uint32).astype(np.int32).T
        attributes |= dict(zip((_ID_KEYS, _ID_VALUES), map(DenseElements, columns), strict=True))
    return attributes


def _read_declared(declared: Message) -> Attributes:
    if not declared.name:
        raise Error("it declares an attribute with no name")
    minimum = {"minimum": IntAttr(declared.minimum, i32)} if declared.has_minimum else {}
    return _read(declared, _ATTRIBUTE) | minimum


def write_function(function: Message, attributes: Attributes) -> None:
    function.signature.MergeFrom(_message("OpDef", attributes, _FUNCTION))
    write_attributes(function.attr, _unprefixed(attributes))
    for name, facts in _dictionary(attributes.get(_DECLARED, {}), _DECLARED).items():
        declared = function.signature.attr.add(name=name)
        declared.MergeFrom(_message("AttrDef", _dictionary(facts, name), _ATTRIBUTE))
        if "minimum" in facts:
            declared.has_minimum, declared.minimum = True, facts["minimum"]
    keys, values = (_ids(attributes, key) for key in (_ID_KEYS, _ID_VALUES))
    if len(keys) != len(values):
        raise Error(f"{_ID_KEYS} and {_ID_VALUES} differ in length")
    function.resource_arg_unique_id.update(dict(zip(keys, values, strict=True)))


def _dictionary(value: Attribute, name: str) -> Attributes:
    if not isinstance(value, dict):
        raise Error(f"'{name}' must be a dictionary")
    return value


def _ids(attributes: Attributes, key: str) -> list[int]:
    if (ids := attributes.get(key)) is None:
        return []
    if not isinstance(ids, DenseElements) or ids.type.element is not i32:
        raise Error(f"{key} must be a tensor of i32")
    return list(map(int, ids.array.astype(np.uint32).flat))


def without_positions(attributes: Attributes) -> Attributes:
    """Without what refers to a function's arguments by position."""
    stale = ("tf._input_shapes", _ID_KEYS, _ID_VALUES)
    return {key: value for key, value in attributes.items() if key not in stale}


def read_results(results: Iterable[Message], generic: bool) -> list[Attributes]:
    return [_read(each, _GENERIC_ARGUMENT if generic else _ARGUMENT) for each in results]


def read_arguments(function: Message, generic: bool) -> list[Attributes]:
    arguments = read_results(function.signature.input_arg, generic)
    for number, attributes in enumerate(arguments):
        if number in function.arg_attr:
            more = function.arg_attr[number].attr
            attributes |= (
                {_GENERIC_ATTRIBUTES: read_attributes(more)} if generic else _prefixed(more)
            )
    return arguments


def argument_proto(attributes: Attributes, generic: bool) -> Message:
    """For a result too."""
    return _message("ArgDef", attributes, _GENERIC_ARGUMENT if generic else _ARGUMENT)


def write_argument_attributes(function: Message, number: int, attributes: Attributes) -> None:
    generic = _dictionary(attributes.get(_GENERIC_ATTRIBUTES, {}), _GENERIC_ATTRIBUTES)
    if more := generic | _unprefixed(attributes):
        write_attributes(function.arg_attr[number].attr, more)

"""An op's operands, results and attributes, under the names that the op table gives them."""

from collections.abc import Sequence
from typing import Any, TypeVar

from tfbridge.dialects.tf.op_defs import ArgDef, OpDef, op_def
from tfbridge.dialects.tf.types import plain_element
from tfbridge.ir import Attribute, Operation

T = TypeVar("T")


def definition_of(op: Operation) -> OpDef:
    if (found := op_def(op.name)) is None:
        raise op.error("is not an op that TensorFlow 2.22 defines")
    return found


def list_lengths(op: Operation, arguments: Sequence[ArgDef], noun: str) -> list[int]:
    """How many values each of the arguments has. `noun` is "operand" or "result"."""
    total = len(op.operands if noun == "operand" else op.results)
    lists = [argument for argument in arguments if argument.is_list]
    stated = op.attributes.get(f"{noun}SegmentSizes")
    if isinstance(stated, tuple) and len(stated) == len(arguments):
        lengths = list(stated)
    else:
        known = {each: _stored_length(op, each) for each in lists} if len(lists) > 1 else {}
        fixed = {each: length for each, length in known.items() if length is not None}
        spare = total - (len(arguments) - len(lists)) - sum(fixed.values())
        share = max(spare, 0) // max(len(lists) - len(fixed), 1)
        lengths = [fixed.get(each, share) if each.is_list else 1 for each in arguments]
    if sum(lengths) != total:
        names = ", ".join(each.name + "..." * each.is_list for each in arguments)
        raise op.error(f"takes the {noun}s ({names}), which its {total} do not match")
    return lengths


def _stored_length(op: Operation, argument: ArgDef) -> int | None:
    stored = op.attributes.get(argument.number_attr or argument.type_attr)
    if isinstance(stored, tuple):
        return len(stored)
    return stored if isinstance(stored, int) else None


def group(op: Operation, arguments: Sequence[ArgDef], items: Sequence[T], noun: str) -> list[Any]:
    """One entry for each argument: an item, or a list of items."""
    grouped: list[Any] = []
    start = 0
    for argument, length in zip(arguments, list_lengths(op, arguments, noun), strict=True):
        grouped.append(list(items[start : start + length]) if argument.is_list else items[start])
        start += length
    return grouped


def named_operands(op: Operation) -> dict[str, Any]:
    """Each is a `Value`, or a list of them."""
    inputs = definition_of(op).inputs
    grouped = group(op, inputs, op.operands, "operand")
    return {argument.name: entry for argument, entry in zip(inputs, grouped, strict=True)}


def named_results(op: Operation) -> dict[str, Any]:
    outputs = definition_of(op).outputs
    grouped = group(op, outputs, op.results, "result")
    return {argument.name: entry for argument, entry in zip(outputs, grouped, strict=True)}


def attribute(op: Operation, name: str) -> Attribute:
    """What the types imply, or else the stored value, or else the default."""
    definition = op_def(op.name)
    if definition is not None and name in definition.structural_attrs:
        return _from_types(op, definition, name)
    if name in op.attributes:
        return op.attributes[name]
    if definition is not None and name in definition.attrs and definition.attrs[name].has_default:
        return definition.attrs[name].default
    raise op.error(f"lacks the attribute '{name}'")


def attribute_or(op: Operation, name: str, otherwise: Attribute) -> Attribute:
    """For an attribute that only some ops of a family have."""
    return attribute(op, name) if name in definition_of(op).attrs else otherwise


def all_attributes(op: Operation) -> dict[str, Attribute]:
    """Those that its kind of op stores, with the defaults of any that it leaves out."""
    return {
        name: attribute(op, name) for name in definition_of(op).attrs if name in op.spec.properties
    }


def _from_types(op: Operation, definition: OpDef, name: str) -> Attribute:
    for arguments, named in (
        (definition.inputs, named_operands),
        (definition.outputs, named_results),
    ):
        for argument in arguments:
            if name == argument.number_attr:
                return len(named(op)[argument.name])
            if name == argument.type_attr:
                entry = named(op)[argument.name]
                if argument.is_list and not argument.number_attr:
                    return tuple(plain_element(value.type) for value in entry)
                if entry:
                    return plain_element((entry[0] if argument.is_list else entry).type)
    return op.attributes.get(name, definition.attrs[name].default)

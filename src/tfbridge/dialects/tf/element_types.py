"""Holds an op to the element types that the op table gives its operands and results."""

from collections.abc import Iterator
from typing import NamedTuple

from tfbridge.dialects.tf.arguments import group
from tfbridge.dialects.tf.op_defs import ArgDef, OpDef
from tfbridge.dialects.tf.types import plain_element
from tfbridge.ir import CompileError, IntegerType, Operation, TensorType, Type

# TensorFlow's dialect lets the incoming gradient be float32 beside activations of fewer bits.
_OWN_PRECISION = {("FusedBatchNormGradV2", "y_backprop"), ("FusedBatchNormGradV3", "y_backprop")}


class _Use(NamedTuple):
    """A value that stands for an argument, or for the item at `position` of a list."""

    noun: str
    argument: ArgDef
    position: int
    type: Type

    def __str__(self) -> str:
        return f"the {self.noun} '{self.argument.name}'"


def verify_element_types(op: Operation, definition: OpDef) -> None:
    """Each has a type that it allows, and those that share a type attribute have the same one."""
    first_uses: dict[tuple[str, int], _Use] = {}
    for use in _uses(op, definition):
        argument, element = use.argument, plain_element(use.type)
        variable = definition.attrs.get(argument.type_attr)
        allowed = (argument.element,) if argument.element else variable and variable.allowed
        if allowed and element not in allowed:
            wanted = " or ".join(map(str, allowed))
            raise op.error(f"needs {use} to be a tensor of {wanted}, not {use.type}")
        if variable and _is_tied(definition, argument):
            position = 0 if argument.number_attr else use.position
            first = first_uses.setdefault((variable.name, position), use)
            if plain_element(first.type) is not element:
                raise op.error(
                    f"needs one element type for {first} and {use}, "
                    f"but has {first.type} and {use.type}"
                )


def _is_tied(definition: OpDef, argument: ArgDef) -> bool:
    """As in TensorFlow's dialect, operands that only hold indices may differ in width."""
    if (definition.name, argument.name) in _OWN_PRECISION:
        return False
    allowed = definition.attrs[argument.type_attr].allowed
    is_index = bool(allowed) and all(isinstance(each, IntegerType) for each in allowed or ())
    return not is_index or any(each.type_attr == argument.type_attr for each in definition.outputs)


def _uses(op: Operation, definition: OpDef) -> Iterator[_Use]:
    for noun, arguments, types in (
        ("operand", definition.inputs, op.operand_types),
        ("result", definition.outputs, op.result_types),
    ):
        try:
            entries = group(op, arguments, types, noun)
        except CompileError:
            continue  # Counts are for the op's declaration to judge, which may allow others.
        for argument, entry in zip(arguments, entries, strict=True):
            for position, type in enumerate(entry if argument.is_list else [entry]):
                if isinstance(type, TensorType):
                    yield _Use(noun, argument, position, type)

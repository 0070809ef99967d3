"""The `@main` that calls one function, with state in the same place however the function takes it.

A variable may be a handle inside, a resource argument, or an argument and a result that a pass has
promoted. Here it is a named variable, or else an input with an output for its final value.
"""

from typing import NamedTuple

from tfbridge.dialects import func, tf, tf_saved_model
from tfbridge.dialects.tf import calls
from tfbridge.dialects.tf.names import ALIASING_OUTPUT
from tfbridge.dialects.tf.variables import (
    READ,
    RESOURCE_NAME,
    assign,
    local_variable,
    named_variable,
    read,
)
from tfbridge.errors import Unsupported
from tfbridge.formats.stored_model import StoredSignature
from tfbridge.ir import Builder, Operation, TensorType, Type, Value


class Ports(NamedTuple):
    """The inputs and outputs of `@main`, which returns the outputs and then the final values."""

    inputs: dict[str, TensorType]
    outputs: list[str]
    updated: list[int]
    """The numbers of the inputs that are variables, and have a final value."""


def harness(main: Operation, signature: StoredSignature, function: Operation | None) -> Ports:
    """Edits the imported `main`, which calls `function`."""
    names, outputs = list(signature.inputs), list(signature.outputs)
    if function is None:
        return Ports({key: each.type for key, each in signature.inputs.items()}, outputs, [])
    bound = tf_saved_model.bound_inputs(function)
    marks = [each for n, each in enumerate(func.argument_attributes(function)) if n not in bound]
    end = main.body.terminator
    start, finish = Builder.at_start(main.body), Builder.before(end)
    results: dict[int, Value] = dict(enumerate(end.operands))
    finals: dict[Value, Value] = {}
    named = set()
    for argument, mark, name in zip(main.body.arguments, marks, names, strict=True):
        final = results.pop(int(mark.get(ALIASING_OUTPUT, -1)), None)
        is_handle = tf.is_resource(argument.type)
        held = _held(argument, function, name) if is_handle else argument.type
        if RESOURCE_NAME in mark:
            handle = named_variable(start, mark[RESOURCE_NAME], held)
            argument.replace_uses(handle if is_handle else read(start, handle))
            named.add(argument.index)
            if final is not None:
                assign(finish, handle, final)
        elif is_handle:
            handle = local_variable(start, held)
            argument.replace_uses(calls.cast(start, handle, argument.type))
            argument.type = held
            assign(start, handle, argument)
            finals[argument] = read(finish, handle)
        elif final is not None:
            finals[argument] = final
    for number, mark in enumerate(func.result_attributes(function)):
        if RESOURCE_NAME in mark and (value := results.pop(number, None)) is not None:
            assign(finish, named_variable(finish, mark[RESOURCE_NAME], value.type), value)
    end.set_operands([*results.values(), *finals.values()])
    func.erase_arguments(main, named)
    func.refresh_type(main)
    kept = [name for number, name in enumerate(names) if number not in named]
    types = [each for each in main.body.argument_types if isinstance(each, TensorType)]
    inputs = dict(zip(kept, types, strict=True))
    return Ports(inputs, [outputs[n] for n in results], [each.index for each in finals])


def _held(handle: Value, function: Operation, name: str) -> Type:
    """What a resource argument holds: as its type says, or else as the function reads it."""
    if (held := tf.subtype(handle.type)) is not None:
        return held
    for user in function.body.arguments[handle.index].users:
        if user.name == READ:
            return user.result.type
    raise Unsupported(f"the input '{name}' is a resource that does not say what it holds")

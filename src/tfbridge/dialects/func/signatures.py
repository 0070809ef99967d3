"""Making functions and editing their signatures. Call sites are the caller's to update."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from itertools import chain, repeat

from tfbridge.ir import (
    UNKNOWN,
    Attribute,
    Block,
    BlockArgument,
    FunctionType,
    Location,
    Operation,
    Region,
    Type,
    Value,
    lookup_symbol,
)

FUNC, CALL, RETURN = "func.func", "func.call", "func.return"
VISIBILITIES = ("public", "private", "nested")

Attributes = Mapping[str, Attribute]


def new_function(
    name: str,
    inputs: Iterable[Type],
    results: Iterable[Type] = (),
    *,
    private: bool = False,
    location: Location = UNKNOWN,
) -> Operation:
    """Detached, with an entry block that has no ops yet."""
    signature = FunctionType(tuple(inputs), tuple(results))
    attributes = {"sym_name": name, "function_type": signature}
    if private:
        attributes["sym_visibility"] = "private"
    body = Region(Block(signature.inputs))
    return Operation(FUNC, attributes=attributes, regions=[body], location=location)


def has_body(function: Operation) -> bool:
    return bool(function.regions[0].blocks)


def functions(module: Operation) -> list[Operation]:
    """Those directly in `module` that have a body."""
    return [op for op in module.body if op.name == FUNC and has_body(op)]


def function_type(function: Operation) -> FunctionType:
    signature: FunctionType = function.attributes["function_type"]
    return signature


def refresh_type(function: Operation) -> None:
    """Makes the signature say what the entry block takes and what is returned."""
    ends = [block.last for block in function.regions[0].blocks]
    returned = next((end.operand_types for end in ends if end and end.name == RETURN), None)
    results = function_type(function).results if returned is None else tuple(returned)
    function.attributes["function_type"] = FunctionType(
        tuple(function.body.argument_types), results
    )


def argument_attributes(function: Operation) -> Sequence[Attributes]:
    """One dictionary for each argument."""
    return function.attributes.get("arg_attrs") or ({},) * len(function_type(function).inputs)


def result_attributes(function: Operation) -> Sequence[Attributes]:
    """One dictionary for each result."""
    return function.attributes.get("res_attrs") or ({},) * len(function_type(function).results)


def set_argument_attributes(function: Operation, attributes: Iterable[Attributes]) -> None:
    _store(function, "arg_attrs", tuple(attributes))


def set_result_attributes(function: Operation, attributes: Iterable[Attributes]) -> None:
    _store(function, "res_attrs", tuple(attributes))


def mark_arguments(function: Operation, name: str, values: Iterable[Attribute | None]) -> None:
    """Gives the first arguments the attribute `name`, but for those whose value is None."""
    set_argument_attributes(function, _marked(argument_attributes(function), name, values))


def mark_results(function: Operation, name: str, values: Iterable[Attribute | None]) -> None:
    set_result_attributes(function, _marked(result_attributes(function), name, values))


def _marked(
    given: Sequence[Attributes], name: str, values: Iterable[Attribute]
) -> list[Attributes]:
    pairs = zip(given, chain(values, repeat(None)), strict=False)
    return [each if value is None else {**each, name: value} for each, value in pairs]


def _store(function: Operation, key: str, dictionaries: tuple[Attributes, ...]) -> None:
    if any(dictionaries):
        function.attributes[key] = dictionaries
    else:
        function.attributes.pop(key, None)


def add_argument(
    function: Operation, type: Type, attributes: Attributes | None = None
) -> BlockArgument:
    set_argument_attributes(function, [*argument_attributes(function), attributes or {}])
    signature = function_type(function)
    function.attributes["function_type"] = FunctionType(
        (*signature.inputs, type), signature.results
    )
    return function.body.add_argument(type)


def add_result(function: Operation, value: Value, attributes: Attributes | None = None) -> None:
    """For a function of one block."""
    set_result_attributes(function, [*result_attributes(function), attributes or {}])
    function.body.terminator.append_operand(value)
    refresh_type(function)


def erase_arguments(function: Operation, numbers: Collection[int]) -> None:
    """They must be unused."""
    gone, attributes = set(numbers), argument_attributes(function)
    kept = [argument for argument in function.body.arguments if argument.index not in gone]
    set_argument_attributes(function, [attributes[argument.index] for argument in kept])
    function.body.set_arguments(kept)
    refresh_type(function)


def erase_results(function: Operation, numbers: Collection[int]) -> None:
    gone, attributes = set(numbers), result_attributes(function)
    kept = [number for number in range(len(attributes)) if number not in gone]
    set_result_attributes(function, [attributes[number] for number in kept])
    for block in function.regions[0].blocks:
        if (end := block.terminator).name == RETURN:
            end.set_operands([end.operands[number] for number in kept])
    refresh_type(function)


def main_of(module: Operation) -> Operation:
    """For a module that is known to have a `@main`."""
    main = lookup_symbol(module, "main")
    assert main is not None
    return main

"""The rules for the dialect's attributes: on modules, functions, arguments and results."""

from collections.abc import Hashable

from tfbridge.dialects.builtin import MODULE
from tfbridge.dialects.func import FUNC, argument_attributes, function_type, result_attributes
from tfbridge.dialects.func.ops import (
    argument_attribute_verifier,
    result_attribute_verifier,
    verify_signature,
)
from tfbridge.dialects.tf_saved_model.structure import (
    ASSET,
    BOUND_INPUT,
    EXPORTED_NAMES,
    GLOBAL_TENSOR,
    INDEX_PATH,
    INIT_OP,
    INITIALIZER_TYPE,
    RESTORE_OP,
    SEMANTICS,
    SESSION_INITIALIZER,
    UNDER_CONSTRUCTION,
    bound_input_type,
    exported_names,
    has_semantics,
    is_exported,
)
from tfbridge.errors import did_you_mean
from tfbridge.ir import (
    Attribute,
    Operation,
    SymbolRef,
    TensorType,
    attribute_key,
    attribute_verifier,
    is_public,
    lookup_symbol,
    symbol_uses,
)
from tfbridge.ir.symbols import may_hide_symbols

_OP_ATTRIBUTES = (SEMANTICS, UNDER_CONSTRUCTION, EXPORTED_NAMES, INITIALIZER_TYPE)


@attribute_verifier("tf_saved_model.*")
def _verify_known(op: Operation, name: str) -> None:
    if name not in _OP_ATTRIBUTES:
        raise op.error(f"has the unknown attribute {name}{did_you_mean(name, _OP_ATTRIBUTES)}")


@attribute_verifier(INITIALIZER_TYPE)
def _verify_initializer_type(op: Operation, name: str) -> None:
    if op.name != FUNC:
        raise op.error(f"has {name}, which is for functions")
    if op.attributes[name] not in (RESTORE_OP, INIT_OP):
        raise op.error(f'needs "{RESTORE_OP}" or "{INIT_OP}" as its {name}')


@attribute_verifier(EXPORTED_NAMES)
def _verify_exported(op: Operation, name: str) -> None:
    if op.name not in (FUNC, GLOBAL_TENSOR):
        raise op.error(f"has {name}, which is for functions and global tensors")
    names = op.attributes[name]
    if not isinstance(names, tuple) or not all(isinstance(each, str) for each in names):
        raise op.error(f"needs a list of strings as its {name}")
    if op.parent_op is None or not has_semantics(op.parent_op):
        raise op.error(f"has {name}, so it belongs directly inside a module with {SEMANTICS}")
    if op.name == FUNC:
        _verify_exported_signature(op, UNDER_CONSTRUCTION in op.parent_op.attributes)


def _verify_exported_signature(function: Operation, unfinished: bool) -> None:
    bound: set[Hashable] = set()
    for number, attributes in enumerate(argument_attributes(function)):
        if BOUND_INPUT in attributes:
            if (symbol := attribute_key(attributes[BOUND_INPUT])) in bound and not unfinished:
                raise function.error(f"binds argument {number} to the same symbol as another")
            bound.add(symbol)
        elif INDEX_PATH in attributes:
            if bound:
                raise function.error(f"has argument {number}, a plain input, after a bound one")
        elif "tf.resource_name" not in attributes:
            raise function.error(f"needs {INDEX_PATH} or {BOUND_INPUT} on argument {number}")
        elif not unfinished:
            raise function.error(
                f"names argument {number} by tf.resource_name, which needs {UNDER_CONSTRUCTION}"
            )
    for number, attributes in enumerate(result_attributes(function)):
        if INDEX_PATH not in attributes:
            raise function.error(f"is exported, so it needs {INDEX_PATH} on result {number}")


@argument_attribute_verifier("tf_saved_model.*")
def _verify_argument(function: Operation, number: int, name: str) -> None:
    value = argument_attributes(function)[number][name]
    if name != BOUND_INPUT:
        _verify_index_path(function, f"argument {number}", name, value)
        return
    if not isinstance(value, SymbolRef) or value.nested:
        raise function.error(f"needs a symbol as the {name} of argument {number}")
    if (symbol := lookup_symbol(function, value)) is None:
        raise function.error(f"binds argument {number} to @{value.name}, which is not defined")
    has_type = isinstance(symbol.attributes.get("type"), TensorType)  # Or else it fails itself.
    if symbol.name == ASSET or (symbol.name == GLOBAL_TENSOR and has_type):
        actual, wanted = function_type(function).inputs[number], bound_input_type(symbol)
        if actual is not wanted:
            raise function.error(f"takes @{value.name} as {actual}, but it comes as {wanted}")


@result_attribute_verifier("tf_saved_model.*")
def _verify_result(function: Operation, number: int, name: str) -> None:
    _verify_index_path(
        function, f"result {number}", name, result_attributes(function)[number][name]
    )


def _verify_index_path(function: Operation, place: str, name: str, path: Attribute) -> None:
    if name != INDEX_PATH:
        raise function.error(f"has {name} on {place}, where it means nothing")
    if not isinstance(path, tuple) or not all(type(step) in (str, int) for step in path):
        raise function.error(f"needs a list of strings and 64-bit integers as the path of {place}")


@attribute_verifier(SEMANTICS)
def _verify_module(module: Operation, name: str) -> None:
    if module.name != MODULE:
        raise module.error(f"has {name}, which is for modules")
    functions = [op for op in module.body if op.name == FUNC]
    # A module is checked before its contents, so their signatures may still be anything.
    for function in functions:
        verify_signature(function)
    _verify_unique_exports(module)
    for function in functions:
        _verify_visibility(function)
    listings = [op for op in module.body if op.name == SESSION_INITIALIZER]
    if len(listings) > 1:
        raise listings[1].error("is the module's second", "list all initializers in one")
    _verify_exports_unused(module)
    _verify_one_initializer_per_type(module)


def _verify_unique_exports(module: Operation) -> None:
    seen: set[str] = set()
    for op in module.body:
        if EXPORTED_NAMES in op.attributes:
            _verify_exported(op, EXPORTED_NAMES)
            for name in exported_names(op):
                if name in seen:
                    raise op.error(f"is exported as '{name}', a name that is already taken")
                seen.add(name)


def _verify_visibility(function: Operation) -> None:
    if is_exported(function):
        if not is_public(function):
            raise function.error("is exported, so it must be public")
        return
    if is_public(function):
        raise function.error("is not exported, so it must be private")
    annotated = (*argument_attributes(function), *result_attributes(function))
    if any(INDEX_PATH in each or BOUND_INPUT in each for each in annotated):
        raise function.error(f"is not exported, so it can have no {INDEX_PATH} or {BOUND_INPUT}")


def _verify_exports_unused(module: Operation) -> None:
    if hiding := next(filter(may_hide_symbols, module.walk()), None):
        raise module.error(f"holds '{hiding.name}', inside which the uses of symbols are unknown")
    for user, reference in symbol_uses(module):
        target = lookup_symbol(user, reference)
        if (
            target
            and target.name == FUNC
            and is_exported(target)
            and user.name != SESSION_INITIALIZER
        ):
            note = "move its body to a private function, and call that from both"
            raise user.error(f"refers to @{reference.name}, which is exported", note)


def _verify_one_initializer_per_type(module: Operation) -> None:
    seen: set[str] = set()
    for op in module.body:
        if isinstance(type := op.attributes.get(INITIALIZER_TYPE), str):
            if type in seen:
                raise op.error(f"is a second initializer of the type {type}")
            seen.add(type)

"""The ops of the `func` dialect and their rules."""

from collections.abc import Callable

from tfbridge.dialects.func.signatures import (
    CALL,
    FUNC,
    RETURN,
    VISIBILITIES,
    argument_attributes,
    function_type,
    has_body,
    result_attributes,
)
from tfbridge.ir import (
    Dialect,
    FunctionType,
    MultiHook,
    Operation,
    SymbolRef,
    is_public,
    lookup_symbol,
    spell_types,
    verifier,
)
from tfbridge.ir.registry import find_dialect

argument_attribute_verifier = MultiHook[Callable[[Operation, int, str], None]]()
"""Checks an attribute on an argument: (function, argument number, name). Keyed by that name."""
result_attribute_verifier = MultiHook[Callable[[Operation, int, str], None]]()
"""The same for results."""

dialect = Dialect("func")
dialect.declare(
    "func",
    operands=0,
    results=0,
    regions=1,
    properties="sym_name sym_visibility function_type arg_attrs res_attrs no_inline",
    isolated=True,
    default_dialect="func",
)
dialect.declare("call", properties="callee arg_attrs res_attrs no_inline")
dialect.declare("return", results=0, terminator=True, pure=True, parents=(FUNC,))


@verifier(FUNC)
def verify_signature(op: Operation) -> None:
    op.required("sym_name", str)
    signature = op.required("function_type", FunctionType)
    if op.attributes.get("sym_visibility", "public") not in VISIBILITIES:
        raise op.error("must be public, private or nested")
    if not has_body(op) and is_public(op):
        raise op.error("has no body, so it must be private")
    if has_body(op) and tuple(op.body.argument_types) != signature.inputs:
        raise op.error(
            f"has the type {signature}, but takes ({spell_types(op.body.argument_types)})"
        )
    for noun, dictionaries in (
        ("argument", argument_attributes(op)),
        ("result", result_attributes(op)),
    ):
        count = len(signature.inputs if noun == "argument" else signature.results)
        well_formed = isinstance(dictionaries, tuple) and len(dictionaries) == count
        if not well_formed or not all(isinstance(each, dict) for each in dictionaries):
            raise op.error(f"needs one dictionary of attributes for each {noun}")


@verifier(FUNC)
def _verify_dialect_attributes(op: Operation) -> None:
    for noun, dictionaries, hook in (
        ("argument", argument_attributes(op), argument_attribute_verifier),
        ("result", result_attributes(op), result_attribute_verifier),
    ):
        for number, dictionary in enumerate(dictionaries):
            for name in dictionary:
                if "." not in name:
                    raise op.error(f"has '{name}' on {noun} {number}, with no dialect's prefix")
                find_dialect(name.partition(".")[0])  # Loading it registers its checks.
                for check in hook.all(name):
                    check(op, number, name)


@verifier(RETURN)
def _verify_return(op: Operation) -> None:
    assert op.parent_op is not None
    promised = function_type(op.parent_op).results
    if tuple(op.operand_types) != promised:
        returned = spell_types(op.operand_types)
        raise op.error(f"returns ({returned}), but its function promises ({spell_types(promised)})")


@verifier(CALL)
def _verify_call(op: Operation) -> None:
    reference = op.required("callee", SymbolRef)
    callee = lookup_symbol(op, reference)
    if callee is None or callee.name != FUNC:
        raise op.error(f"calls @{reference.name}, but no function has that name")
    used = FunctionType(tuple(op.operand_types), tuple(op.result_types))
    if used is not (declared := callee.attributes.get("function_type")):
        raise op.error(f"has the type {used}, but @{reference.name} has {declared}")

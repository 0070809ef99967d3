"""Inlining of MLIR that a graph carries as the text of an attribute."""

from collections.abc import Sequence

from tfbridge.dialects import func, tf
from tfbridge.dialects.tf import calls
from tfbridge.dialects.tf.names import MAIN
from tfbridge.ir import (
    Builder,
    CompileError,
    Operation,
    SymbolRef,
    Type,
    for_each,
    function_pass,
    parse_module,
    rename_symbol,
    replace_symbol_uses,
    spell_types,
    symbol_name,
    symbol_table,
    unique_symbol_name,
    verify,
)


@function_pass("tf-materialize-passthrough-op")
def materialize_passthrough_op(function: Operation) -> None:
    """Replaces each `tf.MlirPassthroughOp` by the body of @main in the module that it holds."""
    for_each(function.walk("tf.MlirPassthroughOp"), _materialize)


def _materialize(op: Operation) -> None:
    try:
        module = parse_module(op.attributes["mlir_module"], "mlir_module", allow_unregistered=True)
        verify(module)
    except CompileError as error:
        raise op.error("holds a module that is not valid", *str(error).splitlines()) from None
    main = calls.find_function(module, SymbolRef(MAIN))
    if main is None or len(main.regions[0].blocks) != 1:
        raise op.error("needs a function @main, of one block, in its module")
    signature = func.function_type(main)
    _check_types(op, "operands", op.operand_types, signature.inputs)
    _check_types(op, "results", op.result_types, signature.results)
    for inner in module.walk():
        inner.location = op.location
    _adopt_other_functions(op, module, main)
    op.replace(calls.inline_copy(Builder.before(op), main, op))


def _check_types(op: Operation, noun: str, own: Sequence[Type], inner: Sequence[Type]) -> None:
    if len(own) != len(inner) or not all(map(tf.compatible, own, inner)):
        raise op.error(
            f"has the {noun} ({spell_types(own)}), but its @main has ({spell_types(inner)})"
        )


def _adopt_other_functions(op: Operation, module: Operation, main: Operation) -> None:
    table = symbol_table(op).body
    others = [each for each in module.body if each.name == func.FUNC and each is not main]
    renamed = {}
    for function in others:
        name = renamed[symbol_name(function)] = unique_symbol_name(op, symbol_name(function))
        rename_symbol(table.append(function), name)
        function.attributes["sym_visibility"] = "private"
    for function in (main, *others):
        replace_symbol_uses(function, renamed)

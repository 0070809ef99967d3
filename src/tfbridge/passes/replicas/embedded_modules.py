"""Calling a function that an op carries as the text of a module."""

from collections.abc import Sequence

from tfbridge.dialects import func
from tfbridge.dialects.stablehlo.custom_calls import refuse_microkernel_calls
from tfbridge.dialects.tf import calls
from tfbridge.ir import (
    Builder,
    Operation,
    Value,
    replace_symbol_uses,
    symbol_name,
    symbol_table,
    unique_symbol_name,
)


def call_embedded(
    b: Builder, entry: Operation, into: Operation, arguments: Sequence[Value]
) -> Sequence[Value]:
    """Moves the functions of `entry`'s module to the module `into`, and calls `entry`."""
    source = symbol_table(entry)
    refuse_microkernel_calls(source)
    prefix = unique_symbol_name(into, "embedded")
    functions = func.functions(source)
    renamed = {symbol_name(each): f"{prefix}.{symbol_name(each)}" for each in functions}
    renamed[symbol_name(entry)] = prefix
    replace_symbol_uses(source, renamed)
    for each in functions:
        each.attributes |= {"sym_name": renamed[symbol_name(each)], "sym_visibility": "private"}
        into.body.append(each)
    return calls.build_call(b, entry, arguments).results

"""The text of the module that a `_TPUCompileMlir` compiles."""

from tfbridge.dialects.builtin import new_module
from tfbridge.dialects.tf import calls
from tfbridge.dialects.tf.names import MAIN, VERSIONS
from tfbridge.ir import (
    Operation,
    replace_symbol_uses,
    symbol_name,
    symbol_table,
    to_text,
    unique_symbol_name,
)


def program_text(entry: Operation) -> str:
    """A module with `entry` as its `main`, and every function that this refers to."""
    source = symbol_table(entry)
    if VERSIONS not in source.attributes:
        raise source.error(f"needs the attribute {VERSIONS}, which a TPU program must carry")
    module = new_module(calls.stored_attributes(source, VERSIONS))
    module.location = source.location
    renamed = {MAIN: unique_symbol_name(source, MAIN), symbol_name(entry): MAIN}
    pending, seen = [entry], set()
    while pending:
        if (function := pending.pop()) in seen:
            continue
        seen.add(function)
        pending += [each for op in function.walk() for each in calls.called_functions(op)]
        copy, name = function.clone(), symbol_name(function)
        copy.attributes |= {"sym_name": renamed.get(name, name), "sym_visibility": "private"}
        if function is entry:
            del copy.attributes["sym_visibility"]
        module.body.append(copy)
    replace_symbol_uses(module, renamed)
    return to_text(module, debug_info=True)

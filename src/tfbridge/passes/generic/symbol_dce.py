"""Dead code elimination for symbols."""

from collections.abc import Iterator

from tfbridge.ir import (
    Operation,
    SymbolRef,
    is_public,
    lookup_symbol,
    module_pass,
    symbol_table,
    symbol_uses,
)
from tfbridge.ir.ordering import reachable
from tfbridge.ir.symbols import references_in


@module_pass("symbol-dce")
def symbol_dce(module: Operation) -> None:
    """Deletes the private functions and other symbols that nothing public leads to."""
    roots = list(_roots(module))
    if module.parent_op is not None:  # The modules round it may use its `nested` symbols.
        roots += [op for op in module.body if op.attributes.get("sym_visibility") == "nested"]
    live = set(reachable(roots, _needed_by))
    for table in (module, *(op for op in live if op.spec.symbol_table)):
        for op in table.body:
            if op not in live:
                op.erase()


def _roots(table: Operation) -> Iterator[Operation]:
    """Of an unknown op it is not known that `sym_name` makes it a symbol."""
    return (op for op in table.body if is_public(op) or "sym_name" not in op.spec.properties)


def _needed_by(op: Operation) -> Iterator[Operation]:
    if op.spec.symbol_table:
        yield from _roots(op)
        references = list(references_in(op.attributes))
    else:
        references = [reference for _, reference in symbol_uses(op)]
    table = symbol_table(op.parent_op or op)
    for reference in references:
        for depth in range(len(reference.nested) + 1):
            if symbol := lookup_symbol(table, SymbolRef(reference.name, reference.nested[:depth])):
                yield symbol

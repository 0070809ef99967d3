"""Symbols: named ops, such as functions, that attributes refer to."""

from collections.abc import Callable, Iterator, Mapping

from tfbridge.ir.attributes import Attribute, DenseArray, DialectAttribute, SymbolRef
from tfbridge.ir.core import Operation
from tfbridge.ir.registry import find_dialect


def symbol_name(op: Operation) -> str:
    name: str = op.attributes["sym_name"]
    return name


def is_public(symbol: Operation) -> bool:
    return bool(symbol.attributes.get("sym_visibility", "public") == "public")


def symbol_table(op: Operation) -> Operation:
    """The nearest op, from `op` itself outwards, that holds symbols; failing that, the root."""
    while not op.spec.symbol_table and (parent := op.parent_op) is not None:
        op = parent
    return op


def may_hide_symbols(op: Operation) -> bool:
    """Whether it could be a symbol table, for all that is known of its dialect."""
    return len(op.regions) == 1 and find_dialect(op.spec.dialect) is None


def lookup_symbol(origin: Operation, reference: SymbolRef | str) -> Operation | None:
    """What `reference` means where `origin` is."""
    path = (reference,) if isinstance(reference, str) else (reference.name, *reference.nested)
    found: Operation | None = symbol_table(origin)
    for name in path:
        if found is None or not found.spec.symbol_table:
            return None
        found = found.body.symbol(name)
    return found


def unique_symbol_name(origin: Operation, name: str) -> str:
    """`name` if it is free, or else the first free one of `name_0`, `name_1`, ..."""
    block = symbol_table(origin).body
    if block.symbol(name) is None:
        return name
    # Doubling, then bisection: a thousand clones of one function must not cost a million probes.
    taken, free = -1, 0
    while block.symbol(f"{name}_{free}") is not None:
        taken, free = free, 2 * free + 1
    while free - taken > 1:
        middle = (taken + free) // 2
        if block.symbol(f"{name}_{middle}") is None:
            free = middle
        else:
            taken = middle
    return f"{name}_{free}"


def insert_symbol(origin: Operation, symbol: Operation, before: Operation | None = None) -> str:
    """Adds a detached symbol to the table round `origin`, renamed if need be; returns its name."""
    name = symbol.attributes["sym_name"] = unique_symbol_name(origin, symbol_name(symbol))
    symbol_table(origin).body.insert(symbol, before)
    return name


def rename_symbol(symbol: Operation, name: str) -> None:
    """Changes the definition only; see `replace_symbol_uses`."""
    block, following = symbol.parent, symbol.next
    symbol.detach().attributes["sym_name"] = name
    if block is not None:
        block.insert(symbol, following)


def references_in(attribute: Attribute) -> Iterator[SymbolRef]:
    if isinstance(attribute, SymbolRef):
        yield attribute
    elif isinstance(attribute, (tuple, list, dict, DialectAttribute)):
        if isinstance(attribute, DialectAttribute):
            attribute = attribute.members()
        for member in attribute.values() if isinstance(attribute, dict) else attribute:
            if not isinstance(member, (int, str)):
                yield from references_in(member)


def _ops_in_scope(scope: Operation) -> Iterator[Operation]:
    """`scope` and the ops in it, but not the contents of inner symbol tables."""
    pending = [scope]
    while pending:
        yield (op := pending.pop())
        if op is scope or not op.spec.symbol_table:
            pending += reversed([inner for r in op.regions for b in r.blocks for inner in b])


def symbol_uses(scope: Operation) -> Iterator[tuple[Operation, SymbolRef]]:
    """Each (op, reference) in `scope`. This walks it all, so ask once and keep the answer."""
    for op in _ops_in_scope(scope):
        if op.attributes:
            for reference in references_in(op.attributes):
                yield op, reference


def map_references(attribute: Attribute, change: Callable[[SymbolRef], SymbolRef]) -> Attribute:
    if isinstance(attribute, SymbolRef):
        return change(attribute)
    if isinstance(attribute, dict):
        return {name: map_references(item, change) for name, item in attribute.items()}
    if isinstance(attribute, (tuple, list)) and not isinstance(attribute, DenseArray):
        return tuple(map_references(item, change) for item in attribute)
    if isinstance(attribute, DialectAttribute):
        return attribute.with_members(map_references(m, change) for m in attribute.members())
    return attribute


def replace_symbol_uses(scope: Operation, renamed: Mapping[str, str]) -> None:
    def change(reference: SymbolRef) -> SymbolRef:
        return SymbolRef(renamed.get(reference.name, reference.name), reference.nested)

    for op in {op: None for op, reference in symbol_uses(scope) if reference.name in renamed}:
        op.attributes = map_references(op.attributes, change)

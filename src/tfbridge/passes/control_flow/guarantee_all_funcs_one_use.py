"""Function cloning, which lets shape inference be context-sensitive."""

from tfbridge.analysis.call_graph import CallGraph
from tfbridge.ir import Operation, SymbolRef, insert_symbol, module_pass, symbol_name, symbol_uses
from tfbridge.ir.symbols import map_references


@module_pass("tf-guarantee-all-funcs-one-use")
def guarantee_all_funcs_one_use(module: Operation) -> None:
    """Copies functions until no two ops share one, so that each can be specialised to its user."""
    graph = CallGraph(module)
    if graph.recursive:
        names = ", ".join(sorted(f"@{symbol_name(function)}" for function in graph.recursive))
        raise module.error(
            f"has recursion, through {names}",
            "no number of copies gives each call a function of its own; use a loop instead",
        )
    for function in graph.top_down:
        for user in list(dict.fromkeys(graph.users[function]))[1:]:
            copy = function.clone()
            copy.attributes["sym_visibility"] = "private"
            name = insert_symbol(module, copy)
            _redirect(user, SymbolRef(symbol_name(function)), SymbolRef(name))
            for op, reference in symbol_uses(copy):
                if (target := module.body.symbol(reference.name)) and target in graph.users:
                    graph.users[target].append(op)


def _redirect(user: Operation, old: SymbolRef, new: SymbolRef) -> None:
    user.attributes = map_references(user.attributes, lambda each: new if each == old else each)

"""The V1 bridge's last step, after the ordinary bridge has run on the nested module."""

from tfbridge.dialects import func
from tfbridge.dialects.tf import calls
from tfbridge.ir import (
    Builder,
    Operation,
    SymbolRef,
    module_pass,
    rename_symbol,
    replace_symbol_uses,
    symbol_name,
    unique_symbol_name,
)
from tfbridge.passes.tpu.v1.names import OUTLINED_MODULE


@module_pass("tf-executor-tpu-v1-island-inlining")
def tpu_v1_island_inlining(module: Operation) -> None:
    """Brings the outlined TPU islands back, with their functions, and deletes the nested module."""
    if (nested := module.body.symbol(OUTLINED_MODULE)) is None:
        return
    _avoid_clashes(module, nested)
    inlined = set()
    for call in module.walk("tf.PartitionedCall"):
        reference = call.attributes.get("f")
        if isinstance(reference, SymbolRef) and reference.name == OUTLINED_MODULE:
            function = calls.function_of(call, "f")
            if len(function.regions[0].blocks) != 1:
                raise call.error("can be inlined only if its function has one block")
            call.replace(calls.inline_copy(Builder.before(call), function, call))
            inlined.add(function)
    for function in nested.body:
        if function.name == func.FUNC and function not in inlined:
            module.body.append(function)
    nested.erase()


def _avoid_clashes(module: Operation, nested: Operation) -> None:
    """A function that both modules use was copied, and the copies may now differ."""
    renamed = {}
    for function in func.functions(nested):
        old = new = symbol_name(function)
        while module.body.symbol(new) or (new != old and nested.body.symbol(new)):
            new = unique_symbol_name(nested, unique_symbol_name(module, new))
        if new != old:
            renamed[old] = new
            rename_symbol(function, new)
            function.attributes["sym_visibility"] = "private"
    replace_symbol_uses(nested, renamed)

from collections import deque
from collections.abc import Iterable

from tfbridge.dialects import func, tf_executor
from tfbridge.ir import (
    Block,
    Builder,
    Operation,
    Region,
    SymbolRef,
    module_pass,
    symbol_name,
    symbol_uses,
)
from tfbridge.passes.device.outlining import body_as_function
from tfbridge.passes.tpu.markers import COMPILE_DEVICE_TYPE
from tfbridge.passes.tpu.v1.names import OUTLINED_MODULE, SKIP_OUTLINING


@module_pass("tf-executor-tpu-v1-island-outlining")
def tpu_v1_island_outlining(module: Operation) -> None:
    """Moves each island with TPU ops into a function of a nested module, with all that it calls."""
    if module.body.symbol(OUTLINED_MODULE):
        raise module.error(f"already holds a symbol called {OUTLINED_MODULE}")
    islands = [
        island
        for function in func.functions(module)
        if not function.attributes.pop(SKIP_OUTLINING, False)
        for island in function.walk(tf_executor.ISLAND)
        if any(op.attributes.get(COMPILE_DEVICE_TYPE) == "TPU" for op in island.body)
    ]
    attributes = module.attributes | {"sym_name": OUTLINED_MODULE}
    b = Builder.at_end(module.body, module.location)
    nested = b.create(module.name, attributes=attributes, regions=[Region(Block())])
    # What an outlined island calls is compiled with it, so its own islands stay as they are.
    callees = _reached(module, islands)
    outermost = [island for island in islands if island.enclosing(func.FUNC) not in callees]
    for number, island in enumerate(outermost):
        nested.body.append(_outline(island, f"{OUTLINED_MODULE}_func{number}"))
    still_used = _reached(module, [op for op in func.functions(module) if op not in callees])
    for function in callees:
        nested.body.append(function.clone() if function in still_used else function)


def _outline(island: Operation, name: str) -> Operation:
    function, captured = body_as_function(island, name)
    function.attributes["sym_visibility"] = "nested"
    b = Builder.at_end(island.body, island.location)
    attributes = dict.fromkeys(("config", "config_proto", "executor_type"), "")
    callee = SymbolRef(OUTLINED_MODULE, (symbol_name(function),))
    types = island.result_types[:-1]
    call = b.create("tf.PartitionedCall", captured, types, {**attributes, "f": callee})
    b.create(tf_executor.YIELD, call.results)
    return function


def _reached(module: Operation, roots: Iterable[Operation]) -> dict[Operation, None]:
    reached: dict[Operation, None] = {}
    pending = deque(roots)
    while pending:
        for _, reference in symbol_uses(pending.popleft()):
            found = module.body.symbol(reference.name)
            if found is not None and found.name == func.FUNC and found not in reached:
                reached[found] = None
                pending.append(found)
    return reached

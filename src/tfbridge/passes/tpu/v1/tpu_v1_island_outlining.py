"""The V1 bridge's second step, which gives the ordinary bridge a module of its own."""

from tfbridge.analysis.callees import functions_reached
from tfbridge.analysis.tpu.markers import COMPILE_DEVICE_TYPE
from tfbridge.dialects import func, tf_executor
from tfbridge.dialects.tf import calls
from tfbridge.dialects.tf.building import partitioned_call
from tfbridge.ir import Block, Builder, Operation, Region, SymbolRef, module_pass
from tfbridge.passes.outlining import region_as_function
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
    callees = functions_reached(islands)
    outermost = [island for island in islands if island.enclosing(func.FUNC) not in callees]
    outlined = [_outline(each, f"{OUTLINED_MODULE}_func{n}") for n, each in enumerate(outermost)]
    for function in outlined:
        nested.body.append(function)
    still_used = functions_reached([op for op in func.functions(module) if op not in callees])
    for function in callees:
        nested.body.append(function.clone() if function in still_used else function)
    for function in outlined:
        calls.mark_if_stateful(function)


def _outline(island: Operation, name: str) -> Operation:
    (region,) = island.regions
    captured = region.captured_values()
    function = region_as_function(region, name, captured)
    function.attributes["sym_visibility"] = "nested"
    b = Builder.at_end(region.append(Block()), island.location)
    callee = SymbolRef(OUTLINED_MODULE, (name,))
    call = partitioned_call(b, callee, captured, island.result_types[:-1], stateful=False)
    b.create(tf_executor.YIELD, call.results)
    return function

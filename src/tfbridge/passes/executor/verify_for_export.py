from tfbridge.dialects import func, tf_executor
from tfbridge.ir import Operation, module_pass

_REMEDY = "run tf-dialect-to-executor-v2 before exporting"


@module_pass("tf-verify-for-export")
def verify_for_export(module: Operation) -> None:
    """Fails unless each function is one graph whose islands each wrap one op."""
    for function in module.walk(func.FUNC):
        if len(function.regions[0].blocks) != 1:
            raise function.error("cannot be exported, as its body is not one block")
        first = function.body.ops[0]
        if first.name != tf_executor.GRAPH:
            raise first.error("stands where its function needs a graph to be exported", _REMEDY)
        if tf_executor.graph_of(function) is None:
            raise function.error("cannot be exported, as it holds more than one graph", _REMEDY)
        for node in first.body:
            if node.name == tf_executor.ISLAND and tf_executor.wrapped_op(node) is None:
                raise node.error("must hold one op and yield its results to be exported", _REMEDY)

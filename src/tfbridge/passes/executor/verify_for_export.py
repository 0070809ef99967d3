"""The precondition of export to a GraphDef, as a pass."""

from tfbridge.dialects import func, tf_executor
from tfbridge.ir import Operation, module_pass


@module_pass("tf-verify-for-export")
def verify_for_export(module: Operation) -> None:
    """Fails unless each function is one graph whose islands each wrap one op."""
    for function in module.walk(func.FUNC):
        tf_executor.exportable_graph(function)

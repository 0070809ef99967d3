"""The way out of the executor dialect, for graphs with no TF1 control flow left."""

from tfbridge.dialects import tf_executor
from tfbridge.dialects.tf import calls
from tfbridge.ir import Operation, function_pass


@function_pass("tf-executor-to-functional-conversion")
def executor_to_functional_conversion(
    function: Operation, *, allow_partial_conversion: bool = False
) -> None:
    """Removes graphs and islands, leaving their ops as straight-line code.

    With `allow-partial-conversion`, a graph that has TF1 control flow stays, and is no error. So
    does one whose ops wait for each other.
    """
    graphs = list(function.walk(tf_executor.GRAPH, post_order=True))
    if allow_partial_conversion:
        graphs = [
            each
            for each in graphs
            if tf_executor.has_only_islands(each) and not calls.may_wait(each)
        ]
    for graph in graphs:
        for node in graph.body.without_terminator:
            if node.name != tf_executor.ISLAND:
                raise node.error(
                    "is TF1 control flow, which has no meaning outside a graph",
                    "run tf-functionalize-control-flow first",
                )
    for graph in graphs:
        tf_executor.inline_graph(graph)

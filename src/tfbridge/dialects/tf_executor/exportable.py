"""The form of a function that a GraphDef can hold."""

from tfbridge.dialects.tf_executor.ops import GRAPH, ISLAND, graph_of, wrapped_op
from tfbridge.ir import Operation

_REMEDY = "run tf-dialect-to-executor-v2 before exporting"


def exportable_graph(function: Operation) -> Operation:
    """Its graph, after checking that it holds nothing else, and that each island wraps one op."""
    if len(function.regions[0].blocks) != 1:
        raise function.error("cannot be exported, as its body is not one block")
    graph = function.body.ops[0]
    if graph.name != GRAPH:
        raise graph.error("stands where its function needs a graph to be exported", _REMEDY)
    if graph_of(function) is None:
        raise function.error("cannot be exported, as it holds more than one graph", _REMEDY)
    for node in graph.body:
        if node.name == ISLAND and wrapped_op(node) is None:
            raise node.error("must hold one op and yield its results to be exported", _REMEDY)
    return graph

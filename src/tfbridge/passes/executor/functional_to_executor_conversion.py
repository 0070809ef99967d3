"""The way into the executor dialect, which export needs."""

from tfbridge.dialects import tf_executor
from tfbridge.ir import Block, Builder, Operation, function_pass


@function_pass("tf-functional-to-executor-conversion")
def functional_to_executor_conversion(function: Operation) -> None:
    """Puts the body of a function of one block in a graph of one island."""
    if len(function.regions[0].blocks) > 1 or tf_executor.graph_of(function):
        return
    end, nodes = function.body.terminator, Block()
    b = Builder.at_end(nodes, function.location)
    island = tf_executor.build_island(b, function.body.without_terminator, end.operands)
    b = Builder(function.body, end, function.location)
    graph = tf_executor.build_graph(b, nodes, island.results[:-1] or island.results)
    end.set_operands(graph.results)

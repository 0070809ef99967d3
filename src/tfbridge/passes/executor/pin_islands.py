"""Protection of TF1 control flow from folding; `unpin_islands.py` takes it off again."""

from tfbridge.dialects import tf_executor
from tfbridge.ir import UNIT, Builder, Operation, Value, function_pass
from tfbridge.passes.executor.islands import PIVOT


@function_pass("tfbridge-pin-islands")
def pin_islands(function: Operation) -> None:
    """Backs each input of an island with a control edge, in graphs that have TF1 control flow.

    Only its inputs say in which loop or branch an island runs, and folding may take them away.
    Run tfbridge-unpin-islands afterwards.
    """
    for graph in function.walk(tf_executor.GRAPH):
        if tf_executor.has_only_islands(graph):
            continue
        pivots: dict[Value, Value] = {}
        for node in graph.body.without_terminator:
            if node.name == tf_executor.ISLAND and node.body.without_terminator:
                _pin(node, pivots)


def _pin(island: Operation, pivots: dict[Value, Value]) -> None:
    """The control of a Switch would not do, as it is live whichever output is taken."""
    for value in dict.fromkeys(tf_executor.node_inputs(island)):
        if value.type is tf_executor.control or value.op is None or value.block is not island.block:
            continue
        if value not in pivots:
            pivot = tf_executor.build_island(Builder.after(value.op), (), [value])
            pivot.attributes[PIVOT] = UNIT
            pivots[value] = pivot.results[-1]
        island.append_operand(pivots[value])

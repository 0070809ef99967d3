"""The counterpart of `pin_islands.py`, for when folding is over."""

from tfbridge.dialects import tf_executor
from tfbridge.ir import Operation, Value, function_pass
from tfbridge.passes.executor.islands import PIVOT, fill_empty_island


@function_pass("tfbridge-unpin-islands")
def unpin_islands(function: Operation) -> None:
    """Drops the control edges of tfbridge-pin-islands, but for those whose input is gone."""
    islands = list(function.walk(tf_executor.ISLAND))
    pivots = [island for island in islands if PIVOT in island.attributes]
    pinned: dict[Value, Value] = {
        pivot.results[-1]: value for pivot in pivots for value in pivot.body.terminator.operands
    }
    for island in islands if pivots else ():
        inputs = set(tf_executor.node_inputs(island))
        island.set_operands(each for each in island.operands if pinned.get(each) not in inputs)
    for pivot in pivots:
        if pivot.is_used:
            del pivot.attributes[PIVOT]
            fill_empty_island(pivot)
        else:
            pivot.erase()

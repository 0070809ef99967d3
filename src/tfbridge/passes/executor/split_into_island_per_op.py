"""The first half of breaking up islands; `update_control_dependencies.py` is the second."""

from tfbridge.dialects import tf_executor
from tfbridge.ir import Operation, function_pass
from tfbridge.passes.executor.islands import split_island


@function_pass(
    "tf-executor-split-into-island-per-op", finished_by="tf-executor-update-control-dependencies"
)
def split_into_island_per_op(function: Operation) -> None:
    """Gives each op its own island, without ordering their effects.

    Run tf-executor-update-control-dependencies afterwards.
    """
    for island in function.walk(tf_executor.ISLAND):
        split_island(island)

"""Lowering of parallel regions to the executor dialect, on the way to export."""

import itertools
from collections import defaultdict
from collections.abc import Iterator

from tfbridge.analysis.side_effects import PARALLEL_IDS
from tfbridge.dialects import tf_device
from tfbridge.ir import Operation, function_pass
from tfbridge.passes.device.unrolling import branch_island, replace_by_branches, wrapped_ops


@function_pass("tf-parallel-execute-to-islands")
def parallel_execute_to_islands(function: Operation, *, legacy_graph_export: bool = True) -> None:
    """Makes an island of each region of a parallel_execute that has an island to itself.

    With `legacy-graph-export=false`, each op gets its own island and `_parallel_execution_ids`.
    """
    counters: dict[str, Iterator[int]] = defaultdict(itertools.count)
    for op in wrapped_ops(function, tf_device.PARALLEL_EXECUTE):
        number = next(counters[str(op.attributes.get(PARALLEL_IDS))])
        branches = [branch_island(op, region.entry) for region in op.regions]
        outputs = [output for branch in branches for output in branch.results[:-1]]
        replace_by_branches(op, branches, outputs, None if legacy_graph_export else f"p{number}")

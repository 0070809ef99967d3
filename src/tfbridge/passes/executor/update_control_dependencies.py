"""Derivation of a graph's control edges from side effect analysis."""

from tfbridge.analysis.side_effects import SideEffectAnalysis
from tfbridge.dialects import func, tf_executor
from tfbridge.ir import Operation, for_each, module_pass
from tfbridge.passes.executor.islands import only_graph


@module_pass("tf-executor-update-control-dependencies")
def update_control_dependencies(module: Operation) -> None:
    """Replaces all control edges by those that keep side effects in program order.

    Ops in different branches of a replicate or a parallel_execute stay unordered.
    """
    effects = SideEffectAnalysis(module, parallel_branches=True)
    for_each(func.functions(module), lambda function: _update(only_graph(function), effects))


def _update(graph: Operation, effects: SideEffectAnalysis) -> None:
    islands, fetch = graph.body.without_terminator, graph.body.terminator
    for node in islands:
        if node.name != tf_executor.ISLAND:
            raise node.error(
                "is TF1 control flow, which needs the control edges that it has",
                "run tf-functionalize-control-flow first, or use tf-dialect-to-executor-v1",
            )
    fetch.set_operands(tf_executor.data_inputs(fetch))
    for island in islands:
        island.set_operands(each.results[-1] for each in effects.predecessors(island))
    for island in islands:
        if effects.has_effects(island) and not island.results[-1].use_count:
            fetch.append_operand(island.results[-1])

"""Dead code elimination for dataflow graphs."""

from collections.abc import Collection, Iterator

from tfbridge.dialects import tf_executor
from tfbridge.dialects.tf.names import ENTRY_FUNCTION, MAIN
from tfbridge.ir import EffectKind, Operation, effect_rule, function_pass, symbol_name
from tfbridge.ir.ordering import reachable


@function_pass("tf-executor-graph-pruning")
def graph_pruning(function: Operation, *, ops_to_preserve: tuple[str, ...] = ()) -> None:
    """Deletes the nodes of a graph that no fetch depends on.

    Ops that must execute stay, and so do those named in `ops-to-preserve`. So does all of a
    @main without `tf.entry_function`: it was imported with no fetches, and any node may be wanted.
    """
    if symbol_name(function) != MAIN or ENTRY_FUNCTION in function.attributes:
        for graph in function.walk(tf_executor.GRAPH, post_order=True):
            prune_graph(graph, ops_to_preserve)


def prune_graph(graph: Operation, preserved: Collection[str] = ()) -> None:
    def inputs(node: Operation) -> Iterator[Operation]:
        if node.name == tf_executor.SOURCE:
            yield tf_executor.sink_of(node)
        yield from (v.op for v in tf_executor.node_inputs(node) if v.op and v.op.parent is body)

    body, nodes = graph.body, graph.body.ops
    live = set(reachable([body.terminator], inputs))
    unfetched = (node for node in nodes if node not in live)
    kept = [n for n in unfetched if any(_must_stay(op, preserved) for op in (n, *n.walk()))]
    live.update(reachable(kept, lambda node: () if node in live else inputs(node)))
    for node in reversed(nodes):
        if node not in live:
            node.erase()


def _must_stay(op: Operation, preserved: Collection[str]) -> bool:
    rule = None if op.spec.pure else effect_rule.get(op.name)
    effects = (rule(op) if rule else None) or ()
    return op.name in preserved or any(each.kind is EffectKind.MUST_EXECUTE for each in effects)

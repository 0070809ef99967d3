"""Dead code elimination for dataflow graphs."""

from collections.abc import Collection

from tfbridge.dialects import tf_executor
from tfbridge.dialects.tf.names import ENTRY_FUNCTION, MAIN
from tfbridge.ir import EffectKind, Operation, effect_rule, function_pass, symbol_name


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
    nodes = graph.body.ops
    live: set[Operation] = set()
    _mark_live(graph.body.terminator, live)
    for node in nodes:
        if node not in live and any(_must_stay(op, preserved) for op in (node, *node.walk())):
            _mark_live(node, live)
    for node in reversed(nodes):
        if node not in live:
            node.erase()


def _must_stay(op: Operation, preserved: Collection[str]) -> bool:
    rule = None if op.spec.pure else effect_rule.get(op.name)
    effects = (rule(op) if rule else None) or ()
    return op.name in preserved or any(each.kind is EffectKind.MUST_EXECUTE for each in effects)


def _mark_live(root: Operation, live: set[Operation]) -> None:
    body, pending = root.block, [root]
    while pending:
        node = pending.pop()
        if node in live:
            continue
        live.add(node)
        if node.name == tf_executor.SOURCE:
            pending.append(tf_executor.sink_of(node))
        pending += [v.op for v in tf_executor.node_inputs(node) if v.op and v.op.parent is body]

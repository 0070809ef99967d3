"""Removing graphs and nodes that order nothing."""

from tfbridge.dialects.tf_executor.building import inline_graph
from tfbridge.dialects.tf_executor.ops import CONTROL_TRIGGER, GRAPH, ISLAND
from tfbridge.ir import Operation, Rewrite, Rewriter, canonicalizer


@canonicalizer(GRAPH)
def _inline_trivial_graph(graph: Operation, b: Rewriter) -> Rewrite:
    first, fetch = graph.body.first, graph.body.last
    assert first is not None
    if first is not fetch and (first.name != ISLAND or first.next is not fetch):
        return None
    inline_graph(graph)
    return True


@canonicalizer(ISLAND)
def _drop_empty_island(island: Operation, b: Rewriter) -> Rewrite:
    end = island.body.terminator
    if island.body.first is not end:
        return None
    if not end.operands:
        if len(island.operands) == 1:
            return island.operands[0]
        return _drop_unconstrained_control(island, b)
    if island.operands or island.results[-1].use_count:
        return None
    for output, value in zip(island.results, end.operands, strict=False):
        output.replace_uses(value)
    island.erase()
    return True


@canonicalizer(CONTROL_TRIGGER)
def _drop_unconstrained_control(node: Operation, b: Rewriter) -> Rewrite:
    if node.operands:
        return None
    for user in node.users:
        user.set_operands([value for value in user.operands if value is not node.result])
    node.erase()
    return True

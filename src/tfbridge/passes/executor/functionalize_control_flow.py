"""Control flow structuring for TF1 graphs. The algorithm is in `structuring/`."""

from collections.abc import Iterable

from tfbridge.dialects import tf_executor
from tfbridge.ir import Block, Builder, Operation, Value, function_pass
from tfbridge.passes.executor.structuring.branches import Emitter, convert
from tfbridge.passes.executor.structuring.frames import find_frames
from tfbridge.passes.executor.structuring.guards import Guards
from tfbridge.passes.executor.structuring.loops import collapse_loop
from tfbridge.passes.partial import convert_or_keep


@function_pass("tf-functionalize-control-flow")
def functionalize_control_flow(
    function: Operation, *, allow_partial_conversion: bool = False
) -> None:
    """Turns TF1 control flow into islands that hold IfRegion, CaseRegion and WhileRegion.

    Switch and Merge become conditionals, and each frame from Enter to Exit becomes a loop. They
    may nest in any way. Every op runs as often as it did, after all that it had to wait for.

    With `allow-partial-conversion`, a function whose graph has no such form is left as it is.
    """
    if not allow_partial_conversion:
        _functionalize_graphs(function)
    elif not all(map(tf_executor.has_only_islands, function.walk(tf_executor.GRAPH))):
        convert_or_keep(function, _functionalize_graphs)


def _functionalize_graphs(function: Operation) -> None:
    for graph in function.walk(tf_executor.GRAPH, post_order=True):
        if not tf_executor.has_only_islands(graph):
            _functionalize(graph)


def _functionalize(graph: Operation) -> None:
    top, loops = find_frames(graph)
    # The gradient of a loop in a conditional tests the predicate again in each iteration.
    settled = Guards(graph.body.without_terminator, {}).settled if loops else {}
    for frame in loops:
        assert frame.parent is not None
        frame.parent.nodes.append(collapse_loop(frame, graph, settled))
    old_nodes = graph.body.without_terminator
    _rebuild(graph.body.terminator, Emitter(Guards(top.nodes, settled)))
    for node in old_nodes:
        for op in (node, *node.walk()):
            op.set_operands(())
    for node in old_nodes:
        node.erase()


def _rebuild(fetch: Operation, emitter: Emitter) -> None:
    """Puts an island for each step of the top level ahead of `fetch`."""
    guards = emitter.guards
    live = [node for node, guard in guards.of_node.items() if guard is not None]
    pieces = []
    for step in emitter.steps(live, {}):
        pieces.append((step.nodes, Block()))
        emitter.emit(pieces[-1][1], step, {})
    targets, last = tf_executor.control_inputs(fetch), Block()
    outputs = []
    for value in tf_executor.data_inputs(fetch):
        emitter.require(fetch, value, {})
        b = Builder.at_end(last, value.location)
        outputs.append(convert(b, emitter.look_up(value), value.type))
    fetched = [value.op for value in fetch.operands]
    fetch.set_operands([*outputs, *(value for value in targets if value.op is None)])
    emitter.finish()

    # What to wait for in place of each old node. One that left no ops hands on its own inputs.
    stand_ins: dict[Operation | None, list[Value]] = {}

    def controls(nodes: Iterable[Operation | None]) -> list[Value]:
        return list({value: None for node in nodes for value in stand_ins.get(node, ())})

    for nodes, block in pieces:
        awaited = controls(each for node in nodes for each in guards.predecessors[node])
        if block.first is not None:
            awaited = [_make_island(fetch, block, awaited).results[-1]]
        stand_ins.update(dict.fromkeys(nodes, awaited))
    for op in last:
        tf_executor.wrap(Builder.before(fetch), op)
    _wait_for(fetch, controls(fetched))


def _make_island(fetch: Operation, block: Block, awaited: list[Value]) -> Operation:
    b = Builder(fetch.block, fetch, block.terminator.location)
    island = tf_executor.enclose(b, block.ops)
    _wait_for(island, awaited)
    return island


def _wait_for(node: Operation, controls: list[Value]) -> None:
    """Adds the control edges that no data edge implies."""
    sources = {value.op for value in tf_executor.node_inputs(node)}
    tf_executor.add_control_inputs(node, (value for value in controls if value.op not in sources))

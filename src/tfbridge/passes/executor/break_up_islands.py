"""Conversion from program order to dataflow order, on the way to export."""

from collections import defaultdict

from tfbridge.analysis.producers import producers_beside
from tfbridge.analysis.side_effects import SideEffectAnalysis
from tfbridge.dialects import func, tf_executor
from tfbridge.dialects.tf import calls
from tfbridge.ir import Builder, Operation, Value, for_each, module_pass
from tfbridge.passes.executor.islands import fill_empty_island, only_graph


@module_pass("tf-executor-break-up-islands")
def break_up_islands(module: Operation) -> None:
    """Gives each op its own island, with the control edges that keep side effects in order."""
    effects = SideEffectAnalysis(module)
    for_each(
        func.functions(module), lambda function: _break_up_graph(only_graph(function), effects)
    )


def _break_up_graph(graph: Operation, effects: SideEffectAnalysis) -> None:
    # Whatever used an island waited for all of it, and still must. Going backwards, its users
    # are already in their final islands.
    awaited: dict[Operation, list[Value]] = defaultdict(list)
    for island in reversed(graph.body.ops):
        if island.name != tf_executor.ISLAND or tf_executor.wrapped_op(island):
            continue
        if island.body.first is island.body.last:
            fill_empty_island(island)
            continue
        done = _break_up(island, effects)
        for output in island.results[:-1]:
            for user in filter(None, map(graph.body.ancestor_of, output.users)):
                awaited[user].append(done)
        island.replace([*island.body.terminator.operands, done])
    for node, controls in awaited.items():
        sources = {value.op for value in node.operands}
        tf_executor.add_control_inputs(node, (v for v in controls[::-1] if v.op not in sources))


def _break_up(island: Operation, effects: SideEffectAnalysis) -> Value:
    """Moves the ops to islands of their own, and returns a control for the end of them all."""
    b, body = Builder.before(island), island.body
    forwarded = [v.op for v in body.terminator.operands if v.op and v.op.parent is island.parent]
    start = _joined(b, [*island.operands, *(node.results[-1] for node in forwarded)])
    ops = body.without_terminator
    producers = {op: producers_beside(op) for op in ops}
    controls: dict[Operation, Value] = {}
    unawaited = dict.fromkeys(ops)
    for op in ops:
        earlier = effects.predecessors(op)
        waits = [controls[each] for each in earlier] if earlier or producers[op] else start
        controls[op] = tf_executor.wrap(b, op, waits).results[-1]
        for each in (*earlier, *filter(_is_done_with_its_result, producers[op])):
            unawaited.pop(each, None)
    return _joined(b, [controls[op] for op in unawaited])[0]


def _is_done_with_its_result(op: Operation) -> bool:
    """TensorFlow expands a conditional or a loop, and prunes the effects that no result needs."""
    return op.name not in calls.FUNCTIONAL_CONTROL_FLOW or calls.is_stateless(op)


def _joined(b: Builder, controls: list[Value]) -> list[Value]:
    """At most one control that stands for them all."""
    if len(controls) <= 1:
        return controls
    return list(tf_executor.wrap(b, b.create("tf.NoOp"), controls).results)

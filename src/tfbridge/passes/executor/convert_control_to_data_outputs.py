"""Pipelining of loops in the executor, by finer dependencies between iterations."""

import itertools
from collections import defaultdict
from collections.abc import Hashable

from tfbridge.analysis.call_graph import CallGraph
from tfbridge.analysis.callees import functions_run
from tfbridge.analysis.resource_aliases import UNKNOWN_RESOURCE
from tfbridge.analysis.side_effects import SideEffectAnalysis
from tfbridge.dialects import func, tf, tf_executor
from tfbridge.dialects.tf import calls, traits
from tfbridge.dialects.tf.devices import device_of
from tfbridge.dialects.tf.types import handles
from tfbridge.ir import Builder, Operation, TensorType, Value, i32, module_pass
from tfbridge.ir.ordering import connected_components
from tfbridge.passes.executor.islands import only_graph
from tfbridge.passes.executor.verify_for_export import verify_for_export

_TOKEN = TensorType((), i32)

Chain = list[Operation]
"""Islands that share resources, so that they must wait for each other's previous iteration."""


@module_pass("tf-executor-convert-control-to-data-outputs")
def convert_control_to_data_outputs(
    module: Operation, *, composite_tpuexecute_side_effects: bool = False
) -> None:
    """Lets iterations of a `tf.While` overlap, by carrying a token for each resource.

    A control output of the body makes the whole next iteration wait, a token only the ops that
    use its resource. With the option, each device has its own copy of a composite resource.
    """
    verify_for_export(module)
    graph, effects = CallGraph(module), SideEffectAnalysis(module)
    composite = _composite_handles(graph) if composite_tpuexecute_side_effects else set()
    plans = {
        body: _chains(only_graph(body), effects, composite)
        for body in graph.users
        if _can_take_tokens(body, graph)
    }
    for body, chains in plans.items():
        if chains is not None and _drop_control_outputs(only_graph(body)):
            _thread_tokens(body, chains)
            _pass_tokens(graph.users[body], len(chains))


def _can_take_tokens(body: Operation, graph: CallGraph) -> bool:
    """Whether it is only ever a loop's body, with conditions that serve no other purpose."""
    loops = graph.users[body]
    if not loops or any(loop.name != "tf.While" for loop in loops):
        return False
    pairs = {calls.loop_functions(loop) for loop in loops}
    return all(
        its_body is body and set(graph.users[cond]) <= set(loops) for cond, its_body in pairs
    )


def _composite_handles(graph: CallGraph) -> set[Value]:
    """The handles that, whoever calls their function, stand for a copy on each device."""
    composite: set[Value] = set()
    for function in graph.top_down:
        users = graph.users[function]
        passed = [calls.passed_operands(user) if functions_run(user) else () for user in users]
        for number, attributes in enumerate(func.argument_attributes(function)):
            given = {each[number] if number < len(each) else None for each in passed}
            if "tf._composite_device" in attributes or (given and given <= composite):
                composite.add(function.body.arguments[number])
        for island in only_graph(function).body:
            op = tf_executor.wrapped_op(island)
            if op and op.name in traits.PLAIN_IDENTITY:
                pairs = zip(op.operands, island.results, strict=False)
                composite.update([copy for source, copy in pairs if source in composite])
    return composite


def _chains(
    graph: Operation, effects: SideEffectAnalysis, composite: set[Value]
) -> list[Chain] | None:
    """None if some op may touch anything, so that there is nothing to gain."""
    users: dict[Hashable, Chain] = defaultdict(list)
    positions: dict[Operation, int] = {}
    is_opaque = False
    for island in graph.body:
        if (op := tf_executor.wrapped_op(island)) is None:
            continue
        resources = [
            r for r in effects.resources(op) if not effects.aliases.is_unique_allocation(r)
        ]
        if UNKNOWN_RESOURCE in resources:
            if not functions_run(op):
                return None
            is_opaque = True
        own = handles(op.operands)
        device = device_of(op) if own and composite.issuperset(own) else ""
        for resource in resources:
            users[resource, device].append(island)
            positions.setdefault(island, len(positions))
    if is_opaque:
        return [list(positions)]
    links = (pair for islands in users.values() for pair in itertools.pairwise(islands))
    return [
        sorted(each, key=positions.__getitem__) for each in connected_components(positions, links)
    ]


def _drop_control_outputs(graph: Operation) -> bool:
    """Also erases the NoOps that only gathered them. Returns whether there were any."""
    fetch = graph.body.terminator
    pending = tf_executor.control_inputs(fetch)
    had_any = bool(pending)
    fetch.set_operands(tf_executor.data_inputs(fetch))
    while pending:
        node = pending.pop().op
        op = tf_executor.wrapped_op(node) if node and node.parent else None
        if node and op and op.name == "tf.NoOp" and not node.is_used:
            pending += node.operands
            node.erase()
    return had_any


def _thread_tokens(body: Operation, chains: list[Chain]) -> None:
    graph = only_graph(body)
    fetch, awaited = graph.body.terminator, _awaited_within_chain(graph, chains)
    top, bottom = Builder.at_start(graph.body, graph.location), Builder.before(fetch)
    for chain in chains:
        token = func.add_argument(body, _TOKEN)
        start = tf_executor.wrap(top, top.create("tf.Identity", [token], [_TOKEN]))
        for island in chain:
            island.append_operand(start.results[-1])
        last = [island.results[-1] for island in chain if island not in awaited]
        end = tf_executor.wrap(bottom, bottom.create("tf.Identity", [token], [_TOKEN]), last)
        fetch.append_operand(end.results[0])
        func.add_result(body, graph.append_result(_TOKEN))


def _awaited_within_chain(graph: Operation, chains: list[Chain]) -> set[Operation]:
    """The islands that a later one of their chain already waits for."""
    own_bit = {island: 1 << number for number, chain in enumerate(chains) for island in chain}
    later_chains: dict[Operation | None, int] = defaultdict(int)
    for node in reversed(graph.body.ops):
        for value in tf_executor.node_inputs(node):
            later_chains[value.op] |= later_chains[node] | own_bit.get(node, 0)
    return {island for island, bit in own_bit.items() if later_chains[island] & bit}


def _pass_tokens(loops: list[Operation], count: int) -> None:
    for condition in {calls.loop_functions(loop)[0]: None for loop in loops}:
        for _ in range(count):
            func.add_argument(condition, _TOKEN)
    for loop in loops if count else ():
        holder = loop.parent_op
        island = holder if holder and tf_executor.wrapped_op(holder) else None
        b = Builder.before(island or loop)
        token = tf.constant(b, 1)
        if island and token.op:
            token = tf_executor.wrap(b, token.op).results[0]
        results = [loop.append_result(_TOKEN) for _ in range(count)]
        loop.set_operands([*loop.operands, *[token] * count])
        if shapes := loop.attributes.get("output_shapes"):
            loop.attributes["output_shapes"] = (*shapes, *[tf.ShapeAttr(())] * count)
        if island:
            island.body.terminator.set_operands(loop.results)
            *outputs, control = island.results
            island.set_results([*outputs, *(Value(each.type) for each in results), control])

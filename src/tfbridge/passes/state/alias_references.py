"""Finding the tensors that share a reference variable's buffer, and so see later writes to it."""

from collections.abc import Iterable, Iterator, Sequence

from tfbridge.dialects import tf, tf_executor
from tfbridge.dialects.tf import traits
from tfbridge.dialects.tf.types import RefType
from tfbridge.dialects.tf_executor import ENTER, EXIT, FETCH, MERGE, SINK, SOURCE, SWITCH, SWITCH_N
from tfbridge.ir import Builder, Operation, TensorType, Value, function_pass
from tfbridge.ir.ordering import reachable

_SHARES_BUFFER = ("tf.Identity", *traits.STOPS_GRADIENT)
_ONLY_LOOKS = ("tf.RefIdentity", "tf.IsVariableInitialized", "tf.DestroyTemporaryVariable")


@function_pass("tfbridge-alias-references")
def alias_references(function: Operation) -> None:
    """Makes a copy of a reference variable a reference too, where it is used after a write.

    TensorFlow writes such a variable in place, and `Identity`, `Enter`, `Switch` and the like
    copy nothing. So `v * 2`, which takes the variable's one `read` node, sees every write that it
    waits for, as in a later iteration of a loop.
    """
    if (graph := tf_executor.graph_of(function)) is None:
        return
    if not (variables := [op.parent_op for op in graph.walk(*traits.REFERENCE_VARIABLE)]):
        return
    writes = [op for op in graph.walk() if _written(op)]
    resizes = [_node(op, graph) for op in writes if op.attributes.get("validate_shape") is False]
    # A write that changes the size takes a new buffer, and leaves the old one to earlier copies.
    detached = set(reachable(resizes, _predecessors))
    owners = _owners(variables, graph, detached | _read_predicates_once(graph))
    written = {owners.get(value) for op in writes for value in _written(op)}
    aliases = {value for value, owner in owners.items() if owner in written}
    writers = (_node(op, graph) for op in writes)
    late = set(reachable(writers, lambda node: _successors(node, graph)))

    def is_seen_late(value: Value) -> bool:
        users = [_node(user, graph) for user in value.users]
        return any(user.name == FETCH or user in late for user in users)

    def sources(value: Value) -> Sequence[Value]:
        return _forwarded(value.op)[0] if value.op else ()

    for value in reachable(filter(is_seen_late, aliases), sources):
        if not tf.is_reference(value.type):
            _make_reference(value, graph)


def _node(op: Operation, graph: Operation) -> Operation:
    while (parent := op.parent_op) is not None and parent is not graph:
        op = parent
    return op


def _predecessors(node: Operation) -> Iterator[Operation]:
    return (value.op for value in tf_executor.node_inputs(node) if value.op)


def _successors(node: Operation, graph: Operation) -> Iterator[Operation]:
    """With the edge from one iteration to the next."""
    if node.name == SINK and (source := node.operands[0].op):
        yield source
    yield from (_node(user, graph) for user in node.users)


def _written(op: Operation) -> list[Value]:
    if (definition := tf.op_def(op.name)) is None or op.name in _ONLY_LOOKS:
        return []
    return [
        value for each, value in zip(definition.inputs, op.operands, strict=False) if each.is_ref
    ]


def _read_predicates_once(graph: Operation) -> set[Operation]:
    """Gives the copies that read the predicate of a `tf.cond` for all of its Switches.

    The first Switch, which takes the predicate itself, is made to take that copy too.
    """
    copies = {switch.operands[1].op: None for switch in graph.walk(SWITCH)}
    found = set()
    for copy in filter(None, copies):
        if (op := tf_executor.wrapped_op(copy)) is None or op.name != "tf.Identity":
            continue
        for switch, number in list(op.operands[0].uses):
            if (switch.name, number) == (SWITCH, 1) and {*switch.operands[2:]} == {*copy.operands}:
                if switch.is_before(copy):
                    Builder.before(switch).insert(copy)
                switch.set_operand(1, copy.results[0])
                found.add(copy)
    return found


def _forwarded(node: Operation) -> tuple[Sequence[Value], Sequence[Value]]:
    """The inputs whose buffer a node may hand on, and the outputs that then have it."""
    if node.name in (SWITCH, SWITCH_N, ENTER, EXIT):
        return node.operands[:1], node.results[:-1]
    if node.name == MERGE:
        return tf_executor.data_inputs(node), node.results[:1]
    if node.name == SOURCE:
        return tf_executor.sink_of(node).operands[1:2], node.results[:1]
    op = tf_executor.wrapped_op(node)
    if op and op.results and (op.name in _SHARES_BUFFER or tf.is_reference(op.results[0].type)):
        return op.operands[:1], node.results[:1]
    return (), ()


def _owners(
    variables: Iterable[Operation | None], graph: Operation, detached: set[Operation]
) -> dict[Value, Value]:
    """The variable of each value that always has one variable's buffer."""

    def copies(value: Value) -> Iterator[Value]:
        for user in value.users:
            node = user.operands[0].op if user.name == SINK else _node(user, graph)
            inputs, outputs = _forwarded(node) if node else ((), ())
            if value in inputs:
                yield from (v for v in outputs if node not in detached or tf.is_reference(v.type))

    roots = [node.results[0] for node in variables if node and tf_executor.wrapped_op(node)]
    owners = {value: root for root in roots for value in reachable([root], copies)}
    mixed = [
        value
        for value, owner in owners.items()
        if value.op and any(owners.get(each) is not owner for each in _forwarded(value.op)[0])
    ]
    return {value: owners[value] for value in owners.keys() - reachable(mixed, copies)}


def _make_reference(value: Value, graph: Operation) -> None:
    assert value.op is not None
    plain, value.type = value.type, TensorType(value.type.shape, RefType(value.type.element))
    if op := tf_executor.wrapped_op(value.op):
        op.replace([Builder.before(op).value("tf.RefIdentity", op.operands, value.type)])
    for user, number in list(value.uses):
        if user.name == FETCH:
            result = graph.results[number]
            result.type, users = value.type, list(result.uses)
            read = Builder.after(graph).value("tf.Identity", [result], plain)
            for each, position in users:
                each.set_operand(position, read)

"""Making graphs and islands, and taking them apart."""

from collections.abc import Iterable, Sequence

from tfbridge.dialects.tf_executor.ops import FETCH, GRAPH, ISLAND, YIELD, control
from tfbridge.ir import Block, Builder, Operation, Region, Value


def build_graph(b: Builder, nodes: Block, fetches: Sequence[Value]) -> Operation:
    """A graph round `nodes`, to which this adds the fetch. Controls come last in `fetches`."""
    nodes.append(Operation(FETCH, fetches, location=b.location))
    types = [value.type for value in fetches if value.type is not control]
    return b.create(GRAPH, (), types, regions=[Region(nodes)])


def build_island(
    b: Builder, ops: Iterable[Operation], outputs: Sequence[Value], controls: Iterable[Value] = ()
) -> Operation:
    """Moves `ops` into a new island that yields `outputs`. Their uses are left as they are."""
    body = Region.holding(*ops, Operation(YIELD, outputs, location=b.location))
    return b.create(ISLAND, controls, [*(value.type for value in outputs), control], regions=[body])


def wrap(b: Builder, op: Operation, controls: Iterable[Value] = ()) -> Operation:
    """Moves `op` into a new island at its location, which takes over the uses of its results."""
    return _enclose(Builder(b.block, b.anchor, op.location), [op], op.results, controls)


def enclose(b: Builder, ops: Sequence[Operation]) -> Operation:
    """As `wrap`, for ops in order. Of several, the island yields the results used elsewhere."""
    if len(ops) == 1:
        return wrap(b, ops[0])
    inside = {each for op in ops for each in (op, *op.walk())}
    outputs = [value for op in ops for value in op.results if not inside.issuperset(value.users)]
    return _enclose(b, ops, outputs, ())


def _enclose(
    b: Builder, ops: Sequence[Operation], outputs: Sequence[Value], controls: Iterable[Value]
) -> Operation:
    island = build_island(b, ops, outputs, controls)
    for value, output in zip(outputs, island.results, strict=False):
        value.replace_uses(output, lambda user: not island.contains(user))
    return island


def add_control_inputs(node: Operation, controls: Iterable[Value]) -> None:
    """Appends those that it does not have yet."""
    present = set(node.operands)
    for value in controls:
        if value not in present:
            present.add(value)
            node.append_operand(value)


def inline_graph(graph: Operation) -> None:
    """Replaces a graph of islands by their ops. Their order already obeys the control edges."""
    b, fetch = Builder.before(graph), graph.body.terminator
    for island in graph.body.without_terminator:
        for output, value in zip(island.results, b.inline_block(island.body), strict=False):
            output.replace_uses(value)
    graph.replace(fetch.operands[: len(graph.results)])


def has_only_islands(graph: Operation) -> bool:
    """Whether it is free of TF1 control flow."""
    return all(node.name == ISLAND for node in graph.body.without_terminator)

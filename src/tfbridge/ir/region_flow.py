"""How control and values pass between an op and its regions, for analyses that know no op."""

from collections.abc import Callable, Container, Sequence
from typing import NamedTuple

from tfbridge.ir.core import Block, Operation, Region, Value
from tfbridge.ir.registry import Hook


class RegionEdge(NamedTuple):
    """An edge of control flow between an op and its regions.

    Control may go from `source` to `target`. None is the op itself: its start, or its end.
    """

    source: Region | None
    target: Region | None
    values: Sequence[Value] = ()
    receivers: Sequence[Value] = ()
    """The block arguments or results that `values` become. The op makes any others itself."""


region_edges = Hook[Callable[[Operation], list[RegionEdge]]]()
"""All the edges of a valid op."""
region_selector = Hook[Callable[[Operation, int], Region]]()
"""For an op that runs one region: which, given the value of its first operand."""


def edges_of(op: Operation) -> list[RegionEdge]:
    """All its edges; none if the op does not say."""
    edges = region_edges.get(op.name) if op.regions else None
    return edges(op) if edges else []


def is_loop(op: Operation) -> bool:
    """Whether control can go from one of its regions into one of them."""
    return any(edge.source is not None and edge.target is not None for edge in edges_of(op))


def while_blocks(op: Operation) -> tuple[Block, Block] | None:
    """The condition and the body of a loop that tests first, and hands on what it has tested."""
    match edges_of(op):
        case [(None, Region() as test, *_), (source, Region() as body, handed_on, _), *_]:
            if source is test and list(handed_on) == list(test.entry.arguments):
                return test.entry, body.entry
    return None


def carriers(loop: Operation, number: int) -> list[Value]:
    """What holds an operand of such a loop: its blocks' arguments, then its result; else none."""
    blocks = while_blocks(loop)
    return [*(block.arguments[number] for block in blocks), loop.results[number]] if blocks else []


def region_sources(
    value: Value, origin: Callable[[Block, Value], Value] = lambda block, value: value
) -> list[Value]:
    """What a result of an op, or an argument of its regions, may be after any run of the regions.

    `origin` follows a value that a block yields back through ops that only hand it on. A value that
    no edge gives, such as the counter of a `for` loop, is its own source.
    """
    op = value.op or value.block.parent_op
    edges = edges_of(op) if op else []
    sources, reached = dict[Value, None](), {value}
    pending = [value]
    for current in pending:
        incoming = [
            given if edge.source is None else origin(edge.source.entry, given)
            for edge in edges
            if (given := _given_to(current, edge)) is not None
        ]
        if not incoming:
            sources[current] = None
        pending += [each for each in dict.fromkeys(incoming) if each not in reached]
        reached.update(incoming)
    return list(sources)


def _given_to(receiver: Value, edge: RegionEdge) -> Value | None:
    """Receivers are numbered in a row, which spares a search."""
    place = receiver.index - edge.receivers[0].index if edge.receivers else -1
    is_received = 0 <= place < len(edge.receivers) and edge.receivers[place] is receiver
    return edge.values[place] if is_received else None


def region_successors(op: Operation, source: Region | None = None) -> list[RegionEdge] | None:
    """The edges out of `source`, or else out of the op's start. None if the op does not say."""
    return [edge for edge in edges_of(op) if edge.source is source] or None


def first_if_true(op: Operation, condition: int) -> Region:
    return op.regions[0 if condition else 1]


def numbered_or_last(op: Operation, index: int) -> Region:
    return op.regions[index if 0 <= index < len(op.regions) else -1]


def branch_edges(
    op: Operation,
    yielded: Callable[[Operation], Sequence[Value]] = lambda end: end.operands,
    results: Sequence[Value] | None = None,
) -> list[RegionEdge]:
    """For an op that runs one of its regions once. An empty region leads straight out."""
    results = op.results if results is None else results
    edges = []
    for region in op.regions:
        edges.append(RegionEdge(None, region if region.blocks else None))
        if region.blocks:
            edges.append(RegionEdge(region, None, yielded(region.entry.terminator), results))
    return edges


def drop_yielded(op: Operation, unused: Container[Value]) -> None:
    """Drops results of an op that gives what one of its regions yields, and stops yielding them."""
    kept = [result for result in op.results if result not in unused]
    for end in (block.terminator for block in op.blocks):
        end.set_operands([end.operands[result.index] for result in kept])
    op.set_results(kept)


def while_edges(op: Operation, forwarded: Sequence[Value] | None = None) -> list[RegionEdge]:
    """For a condition and a body. The condition forwards what follows its answer, by default."""
    condition, body = op.regions
    forwarded = condition.entry.terminator.operands[1:] if forwarded is None else forwarded
    return [
        RegionEdge(None, condition, op.operands, condition.entry.arguments),
        RegionEdge(condition, body, forwarded, body.entry.arguments),
        RegionEdge(condition, None, forwarded, op.results),
        RegionEdge(body, condition, body.entry.terminator.operands, condition.entry.arguments),
    ]

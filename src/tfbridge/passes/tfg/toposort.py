"""Topological sorting of `tfg` nodes, which a GraphDef may list in any order."""

import heapq

from tfbridge.dialects import tfg
from tfbridge.ir import Block, Operation, operation_pass

_MERGES, _BACK_EDGES = ("tfg.Merge", "tfg.RefMerge"), ("tfg.NextIteration", "tfg.RefNextIteration")


@operation_pass("tfg-toposort")
def toposort(op: Operation) -> None:
    """Orders the nodes of graphs and functions so that definitions come before uses.

    A loop is cut between NextIteration and Merge, and any other cycle at its first node.
    """
    for holder in (op, *op.walk(tfg.GRAPH, tfg.FUNC)):
        if holder.name in (tfg.GRAPH, tfg.FUNC):
            _sort(holder.body)


def _closes_loop(producer: Operation, user: Operation) -> bool:
    return producer.name in _BACK_EDGES and user.name in _MERGES


def _sort(block: Block) -> None:
    """The order is that of sweeping over the block again and again for ops that are ready."""
    ops = [op for op in block if not op.spec.terminator]
    end = block.last if block.last is not None and block.last.spec.terminator else None
    numbers = {op: number for number, op in enumerate(ops)}
    users: list[list[int]] = [[] for _ in ops]
    waiting = [0] * len(ops)
    for number, op in enumerate(ops):
        for value in op.nested_operands():
            if value.op is not None and value.op in numbers and not _closes_loop(value.op, op):
                users[numbers[value.op]].append(number)
                waiting[number] += 1
    ready = [(0, number) for number, count in enumerate(waiting) if not count]
    blocked = (number for number in range(len(ops)) if waiting[number] > 0)
    for _ in ops:
        if not ready:
            ready = [(0, number := next(blocked))]
            waiting[number] = 0
        sweep, number = heapq.heappop(ready)
        block.insert(ops[number], end)
        for user in users[number]:
            waiting[user] -= 1
            if not waiting[user]:
                heapq.heappush(ready, (sweep + (user < number), user))

"""Topological sorting of `tfg` nodes, which a GraphDef may list in any order."""

import heapq
from collections.abc import Callable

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
            sort_block(holder.body, _closes_loop)


def _closes_loop(producer: Operation, user: Operation) -> bool:
    return producer.name in _BACK_EDGES and user.name in _MERGES


def sort_block(
    block: Block,
    ignores: Callable[[Operation, Operation], bool] = lambda _producer, _user: False,
    *,
    eager: bool = False,
) -> list[Operation]:
    """Returns the ops at which it had to cut a cycle. It `ignores` some edges (producer, user).

    The order is that of sweeping over the block again and again for ops that are ready. With
    `eager`, an op that had to wait comes as soon as it can, and not in the next sweep.
    """
    ops = [op for op in block if not op.spec.terminator]
    end = block.last if block.last is not None and block.last.spec.terminator else None
    numbers = {op: number for number, op in enumerate(ops)}
    users: list[list[int]] = [[] for _ in ops]
    waiting = [0] * len(ops)
    for number, op in enumerate(ops):
        for value in op.nested_operands():
            if value.op is not None and value.op in numbers and not ignores(value.op, op):
                users[numbers[value.op]].append(number)
                waiting[number] += 1
    ready = [(0, number) for number, count in enumerate(waiting) if not count]
    blocked, cuts = (number for number in range(len(ops)) if waiting[number] > 0), []
    for _ in ops:
        if not ready:
            ready = [(0, number := next(blocked))]
            waiting[number] = 0
            cuts.append(ops[number])
        sweep, number = heapq.heappop(ready)
        block.insert(ops[number], end)
        for user in users[number]:
            waiting[user] -= 1
            if not waiting[user]:
                heapq.heappush(ready, (sweep + (user < number and not eager), user))
    return cuts

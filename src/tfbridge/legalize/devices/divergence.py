"""Which values and which control flow may differ from one replica to the next."""

from collections.abc import Iterator

from tfbridge.dialects.stablehlo.custom_calls import host_calls
from tfbridge.ir import Operation, Value
from tfbridge.ir.ordering import reachable
from tfbridge.ir.region_flow import edges_of, region_successors
from tfbridge.legalize.native.collectives import GROUPS

REPLICA_ID, ALL_GATHER = "stablehlo.replica_id", "stablehlo.all_gather"
ALL_REDUCE, REDUCE_SCATTER = "stablehlo.all_reduce", "stablehlo.reduce_scatter"
ALL_TO_ALL, PERMUTE = "stablehlo.all_to_all", "stablehlo.collective_permute"
COLLECTIVES = (ALL_GATHER, ALL_REDUCE, REDUCE_SCATTER, ALL_TO_ALL, PERMUTE)


class Divergence:
    """Divergence analysis of a StableHLO function, with replicas for threads."""

    def __init__(self, function: Operation) -> None:
        self.control: set[Operation] = set()
        """The loops and conditionals in which replicas may go different ways."""
        sources = [op for op in function.walk(REPLICA_ID, *COLLECTIVES) if not _unites(op)]
        sources += host_calls(function)
        results = (result for op in sources for result in op.results)
        self.values = set(reachable(results, self._dependents))

    def _dependents(self, value: Value) -> Iterator[Value]:
        holders = [] if value.op else [value.block.parent_op]
        for user, number in value.uses:
            owner = user.parent_op if user.spec.terminator else user
            assert owner is not None
            onward = region_successors(owner, None if user is owner else user.block.parent)
            if onward and len(onward) == 1:
                yield from onward[0].receivers[number : number + 1]
            elif not _unites(owner):
                self.control.update([owner] if onward else [])
                yield from owner.results
        for edge in (edge for op in holders if op for edge in edges_of(op)):
            yield from (y for x, y in zip(edge.values, edge.receivers, strict=True) if x is value)


def _unites(op: Operation) -> bool:
    """Whether all replicas get the same from it."""
    return op.name in (ALL_GATHER, ALL_REDUCE) and len(op.attributes[GROUPS].array) <= 1

"""Which values and which control flow may differ from one replica to the next."""

from collections.abc import Iterable

from tfbridge.dialects.stablehlo.custom_calls import host_calls
from tfbridge.ir import Operation, Value
from tfbridge.ir.ordering import reachable
from tfbridge.legalize.native.collectives import GROUPS

REPLICA_ID, ALL_GATHER = "stablehlo.replica_id", "stablehlo.all_gather"
ALL_REDUCE, REDUCE_SCATTER = "stablehlo.all_reduce", "stablehlo.reduce_scatter"
ALL_TO_ALL, PERMUTE = "stablehlo.all_to_all", "stablehlo.collective_permute"
COLLECTIVES = (ALL_GATHER, ALL_REDUCE, REDUCE_SCATTER, ALL_TO_ALL, PERMUTE)
WHILE = "stablehlo.while"
_BRANCHES = ("stablehlo.if", "stablehlo.case")


class Divergence:
    """Divergence analysis of a StableHLO function, with replicas for threads."""

    def __init__(self, function: Operation) -> None:
        self.control: set[Operation] = set()
        """The loops and conditionals in which replicas may go different ways."""
        sources = [op for op in function.walk(REPLICA_ID, *COLLECTIVES) if not _unites(op)]
        sources += host_calls(function)
        results = (result for op in sources for result in op.results)
        self.values = set(reachable(results, self._dependents))

    def _dependents(self, value: Value) -> list[Value]:
        return [each for use in value.uses for each in self._reached(*use)]

    def _reached(self, user: Operation, number: int) -> Iterable[Value]:
        owner = user.parent_op if user.spec.terminator else user
        assert owner is not None
        if owner.name == WHILE and user.block is not owner.body:
            return [owner.results[number], *(r.entry.arguments[number] for r in owner.regions)]
        if owner.name in _BRANCHES and user is not owner:
            return [owner.results[number]]
        if owner.name in (WHILE, *_BRANCHES):
            self.control.add(owner)
        return () if _unites(owner) else owner.results


def _unites(op: Operation) -> bool:
    """Whether all replicas get the same from it."""
    return op.name in (ALL_GATHER, ALL_REDUCE) and len(op.attributes[GROUPS].array) <= 1

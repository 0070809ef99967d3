"""Fusion of conditionals, before their host ops are extracted."""

from collections import defaultdict
from collections.abc import Sequence

from tfbridge.analysis.producers import producers_beside
from tfbridge.analysis.side_effects import SideEffectAnalysis
from tfbridge.dialects import tf_device
from tfbridge.dialects.tf import calls
from tfbridge.ir import Block, Builder, Operation, Region, Value, module_pass
from tfbridge.ir.dominance import earliest


@module_pass("tf-merge-control-flow")
def merge_control_flow(module: Operation) -> None:
    """Combines the IfRegions of a cluster that share a predicate, where dependencies allow.

    The host then has fewer predicates to wait for. Two stay apart if an op between them must run
    after the first and before the second.
    """
    blocks = [cluster.body for cluster in module.walk(tf_device.CLUSTER)]
    while blocks:
        # Merging brings inner conditionals together, so each depth gets a fresh analysis.
        effects = None
        for block in blocks:
            if groups := _shared_predicates(block):
                effects = effects or SideEffectAnalysis(module)
                merger = _Merger(block, effects)
                for group in groups:
                    merger.merge_group(group)
        blocks = [each for block in blocks for op in block for each in op.blocks]


def _shared_predicates(block: Block) -> list[list[Operation]]:
    groups: dict[Value, list[Operation]] = defaultdict(list)
    for op in block:
        if op.name == calls.IF_REGION:
            groups[op.operands[0]].append(op)
    return [group for group in groups.values() if len(group) > 1]


class _Merger:
    """Merges the conditionals of a block, group by group."""

    def __init__(self, block: Block, effects: SideEffectAnalysis) -> None:
        self._predecessors = {op: effects.predecessors(op) for op in block}
        self._merged_into: dict[Operation, Operation] = {}

    def merge_group(self, group: Sequence[Operation]) -> None:
        waiting = set(group)
        while len(waiting) > 1:
            first = earliest(waiting)
            members, delayed = self._segment(first, waiting)
            waiting.difference_update(members)
            if len(members) > 1:
                merged = _merge(members)
                self._predecessors[merged] = [p for op in members for p in self._predecessors[op]]
                self._merged_into.update(dict.fromkeys(members, merged))
                for op in reversed(delayed):
                    op.move_after(merged)

    def _needs(self, op: Operation) -> list[Operation]:
        ordered = (self._merged_into.get(each, each) for each in self._predecessors[op])
        return [*producers_beside(op), *ordered]

    def _segment(
        self, first: Operation, waiting: set[Operation]
    ) -> tuple[list[Operation], list[Operation]]:
        """The conditionals to merge with `first`, and the ops among them that depend on them."""
        members: dict[Operation, None] = {first: None}
        dependents: dict[Operation, None] = {}
        op, delayed = first, 0
        while len(members) < len(waiting) and op.next is not None:
            op = op.next
            needs = self._needs(op)
            is_late = any(each in dependents for each in needs)
            if op in waiting and not is_late:
                members[op], delayed = None, len(dependents)
            elif op in waiting:
                break
            elif is_late or any(each in members for each in needs):
                dependents[op] = None
        return list(members), list(dependents)[:delayed]


def _merge(members: Sequence[Operation]) -> Operation:
    """The new op takes the place of the last, and returns what is used outside them all."""
    first, last = members[0], members[-1]
    attributes = first.attributes | {"is_stateless": all(map(calls.is_stateless, members))}
    regions = [Region(Block()), Region(Block())]
    merged = Builder.before(last).create(first.name, first.operands, (), attributes, regions)
    yielded: list[dict[Value, Value]] = []
    for number, region in enumerate(regions):
        b = Builder.at_end(region.entry, first.location)
        values: dict[Value, Value] = {}
        for member in members:
            for op in member.regions[number].walk():
                op.remap_operands(values)
            inner = b.inline_block(member.regions[number].entry)
            values.update(zip(member.results, inner, strict=True))
        yielded.append(values)
    kept = [result for member in members for result in member.results if result.use_count]
    for region, values in zip(regions, yielded, strict=True):
        Builder.at_end(region.entry, first.location).create(calls.YIELD, [values[r] for r in kept])
    for result in kept:
        result.replace_uses(merged.append_result(result.type))
    for member in members:
        member.erase()
    return merged

"""Which definitions a use may see."""

from collections.abc import Iterable
from functools import reduce

from tfbridge.ir.core import Block, Operation, Region, Value
from tfbridge.ir.ordering import post_order


def is_inside(value: Value, op: Operation) -> bool:
    """Whether it is defined in one of the op's regions."""
    owner = value.block.parent_op
    return owner is not None and op.contains(owner)


def is_available(value: Value, op: Operation) -> bool:
    """Whether `op` could use it, judging by the order within blocks alone."""
    beside = value.block.ancestor_of(op)
    return beside is not None and (value.op is None or value.op.is_before(beside))


def earliest(ops: Iterable[Operation]) -> Operation:
    """Of some ops of one block."""
    return reduce(lambda first, other: other if other.is_before(first) else first, ops)


def reachable_blocks(region: Region) -> list[Block]:
    """In reverse post-order, so that a block comes after all that dominate it."""
    return post_order([region.entry], _successors)[::-1]


def _successors(block: Block) -> tuple[Block, ...]:
    return block.last.successors if block.last else ()


def immediate_dominators(region: Region) -> dict[Block, Block]:
    """For each reachable block, by Cooper, Harvey and Kennedy's method. The entry has itself."""
    order = reachable_blocks(region)
    rank = {block: number for number, block in enumerate(order)}
    dominators = {region.entry: region.entry}
    changed = True
    while changed:
        changed = False
        for block in order:
            for target in _successors(block):
                common, other = block, dominators.get(target, block)
                while common is not other:
                    if rank[common] > rank[other]:
                        common = dominators[common]
                    else:
                        other = dominators[other]
                if dominators.get(target) is not common:
                    dominators[target], changed = common, True
    return dominators


class Dominance:
    """Dominance between the blocks and ops of regions.

    Answers stay true while ops move, but not once branches change.
    """

    def __init__(self) -> None:
        self._trees: dict[Region, dict[Block, Block]] = {}

    def block_dominates(self, first: Block, second: Block) -> bool:
        """For blocks of one region. Every block dominates an unreachable one."""
        region = first.parent
        assert region is not None
        if region not in self._trees:
            self._trees[region] = immediate_dominators(region)
        tree = self._trees[region]
        if second not in tree:
            return True
        while second is not first and second is not region.entry:
            second = tree[second]
        return second is first

    def is_visible(self, value: Value, user: Operation) -> bool:
        """Whether `value` is defined on every path to `user`."""
        if value.op is not None and value.op.parent is None:
            return False
        home = value.block
        for op in (user, *user.ancestors()):
            if op.parent is home:
                holder = home.parent_op
                unordered = holder and (holder.spec.graph_regions or not holder.spec.registered)
                return value.op is None or bool(unordered) or value.op.is_before(op)
            if op.parent is not None and op.parent.parent is home.parent:
                return self.block_dominates(home, op.parent)
        return False

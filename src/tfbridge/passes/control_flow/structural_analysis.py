"""Structural analysis: sequences, conditionals and loops of blocks collapse, innermost first."""

from collections import Counter
from collections.abc import Callable, Sequence

from tfbridge.dialects import arith, cf, func, scf
from tfbridge.ir import Block, Builder, Operation, Region, Value, i1
from tfbridge.ir.dominance import reachable_blocks
from tfbridge.ir.rewriter import erase_unreachable_blocks
from tfbridge.passes.control_flow.state_machine import build_state_machine


def structure_blocks(function: Operation) -> None:
    """Makes a function of many blocks one block, with `scf.if` and `scf.while`.

    What has no such form, such as a loop with two entries, becomes a loop over a Case.
    """
    region = function.regions[0]
    if len(region.blocks) == 1 and not region.entry.terminator.successors:
        return
    erase_unreachable_blocks(function)
    last = _single_exit(function)
    while _Sweep(region).run():
        pass
    if region.entry.terminator.successors:
        build_state_machine(region, last)


def _single_exit(function: Operation) -> Operation:
    """The one return, to which the others now branch."""
    region = function.regions[0]
    ends = [block.terminator for block in region.blocks]
    last = region.append(Block(func.function_type(function).results))
    for end in ends:
        if end.name == func.RETURN:
            cf.branch(Builder.before(end), last, end.operands)
            end.erase()
        elif end.name not in (cf.BR, cf.COND_BR):
            raise end.error("is not a branch of the cf dialect, so it has no structured form")
    return Builder.at_end(last, function.location).create(func.RETURN, last.arguments)


class _Sweep:
    """One visit to each block, from the last."""

    def __init__(self, region: Region) -> None:
        self._region = region
        self._order = reachable_blocks(region)
        self._entries = Counter(to for each in self._order for to in each.terminator.successors)
        self._gone: set[Block] = set()

    def run(self) -> bool:
        # Sequences join from the front, so that an op moves once.
        joined = [self._join(block) for block in self._order if block not in self._gone]
        folded = [
            self._loop(block) or self._conditional(block)
            for block in reversed(self._order)
            if block not in self._gone and block.terminator.name == cf.COND_BR
        ]
        self._region.blocks[:] = [each for each in self._region.blocks if each not in self._gone]
        return any(joined) or any(folded)

    def _join(self, block: Block) -> bool:
        changed = False
        while (end := block.terminator).name == cf.BR and self._is_arm(end.successors[0], block):
            following = end.successors[0]
            Builder.before(end).move_block(following, end.operands)
            end.erase()
            self._gone.add(following)
            changed = True
        return changed

    def _is_arm(self, target: Block, source: Block) -> bool:
        return target is not source and self._entries[target] == 1

    def _onward(self, edge: cf.Edge, source: Block) -> Block:
        """Where an edge leads, after a block that nothing else enters and that has one way out."""
        target, end = edge[0], edge[0].terminator
        return end.successors[0] if self._is_arm(target, source) and end.name == cf.BR else target

    def _take(self, b: Builder, edge: cf.Edge, join: Block) -> Sequence[Value]:
        """Moves the ops on the way to `join` here, and returns the values that it is given."""
        target, values = edge
        if target is join:
            return values
        self._gone.add(target)
        return b.inline_block(target, values)

    def _conditional(self, block: Block) -> bool:
        end = block.terminator
        join, other = (self._onward(edge, block) for edge in cf.edges(end))
        if join is not other:
            return False
        regions = [Region(Block()), Region(Block())]
        for region, edge in zip(regions, cf.edges(end), strict=True):
            inner = Builder.at_end(region.entry, end.location)
            inner.create(scf.YIELD, self._take(inner, edge, join))
        b = Builder.before(end)
        chosen = b.create(scf.IF, end.operands[:1], join.argument_types, regions=regions)
        cf.branch(b, join, chosen.results)
        end.erase()
        self._entries[join] -= 1
        return True

    def _loop(self, header: Block) -> bool:
        """The header's ops become the condition, and the block is left holding the loop."""
        end, edges = header.terminator, cf.edges(header.terminator)
        repeats = [self._onward(edge, header) is header for edge in edges]
        if repeats.count(True) != 1:
            return False
        back, out = edges if repeats[0] else edges[::-1]
        condition, body, location = Block(header.argument_types), Block(), end.location
        inner = Builder.at_end(body, location)
        inner.create(scf.YIELD, self._take(inner, back, header))
        b, predicate = Builder.before(end), end.operands[0]
        if not repeats[0]:
            predicate = b.value("arith.xori", [predicate, arith.constant(b, True, i1)], i1)
        leave = cf.branch(b, *out)
        end.erase()
        for op in header.without_terminator:
            condition.append(op)
        for old, new in zip(header.arguments, condition.arguments, strict=True):
            old.replace_uses(new)
        test = Builder.at_end(condition, location).create(scf.CONDITION, [predicate])
        regions = [Region(condition), Region(body)]
        loop = Builder.before(leave).create(scf.WHILE, header.arguments, regions=regions)
        for value in (*condition.arguments, *(each for op in condition for each in op.results)):
            if any(map(_outside(condition), value.users)):
                value.replace_uses(loop.append_result(value.type), _outside(condition, body))
                value.replace_uses(body.add_argument(value.type), _outside(condition))
                test.append_operand(value)
        self._entries[header] -= 1
        return True


def _outside(*blocks: Block) -> Callable[[Operation], bool]:
    return lambda op: all(block.ancestor_of(op) is None for block in blocks)

"""Folding and pattern rewriting, to a fixed point."""

from __future__ import annotations

import logging
from collections.abc import Callable, Hashable, Iterable, Sequence
from typing import Literal, TypeAlias

from tfbridge.ir.attributes import Attribute, attribute_key
from tfbridge.ir.builder import Builder
from tfbridge.ir.core import Block, Operation, Value
from tfbridge.ir.dominance import reachable_blocks
from tfbridge.ir.effects import is_dead
from tfbridge.ir.registry import Hook, MultiHook
from tfbridge.ir.types import Type

Rewrite: TypeAlias = Value | Sequence[Value] | Literal[True] | None
"""What replaces the op's results; True if the pattern changed or erased it itself; or None."""
Pattern: TypeAlias = Callable[[Operation, "Rewriter"], Rewrite]
"""Checks first and builds after: when it returns None, it has changed nothing."""

canonicalizer = MultiHook[Pattern]()
folder = MultiHook[Callable[[Operation], Value | Attribute | list[Value | Attribute] | None]]()
"""An existing value or a constant for the result (a list for several). It changes nothing."""
constant_builder = Hook[Callable[[Builder, Attribute, Type], Value | None]]()
"""Makes the constant op for what a dialect's ops fold to."""

_log = logging.getLogger(__name__)


def pattern_set() -> MultiHook[Pattern]:
    """An empty set of patterns, to use as a decorator and then give to `apply_patterns`."""
    return MultiHook()


def constant_attribute(value: Value) -> Attribute | None:
    op = value.op
    return op.attributes.get("value") if op is not None and op.spec.constant else None


def fold(op: Operation) -> list[Value | Attribute] | None:
    """What each result of `op` is known to be. The op's own folders go before its dialect's."""
    for function in reversed(folder.all(op.name)):
        if (folded := function(op)) is not None:
            return folded if isinstance(folded, list) else [folded]
    return None


class Rewriter(Builder):
    """A builder placed before the matched op, which remembers what it creates."""

    def __init__(self, op: Operation) -> None:
        super().__init__(op.block, op, op.location)
        self.created: list[Operation] = []

    def insert(self, op: Operation) -> Operation:
        self.created.append(op)
        return super().insert(op)

    def decline(self, reason: str) -> Rewrite:
        """`return b.decline(...)` is `return None`, with the reason in the debug log."""
        _log.debug("%r is left as it is: %s", self.anchor, reason)
        return None


def apply_patterns(
    scope: Operation,
    *pattern_sets: MultiHook[Pattern],
    folding: bool = True,
    top_down: bool = True,
    max_iterations: int = 10,
    simplify_regions: bool = True,
) -> bool:
    """Rewrites the ops inside `scope`, and drops dead ones. Returns whether that converged.

    With `folding`, ops are also folded, and equal constants are shared and hoisted.
    """
    driver = _Driver(scope, pattern_sets, folding)
    for _ in range(max_iterations):
        changed = driver.sweep(top_down)
        if simplify_regions:
            changed |= erase_unreachable_blocks(scope)
        if not changed:
            return True
    return False


def erase_unreachable_blocks(scope: Operation) -> bool:
    changed = False
    for region in [r for op in (scope, *scope.walk()) for r in op.regions if len(r.blocks) > 1]:
        reachable = set(reachable_blocks(region))
        for block in region.blocks:
            if block not in reachable:
                changed = True
                for op in block.walk():
                    op.detach().set_operands(())
        region.blocks[:] = [block for block in region.blocks if block in reachable]
    return changed


class _Driver:
    """The greedy rewrite driver.

    Visits ops in the order that MLIR's greedy driver does, so that outputs read alike.
    """

    def __init__(
        self, scope: Operation, patterns: Sequence[MultiHook[Pattern]], folding: bool
    ) -> None:
        self._scope = scope
        self._patterns = patterns
        self._folding = folding
        self._worklist: dict[Operation, None] = {}

    def sweep(self, top_down: bool) -> bool:
        constants = ConstantPool(self._scope)
        ops = [
            op
            for op in self._scope.walk(post_order=not top_down)
            if not (self._folding and op.spec.constant) or constants.adopt(op)
        ]
        self._worklist = dict.fromkeys(reversed(ops) if top_down else ops)
        changed = False
        while self._worklist:
            op, _ = self._worklist.popitem()
            if op.parent is not None:
                changed |= self._visit(op)
        return changed

    def _visit(self, op: Operation) -> bool:
        if is_dead(op):
            self._erase(op)
            return True
        if self._folding and not op.spec.constant and self._fold(op):
            return True
        for patterns in self._patterns:
            for pattern in patterns.all(op.name):
                if self._apply(pattern, op):
                    return True
        return False

    def _apply(self, pattern: Pattern, op: Operation) -> bool:
        rewriter, operands = Rewriter(op), list(op.operands)
        outcome = pattern(op, rewriter)
        if outcome is None:
            return False
        self._enqueue(rewriter.created)
        if outcome is True:
            self._enqueue(operand.op for operand in operands)
            self._enqueue([op, *op.users])
        else:
            self._replace(op, [outcome] if isinstance(outcome, Value) else outcome)
        return True

    def _fold(self, op: Operation) -> bool:
        if (folded := fold(op)) is None:
            return op.spec.commutative and _move_constants_right(op)
        rewriter, make_constant = Rewriter(op), constant_builder.get(op.name)
        values = []
        for result, known in zip(op.results, folded, strict=True):
            if not isinstance(known, Value):
                known = make_constant(rewriter, known, result.type) if make_constant else None
            if known is None or known is result:
                for unused in reversed(rewriter.created):
                    unused.erase()
                return False
            values.append(known)
        self._enqueue(rewriter.created)
        self._replace(op, values)
        return True

    def _replace(self, op: Operation, values: Sequence[Value]) -> None:
        self._enqueue(op.users)
        op.replace_uses(values)
        self._erase(op)

    def _erase(self, op: Operation) -> None:
        # A producer left with one user or none may now match or die.
        inputs = op.nested_operands()
        op.erase()
        self._enqueue(value.op for value in inputs if value.use_count <= 1)

    def _enqueue(self, ops: Iterable[Operation | None]) -> None:
        for op in ops:
            if op is not None and op.parent is not None:
                self._worklist.setdefault(op)


def _move_constants_right(op: Operation) -> bool:
    ordered = sorted(op.operands, key=lambda value: constant_attribute(value) is not None)
    if ordered == op.operands:
        return False
    op.set_operands(ordered)
    return True


class ConstantPool:
    """Keeps one of each constant, at the top of the nearest region that may hold it."""

    def __init__(self, scope: Operation) -> None:
        self._scope = scope
        self._shared: dict[Hashable, Operation] = {}
        self._adopted: set[Operation | None] = {None}

    def adopt(self, op: Operation) -> bool:
        """False if `op` was a repeat, and is gone."""
        home = self._home(op)
        key = home, op.name, op.result.type, attribute_key(op.attributes.get("value"))
        shared = self._shared.setdefault(key, op)
        if shared is not op:
            op.replace(shared.results)
            return False
        if op.parent is not home or op.previous not in self._adopted:
            home.insert(op, home.first)
        self._adopted.add(op)
        return True

    def _home(self, op: Operation) -> Block:
        holder = op.parent_op
        while holder is not None and holder is not self._scope:
            spec = holder.spec
            if spec.isolated or spec.holds_constants or not spec.registered:
                break
            op, holder = holder, holder.parent_op
        assert op.block.parent is not None
        return op.block.parent.entry

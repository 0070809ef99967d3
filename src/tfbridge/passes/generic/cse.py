"""Common subexpression elimination."""

from collections.abc import Hashable
from typing import NamedTuple

from tfbridge.dialects.tf.types import is_reference
from tfbridge.ir import (
    UNKNOWN,
    Block,
    EffectKind,
    Operation,
    Region,
    Value,
    attribute_key,
    effects_of,
    is_dead,
    operation_pass,
)
from tfbridge.ir.dominance import immediate_dominators


@operation_pass("cse")
def cse(op: Operation) -> None:
    """Shares identical ops. Those that read state are shared only with no write between them.

    Also drops the ops that were dead to begin with.
    """
    numbering = _ValueNumbering()
    for region in op.regions:
        numbering.region(region, {})
    for each in reversed(numbering.redundant):
        if each.parent is not None:
            each.erase()


class _Epoch(NamedTuple):
    """A stretch of one block in which no state changes."""

    block: Block
    writes: int


_Known = dict[Hashable, Operation]
"""The ops that dominate the current one, in order, so that leaving a scope pops the last ones."""


class _ValueNumbering:
    """Value numbering, scoped by dominance."""

    def __init__(self) -> None:
        self.redundant: list[Operation] = []

    def region(self, region: Region, known: _Known) -> None:
        if not region.blocks:
            return
        children: dict[Block, list[Block]] = {}
        for block, dominator in immediate_dominators(region).items():
            if block is not dominator:
                children.setdefault(dominator, []).append(block)
        outer = len(known)
        pending = [(region.entry, outer)]
        while pending:
            block, inherited = pending.pop()
            _truncate(known, inherited)
            self._block(block, known)
            pending += [(child, len(known)) for child in children.get(block, ())]
        _truncate(known, outer)

    def _block(self, block: Block, known: _Known) -> None:
        now = _Epoch(block, 0)
        for op in block:
            sees_outside = op.spec.registered and not op.spec.isolated
            for region in op.regions:
                self.region(region, known if sees_outside else {})
            kinds = _effect_kinds(op)
            if is_dead(op):
                self.redundant.append(op)
            elif kinds <= {EffectKind.READ}:
                self._share(op, known, now if kinds else None)
            elif kinds != {EffectKind.ALLOCATE}:
                now = _Epoch(block, now.writes + 1)

    def _share(self, op: Operation, known: _Known, epoch: _Epoch | None) -> None:
        if op.spec.terminator or any(len(region.blocks) > 1 for region in op.regions):
            return
        earlier = known.setdefault((epoch, _identity(op, {})), op)
        if earlier is not op:
            op.replace_uses(earlier.results)
            self.redundant.append(op)
            if earlier.location is UNKNOWN:
                earlier.location = op.location


def _truncate(known: _Known, length: int) -> None:
    while len(known) > length:
        known.popitem()


def _effect_kinds(op: Operation) -> set[EffectKind]:
    if (effects := effects_of(op)) is None:
        return {EffectKind.WRITE}
    kinds = {effect.kind for effect in effects}
    # Any op that is given a TF1 reference variable reads it at that moment.
    for each in (op, *op.walk()) if op.regions else (op,):
        if any(is_reference(operand.type) for operand in each.operands):
            kinds.add(EffectKind.READ)
    return kinds


def _identity(op: Operation, numbers: dict[Value, int]) -> Hashable:
    """Equal for ops that compute the same. `numbers` stand in for the values inside regions."""
    operands = [numbers.get(operand) or id(operand) for operand in op.operands]
    if op.spec.commutative:
        operands.sort()
    regions = [tuple(_block_identity(b, numbers) for b in region.blocks) for region in op.regions]
    attributes = attribute_key(op.attributes) if op.attributes else None
    return op.name, tuple(operands), tuple(op.result_types), attributes, op.successors, *regions


def _block_identity(block: Block, numbers: dict[Value, int]) -> Hashable:
    for value in (*block.arguments, *(result for op in block for result in op.results)):
        numbers[value] = -1 - len(numbers)  # Negative, unlike any id.
    return tuple(block.argument_types), *(_identity(op, numbers) for op in block)

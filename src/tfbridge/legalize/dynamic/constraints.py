"""What an op demands of its open sizes, found by putting trial sizes to its shape rule.

Where the rule is more lenient than the kernel, the kernel is asked too. So no op's constraints are
stated a second time. Nothing found here is taken on trust: the lowering asserts each constraint,
and the kernel must accept them as enough.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple, TypeAlias

import numpy as np

from tfbridge.dialects.tf import traits
from tfbridge.dialects.tf.calling import Invalid
from tfbridge.dialects.tf.inference import Known, infer_types
from tfbridge.ir import Array, Block, Builder, Dim, Operation, Shape, Type, Value
from tfbridge.legalize.dynamic.size_search import split_ties, threshold

# A prime, and above any bound that an attribute is likely to set.
_LARGE = 1_000_003
_LARGEST_STEP = 128
_AMPLE = 1 << 14


class Slot(NamedTuple):
    """An open size: a dimension of an operand, or an entry of one that holds sizes."""

    operand: int
    position: int


class Quotient(NamedTuple):
    """A size that is `(source + offset) // divisor + extra`."""

    source: Slot
    offset: int = 0
    divisor: int = 1
    extra: int = 0


@dataclass
class SizeClass:
    """Slots that share a size, which is `least + step * n` for any `n` from 0 up."""

    slots: list[Slot]
    least: int
    step: int
    """It is 0 if only one size will do."""
    broadcasts: bool = False
    """Whether any of the slots may be 1 instead."""

    def sample(self, number: int) -> int:
        return self.least + self.step * (_LARGE // max(self.step, 1) + number)


_Judge: TypeAlias = Callable[[list[SizeClass]], bool]


@dataclass
class Operands:
    """What is known of an op's operands."""

    types: Sequence[Type]
    constants: Mapping[int, Array] = field(default_factory=dict)
    entries: Mapping[int, Sequence[Dim]] = field(default_factory=dict)
    """For those that hold sizes, of which some are open: their elements, flattened."""
    quotients: Mapping[Slot, Quotient] = field(default_factory=dict)
    """The open sizes that follow from others, and so are in no class."""

    def sizes(self, number: int) -> Sequence[Dim]:
        if number in self.constants:
            return ()
        return self.entries.get(number, self.types[number].shape or ())

    def numbers(self, number: int) -> Sequence[Dim]:
        """As `sizes`, but of a constant it gives the elements."""
        constant = self.constants.get(number)
        return self.sizes(number) if constant is None else list(constant.ravel().tolist())

    def size(self, slot: Slot) -> Dim:
        return self.numbers(slot.operand)[slot.position]

    def least(self, slot: Slot) -> int:
        """No tensor is empty, but a size that an operand holds may be 0."""
        own = (each for each in self.quotients.values() if each.source == slot)
        needed = [(1 - each.extra) * each.divisor - each.offset for each in own]
        return max([int(bool(needed) or slot.operand not in self.entries), *needed])

    def fixed_sizes(self) -> set[int]:
        sizes = (size for number in range(len(self.types)) for size in self.sizes(number))
        return {size for size in sizes if size is not None and size > 0}


class _Trial(Known):
    """A twin of the op, whose operands can be given any sizes."""

    def __init__(self, op: Operation, operands: Operands) -> None:
        self._operands = operands
        block = Block(operands.types)
        b = Builder.at_end(block)
        self._twin = b.create(op.name, block.arguments, op.result_types, dict(op.attributes))
        self._entries: dict[int, list[Dim]] = {}

    def value(self, value: Value) -> Array | None:
        entries = self._entries.get(value.index)
        if entries is None or None in entries:
            return self._operands.constants.get(value.index)
        return np.array(entries, value.type.dtype).reshape(value.type.dims)

    def as_shape(self, value: Value) -> Shape:
        entries = self._entries.get(value.index)
        return tuple(entries) if entries and value.type.rank == 1 else super().as_shape(value)

    def accepts(self, trial: Mapping[Slot, int]) -> bool:
        for number, operand in enumerate(self._twin.operands):
            known = enumerate(self._operands.sizes(number))
            sizes = [trial.get(Slot(number, position), size) for position, size in known]
            if number in self._operands.entries:
                self._entries[number] = sizes
            elif number not in self._operands.constants:
                operand.type = operand.type.with_shape(tuple(sizes))
        try:
            infer_types(self._twin, self)
        except Invalid:
            return False
        return True


def size_classes(op: Operation, operands: Operands) -> list[SizeClass]:
    """Every free size is in one class. Two share theirs only if the op needs them to agree."""
    trial, classes = _Trial(op, operands), list[SizeClass]()
    sizes = [operands.sizes(number) for number in range(len(operands.types))]
    fixed = operands.fixed_sizes()
    may_broadcast = op.name in traits.BROADCASTS_SOME_AXES
    for number, each in enumerate(sizes):
        for slot in (Slot(number, position) for position, size in enumerate(each) if size is None):
            if slot in operands.quotients:
                continue
            own = _alone(trial, slot, operands.least(slot), fixed, may_broadcast)
            if (tied := _tied_class(trial, own, classes)) is None:
                classes.append(own)
                continue
            tied.broadcasts = may_broadcast and trial.accepts({tied.slots[0]: _LARGE, slot: 1})
            tied.slots.append(slot)
            tied.least, tied.step = max(tied.least, own.least), max(tied.step, own.step)
    return classes


def _alone(trial: _Trial, slot: Slot, least: int, fixed: set[int], broadcasts: bool) -> SizeClass:
    """The sizes that the slot can have, whatever the other open ones are."""

    def accepts(size: int) -> bool:
        return trial.accepts({slot: size})

    if accepts(_LARGE) and accepts(_LARGE + 1):
        return SizeClass([slot], threshold(range(least, _LARGE), accepts), 1)
    accepted = list(filter(accepts, sorted(fixed.union(range(1, 2 * _LARGEST_STEP + 1)))))
    if not accepted:
        return SizeClass([slot], least, 1)  # The kernel will say what is wrong.
    if broadcasts and len(accepted) == 2 and accepted[0] == 1:
        return SizeClass([slot], accepted[1], 0, broadcasts=True)
    if len(accepted) > 1:
        found = SizeClass([slot], accepted[0], accepted[1] - accepted[0])
        if accepts(found.sample(0)):
            return found
        if accepted == list(range(1, len(accepted) + 1)) and len(accepted) > 2:
            return SizeClass([slot], least, 1)  # It has an upper bound, which the kernel may need.
    return SizeClass([slot], accepted[0], 0)


def _tied_class(trial: _Trial, own: SizeClass, classes: Sequence[SizeClass]) -> SizeClass | None:
    [slot], varying = own.slots, [each for each in classes if each.step]
    others = {each.slots[0]: each.sample(0) for each in varying}
    if not own.step or trial.accepts({**others, slot: own.sample(1)}):
        return None
    for each in varying:
        first, wider = each.slots[0], max(each, own, key=lambda one: one.step)
        small, large = wider.sample(0), wider.sample(1)
        if trial.accepts({first: small, slot: small}) and not (
            trial.accepts({first: small, slot: large}) or trial.accepts({first: large, slot: small})
        ):
            return each
    return None


def tightened(
    classes: Sequence[SizeClass], operands: Operands, suffice: _Judge
) -> list[SizeClass] | None:
    """Classes that `suffice` for the kernel: it joins them all, then splits what it can."""
    fixed, varying = ([each for each in classes if bool(each.step) is v] for v in (False, True))
    if not varying:
        return None

    def accepts(others: list[SizeClass]) -> bool:
        return suffice([*fixed, *others])

    found = next(_candidates(varying, operands, accepts), None)
    return fixed + found if found and _are_needed(found, varying, accepts) else None


def _candidates(
    classes: list[SizeClass], operands: Operands, accepts: _Judge
) -> Iterator[list[SizeClass]]:
    if accepts([_joined(classes)]):
        yield _untied(classes, accepts)
    ample = [replace(each, least=each.least + each.step * _AMPLE) for each in classes]
    if accepts([_joined(ample)]):
        yield _with_least_bounds(_untied(ample, accepts), accepts)
    for size in sorted(operands.fixed_sizes()):
        if accepts([_joined(classes, size)]):
            yield _untied(classes, accepts, size)


def _are_needed(found: list[SizeClass], before: list[SizeClass], accepts: _Judge) -> bool:
    """Whether the kernel refuses numbers that break the new ties, and not merely such symbols."""
    home = {slot: each for each in found for slot in each.slots}
    homes = [home[each.slots[0]] for each in before]
    sizes = [new.least + new.step for new in homes]
    for number, (each, new) in enumerate(zip(before, homes, strict=True)):
        if not new.step or len(new.slots) > len(each.slots):
            broken = [size + each.step * (at == number) for at, size in enumerate(sizes)]
            if accepts([_joined([one], size) for one, size in zip(before, broken, strict=True)]):
                return False
    return True


def _untied(classes: list[SizeClass], accepts: _Judge, size: int = 0) -> list[SizeClass]:
    """Those that cannot have a size of their own share one, which is `size` unless that is 0."""

    def joined(groups: list[list[SizeClass]], rest: list[SizeClass]) -> list[SizeClass]:
        return [*map(_joined, groups), *([_joined(rest, size)] if rest else [])]

    return joined(
        *split_ties(classes, lambda *parts: accepts(joined(*parts)), may_all_leave=size > 0)
    )


def _with_least_bounds(classes: list[SizeClass], accepts: _Judge) -> list[SizeClass]:
    """Takes back as much of the `_AMPLE` steps in each lower bound as the kernel can spare."""
    for each in classes:
        least = each.least - each.step * _AMPLE

        def is_enough(steps: int, each: SizeClass = each, least: int = least) -> bool:
            trial = replace(each, least=least + each.step * steps)
            return accepts([trial if other is each else other for other in classes])

        each.least = least + each.step * threshold(range(_AMPLE), is_enough)
    return classes


def _joined(classes: Sequence[SizeClass], size: int = 0) -> SizeClass:
    """They share `size`, or an open size if that is 0."""
    slots = [slot for each in classes for slot in each.slots]
    if size:
        return SizeClass(slots, size, 0)
    least, step = max(1, *(each.least for each in classes)), max(each.step for each in classes)
    return SizeClass(slots, least, step, len(classes) == 1 and classes[0].broadcasts)

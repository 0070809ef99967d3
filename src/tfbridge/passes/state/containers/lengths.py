"""Bounding lists' lengths, trip counts and assumptions, by running a function on intervals.

Only lists and single integers or booleans have values here. A loop is followed one iteration at a
time while that promises a bound; after that, whatever still changes is unbounded.
"""

import functools
import itertools
import math
from collections.abc import Sequence

from tfbridge.analysis.intervals import (
    ANY,
    ARITHMETIC,
    MAYBE,
    ZERO,
    Range,
    added,
    comparisons_in,
    hull,
    maximum,
    minimum,
    without_offset,
)
from tfbridge.analysis.list_families import Families, Family
from tfbridge.dialects import tf
from tfbridge.dialects.tf import lists, traits
from tfbridge.dialects.tf.forwarding import is_identity
from tfbridge.dialects.tf.inference import Known
from tfbridge.dialects.tfbridge import ASSUMPTION
from tfbridge.ir import Block, Operation, Region, Value, i1, i32, i64, region_selector, while_blocks

BUDGET = 500_000
"""How many scalar ops may be run to follow loops, which takes a few seconds."""
_FAR = 2**40
_ANY_LENGTH = Range(0, math.inf)


def _is_counter(value: Value) -> bool:
    return value.type.shape in ((), (1,)) and value.type.element in (i1, i32, i64)


class Lengths:
    """What one run of a function on intervals finds out."""

    def __init__(self, function: Operation, families: Families, known: Known, budget: int) -> None:
        """`budget` is how many ops may be run in following loops."""
        self._families, self._known, self._budget = families, known, budget
        self._now: dict[Value, Range] = {}
        self._ever: dict[Value, Range] = {}
        self._items: dict[Family, Range] = {}
        self._steps: dict[Block, list[Operation]] = {}
        self.trip_counts: dict[Operation, Range] = {}
        """How often each loop runs its body."""
        self.may_fail: set[Value] = set()
        """The conditions of assumptions that may be false where they are tested."""
        self._is_reached = True
        self._run(function.body, ())

    def of(self, value: Value) -> Range:
        """Every length that a list may have."""
        return self._ever.get(value, _ANY_LENGTH)

    def _get(self, value: Value) -> Range:
        if value not in self._now:
            array = self._known.value(value) if _is_counter(value) else None
            if array is not None:
                self._now[value] = Range(int(array.item()), int(array.item()))
            elif tf.is_variant(value.type):
                self._now[value] = _ANY_LENGTH
            elif value.type.element is i1:
                self._now[value] = MAYBE
            else:
                self._now[value] = hull(value, self._known) if _is_counter(value) else ANY
        return self._now[value]

    def _set(self, values: Sequence[Value], ranges: Sequence[Range]) -> None:
        for value, range_ in zip(values, ranges, strict=False):
            if tf.is_variant(value.type):
                range_ = maximum(range_, ZERO)
                self._ever[value] = range_.join(self._ever.get(value, range_))
            self._now[value] = range_

    def _matters(self, op: Operation) -> bool:
        if while_blocks(op) or region_selector.get(op.name) or ASSUMPTION in op.attributes:
            return True
        if self._families.of(op):
            return True
        is_known_op = op.name in (*ARITHMETIC, *traits.RESHAPE, "tf.Cast") or is_identity(op)
        values = (*(op.operands[:1] if op.name in traits.RESHAPE else op.operands), *op.results)
        if not is_known_op or not all(_is_counter(v) or tf.is_variant(v.type) for v in values):
            return False
        return op.name != "tf.Cast" or op.result.type.element is not i1

    def _run(self, block: Block, arguments: Sequence[Range]) -> list[Range]:
        if block not in self._steps:
            self._steps[block] = list(filter(self._matters, block))
        self._set(block.arguments, arguments)
        self._budget -= len(self._steps[block]) + 1
        for op in self._steps[block]:
            self._set(op.results, self._results(op))
        return list(map(self._get, block.terminator.operands))

    def _run_unreached(self, block: Block, arguments: Sequence[Range] = ()) -> None:
        """A block that never runs is still compiled, so its lists need lengths too."""
        if block not in self._steps:
            was_reached, self._is_reached = self._is_reached, False
            self._run(block, arguments)
            self._is_reached = was_reached

    def _results(self, op: Operation) -> Sequence[Range]:
        operands = list(map(self._get, op.operands))
        if ASSUMPTION in op.attributes:
            if self._is_reached and operands[0].low < 1:
                self.may_fail.add(op.operands[0])
            return []
        if family := self._families.of(op):
            return self._list_op(op, family, operands)
        if select := region_selector.get(op.name):
            taken = None if operands[0].exact is None else select(op, operands[0].exact)
            return self._conditional(op, taken)
        if op.regions:
            return self._loop(op, operands)
        return [ARITHMETIC[op.name](*operands)] if op.name in ARITHMETIC else operands

    def _list_op(self, op: Operation, family: Family, operands: list[Range]) -> Sequence[Range]:
        """The results that are left out are nothing that is followed here."""
        length = operands[0] if operands else ZERO
        item = [self._items.get(family, ZERO).join(ZERO)] if family.inner else []
        if family.inner and op.name in (lists.PUSH, lists.SET):
            self._items[family] = operands[-1].join(self._items.get(family, operands[-1]))
        match op.name:
            case lists.EMPTY | lists.PLACEHOLDER:
                return [ZERO]
            case lists.RESERVE:
                return [operands[1]]
            case lists.FROM_TENSOR | lists.SPLIT:
                rows = op.operands[0 if op.name == lists.FROM_TENSOR else 2].type.shape
                return [Range(rows[0], rows[0]) if rows and rows[0] is not None else _ANY_LENGTH]
            case lists.PUSH:
                return [length.plus(1)]
            case lists.POP:
                family.shrinks = True
                return [length.plus(-1), *item]
            case lists.GET:
                return item
            case lists.SET if lists.may_grow_on_write(op):
                return [maximum(length, operands[1].plus(1))]
            case lists.RESIZE:
                family.shrinks |= operands[1].low < length.high
                return [operands[1]]
            case lists.SCATTER_INTO:
                return [maximum(length, self._reach(op.operands[2]))]
            case lists.APPEND:
                return [added(*operands)]
            case "tf.AddN":
                return [functools.reduce(maximum, operands)]
            case lists.SET | lists.LENGTH | "tf.ZerosLike":
                return [length]
        if op.name in lists.SCATTERS:
            count, indices = operands[3] if len(operands) > 3 else ZERO, op.operands[1]
            if count.low <= 0 and self._known.ints(indices) is None:
                return [_ANY_LENGTH]
            return [maximum(count, self._reach(indices))]
        return []

    def _reach(self, indices: Value) -> Range:
        """Indices that are not known may not grow a list, which is checked when they are."""
        return Range(*[max(self._known.ints(indices) or (), default=-1) + 1] * 2)

    def _conditional(self, op: Operation, taken: Region | None) -> list[Range]:
        if taken is None:
            return _joined(*(self._run(region.entry, ()) for region in op.regions))
        for region in op.regions:
            if region is not taken:
                self._run_unreached(region.entry)
        return self._run(taken.entry, ())

    def _loop(self, loop: Operation, state: list[Range]) -> list[Range]:
        condition, body = (region.entry for region in loop.regions)
        exits: list[list[Range]] = []
        for iteration in itertools.count():
            predicate = self._run(condition, state)[0]
            if not predicate.low:
                self._count(loop, Range(iteration, iteration))
                exits = [_joined(state, *exits)]
            if not predicate.high:
                self._run_unreached(body, state)
                break
            following = self._run(body, state)
            is_endless = following == state or (
                not predicate.low and self._may_never_end(loop, state, following)
            )
            if is_endless or self._budget <= 0:
                self._count(loop, Range(iteration, math.inf))
                return _joined(self._widened(loop, state), *exits)
            state = following
        return exits[0]

    def _count(self, loop: Operation, count: Range) -> None:
        self.trip_counts[loop] = count.join(self.trip_counts.get(loop, count))

    def _may_never_end(self, loop: Operation, state: list[Range], following: list[Range]) -> bool:
        """Whether the condition may hold even when every counter has gone far on its way."""
        arguments = loop.body.arguments
        far = [
            old
            if tf.is_variant(argument.type) or not 0 < abs(new.low - old.low) < _FAR
            else new.plus(math.copysign(_FAR, new.low - old.low))
            for argument, old, new in zip(arguments, state, following, strict=True)
        ]
        tests_length = any(op.name == lists.LENGTH for op in self._steps[loop.body])
        return not tests_length and bool(self._run(loop.body, far)[0].high)

    def _entering(self, loop: Operation, state: list[Range]) -> list[Range]:
        """The part of the state that passes the loop's condition, which has just run on it."""
        narrowed = dict(zip(loop.body.arguments, state, strict=True))
        for a, b, gap in comparisons_in(loop.body.terminator.operands[0]):
            if not (_is_counter(a) and _is_counter(b)):
                continue
            below = Range(-math.inf, self._get(b).high - gap)
            above = Range(self._get(a).low + gap, math.inf)
            for side, bound in ((a, below), (b, above)):
                counter, offset = without_offset(side, self._known)
                if counter in narrowed:
                    narrowed[counter] = narrowed[counter].within(bound.plus(-offset))
        return list(narrowed.values())

    def _widened(self, loop: Operation, state: list[Range]) -> list[Range]:
        condition, body = (region.entry for region in loop.regions)
        while True:
            self._run(condition, state)
            wider = [
                Range(
                    old.low if new.low >= old.low else -math.inf,
                    old.high if new.high <= old.high else math.inf,
                )
                for old, new in zip(
                    state, self._run(body, self._entering(loop, state)), strict=True
                )
            ]
            wider = [
                minimum(maximum(each, ZERO), Range(1, 1)) if argument.type.element is i1 else each
                for argument, each in zip(body.arguments, wider, strict=True)
            ]
            if wider == state:
                return state
            state = wider


def _joined(*states: Sequence[Range]) -> list[Range]:
    return [functools.reduce(Range.join, ranges) for ranges in zip(*states, strict=True)]

"""Bounding the lengths of tensor lists, by running a function on intervals.

Only lists and integer or boolean scalars have values here. A loop is followed turn by turn, for as
long as that promises a bound; after that, whatever still changes is unbounded.
"""

import functools
import itertools
import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from tfbridge.dialects import tf
from tfbridge.dialects.tf import calls, lists
from tfbridge.dialects.tf.forwarding import is_identity
from tfbridge.dialects.tf.inference import Known
from tfbridge.ir import Block, Operation, Value, i1, i32, i64
from tfbridge.passes.state.containers.families import Families, Family

_FAR = 2**40


class Range(NamedTuple):
    low: float
    high: float

    @property
    def exact(self) -> int | None:
        return int(self.low) if self.low == self.high else None

    def join(self, other: "Range") -> "Range":
        return Range(min(self.low, other.low), max(self.high, other.high))

    def plus(self, amount: float) -> "Range":
        return Range(self.low + amount, self.high + amount)


_ANY, _ANY_LENGTH = Range(-math.inf, math.inf), Range(0, math.inf)
_ZERO, _MAYBE = Range(0, 0), Range(0, 1)


def _maximum(a: Range, b: Range) -> Range:
    return Range(max(a.low, b.low), max(a.high, b.high))


def _minimum(a: Range, b: Range) -> Range:
    return Range(min(a.low, b.low), min(a.high, b.high))


def _product(a: Range, b: Range) -> Range:
    corners = [x * y if x and y else 0 for x in a for y in b]
    return Range(min(corners), max(corners))


def _less(a: Range, b: Range) -> Range:
    return Range(a.high < b.low, a.low < b.high)


def _not(a: Range) -> Range:
    return Range(1 - a.high, 1 - a.low)


def _equal(a: Range, b: Range) -> Range:
    return _minimum(_not(_less(a, b)), _not(_less(b, a)))


def _on_exact(function: Callable[[int, int], int]) -> Callable[[Range, Range], Range]:
    def apply(a: Range, b: Range) -> Range:
        if a.exact is None or not b.exact:
            return _ANY
        return Range(*[function(a.exact, b.exact)] * 2)

    return apply


def _select(condition: Range, a: Range, b: Range) -> Range:
    return a if condition.low else (a.join(b) if condition.high else b)


_ARITHMETIC: dict[str, Callable[..., Range]] = {
    **dict.fromkeys(("tf.Add", "tf.AddV2"), lambda a, b: Range(a.low + b.low, a.high + b.high)),
    **dict.fromkeys(("tf.Select", "tf.SelectV2"), _select),
    **dict.fromkeys(("tf.Minimum", "tf.LogicalAnd"), _minimum),
    **dict.fromkeys(("tf.Maximum", "tf.LogicalOr"), _maximum),
    "tf.Sub": lambda a, b: Range(a.low - b.high, a.high - b.low),
    "tf.Mul": _product,
    "tf.FloorDiv": _on_exact(int.__floordiv__),
    "tf.FloorMod": _on_exact(int.__mod__),
    "tf.Less": _less,
    "tf.Greater": lambda a, b: _less(b, a),
    "tf.LessEqual": lambda a, b: _not(_less(b, a)),
    "tf.GreaterEqual": lambda a, b: _not(_less(a, b)),
    "tf.Equal": _equal,
    "tf.NotEqual": lambda a, b: _not(_equal(a, b)),
    "tf.LogicalNot": _not,
    "tf.ToBool": lambda a: _not(_equal(a, _ZERO)),
}


def _is_counter(value: Value) -> bool:
    return value.type.shape == () and value.type.element in (i1, i32, i64)


class Lengths:
    def __init__(self, function: Operation, families: Families, known: Known, budget: int) -> None:
        """`budget` is how many ops may be run in following loops."""
        self._families, self._known, self._budget = families, known, budget
        self._now: dict[Value, Range] = {}
        self._ever: dict[Value, Range] = {}
        self._items: dict[Family, Range] = {}
        self._steps: dict[Block, list[Operation]] = {}
        self.turns: dict[Operation, Range] = {}
        """How often each loop runs its body."""
        self._run(function.body, ())

    def of(self, value: Value) -> Range:
        """Every length that a list may have."""
        return self._ever.get(value, _ANY_LENGTH)

    def _get(self, value: Value) -> Range:
        if value not in self._now:
            array = self._known.value(value) if _is_counter(value) else None
            if array is not None:
                self._now[value] = Range(int(array), int(array))
            elif tf.is_variant(value.type):
                self._now[value] = _ANY_LENGTH
            else:
                self._now[value] = _MAYBE if value.type.element is i1 else _ANY
        return self._now[value]

    def _set(self, values: Sequence[Value], ranges: Sequence[Range]) -> None:
        for value, range_ in zip(values, ranges, strict=False):
            if tf.is_variant(value.type):
                range_ = _maximum(range_, _ZERO)
                self._ever[value] = range_.join(self._ever.get(value, range_))
            self._now[value] = range_

    def _matters(self, op: Operation) -> bool:
        if op.name in calls.REGION_CONTROL_FLOW:
            return True
        if self._families.of(op):
            return True
        is_known_op = op.name in (*_ARITHMETIC, "tf.Cast") or is_identity(op)
        values = (*op.operands, *op.results)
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

    def _results(self, op: Operation) -> Sequence[Range]:
        operands = list(map(self._get, op.operands))
        if family := self._families.of(op):
            return self._list_op(op, family, operands)
        if op.name == calls.WHILE_REGION:
            return self._loop(op, operands)
        if op.regions:
            return self._conditional(op, operands[0])
        return [_ARITHMETIC[op.name](*operands)] if op.name in _ARITHMETIC else operands

    def _list_op(self, op: Operation, family: Family, operands: list[Range]) -> Sequence[Range]:
        """The results that are left out are nothing that is followed here."""
        length = operands[0] if operands else _ZERO
        item = [self._items.get(family, _ZERO).join(_ZERO)] if family.inner else []
        if family.inner and op.name in (lists.PUSH, lists.SET):
            self._items[family] = operands[-1].join(self._items.get(family, operands[-1]))
        match op.name:
            case lists.EMPTY | lists.PLACEHOLDER:
                return [_ZERO]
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
                return [_maximum(length, operands[1].plus(1))]
            case lists.RESIZE:
                family.shrinks |= operands[1].low < length.high
                return [operands[1]]
            case lists.SCATTER_INTO:
                return [_maximum(length, self._reach(op.operands[2]))]
            case lists.APPEND:
                return [_ARITHMETIC["tf.AddV2"](*operands)]
            case "tf.AddN":
                return [functools.reduce(_maximum, operands)]
            case lists.SET | lists.LENGTH | "tf.ZerosLike":
                return [length]
        if op.name in lists.SCATTERS:
            count, indices = operands[3] if len(operands) > 3 else _ZERO, op.operands[1]
            if count.low <= 0 and self._known.ints(indices) is None:
                return [_ANY_LENGTH]
            return [_maximum(count, self._reach(indices))]
        return []

    def _reach(self, indices: Value) -> Range:
        """Indices that are not known may not grow a list, which is checked when they are."""
        return Range(*[max(self._known.ints(indices) or (), default=-1) + 1] * 2)

    def _conditional(self, op: Operation, selector: Range) -> list[Range]:
        blocks, taken = [region.entry for region in op.regions], None
        if selector.exact is not None:
            taken = blocks[calls.chosen_branch(op, np.array(selector.exact))]
        # A branch that is never taken is still compiled, so its lists need lengths too.
        outcomes = {
            b: self._run(b, ()) for b in blocks if taken in (None, b) or b not in self._steps
        }
        return outcomes[taken] if taken else _joined(*outcomes.values())

    def _loop(self, loop: Operation, state: list[Range]) -> list[Range]:
        condition, body = (region.entry for region in loop.regions)
        exits: list[list[Range]] = []
        for turn in itertools.count():
            goes_on = self._run(condition, state)[0]
            if not goes_on.low:
                self._count(loop, Range(turn, turn))
                exits = [_joined(state, *exits)]
            if not goes_on.high:
                if body not in self._steps:
                    self._run(body, state)
                break
            following = self._run(body, state)
            is_endless = following == state or (
                not goes_on.low and self._may_never_end(loop, state, following)
            )
            if is_endless or self._budget <= 0:
                self._count(loop, Range(turn, math.inf))
                return _joined(self._widened(loop, state), *exits)
            state = following
        return exits[0]

    def _count(self, loop: Operation, turns: Range) -> None:
        self.turns[loop] = turns.join(self.turns.get(loop, turns))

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

    def _widened(self, loop: Operation, state: list[Range]) -> list[Range]:
        condition, body = (region.entry for region in loop.regions)
        while True:
            self._run(condition, state)
            wider = [
                Range(
                    old.low if new.low >= old.low else -math.inf,
                    old.high if new.high <= old.high else math.inf,
                )
                for old, new in zip(state, self._run(body, state), strict=True)
            ]
            wider = [
                _minimum(_maximum(each, _ZERO), Range(1, 1))
                if argument.type.element is i1
                else each
                for argument, each in zip(body.arguments, wider, strict=True)
            ]
            if wider == state:
                return state
            state = wider


def _joined(*states: Sequence[Range]) -> list[Range]:
    return [functools.reduce(Range.join, ranges) for ranges in zip(*states, strict=True)]

"""Interval arithmetic on the integers and booleans of `tf` ops."""

import functools
import math
from collections.abc import Callable, Iterator
from typing import NamedTuple

from tfbridge.dialects.tf import traits
from tfbridge.dialects.tf.inference import Known
from tfbridge.ir import Operation, Value

_DEEPEST = 8
"""How many ops `hull` looks through."""


class Range(NamedTuple):
    """The integers from `low` to `high`, both included. False is 0 and true is 1."""

    low: float
    high: float

    @property
    def exact(self) -> int | None:
        return int(self.low) if self.low == self.high else None

    def join(self, other: "Range") -> "Range":
        return Range(min(self.low, other.low), max(self.high, other.high))

    def within(self, other: "Range") -> "Range":
        """What the two share. A range is never empty, so if that is nothing it stays as it is."""
        shared = Range(max(self.low, other.low), min(self.high, other.high))
        return shared if shared.low <= shared.high else self

    def plus(self, amount: float) -> "Range":
        return Range(self.low + amount, self.high + amount)


ANY, ZERO, MAYBE = Range(-math.inf, math.inf), Range(0, 0), Range(0, 1)


def added(a: Range, b: Range) -> Range:
    return Range(a.low + b.low, a.high + b.high)


def maximum(a: Range, b: Range) -> Range:
    return Range(max(a.low, b.low), max(a.high, b.high))


def minimum(a: Range, b: Range) -> Range:
    return Range(min(a.low, b.low), min(a.high, b.high))


def _product(a: Range, b: Range) -> Range:
    corners = [x * y if x and y else 0 for x in a for y in b]
    return Range(min(corners), max(corners))


def _less(a: Range, b: Range) -> Range:
    return Range(a.high < b.low, a.low < b.high)


def _not(a: Range) -> Range:
    return Range(1 - a.high, 1 - a.low)


def _equal(a: Range, b: Range) -> Range:
    return minimum(_not(_less(a, b)), _not(_less(b, a)))


def _quotient(a: Range, b: Range) -> Range:
    if not b.exact:
        return ANY
    ends = [end * b.exact if math.isinf(end) else end // b.exact for end in a]
    return Range(min(ends), max(ends))


def _remainder(a: Range, b: Range) -> Range:
    if a.exact is not None and b.exact:
        return Range(*[a.exact % b.exact] * 2)
    return Range(0, b.high - 1) if b.low > 0 else ANY


def _select(condition: Range, a: Range, b: Range) -> Range:
    return a if condition.low else (a.join(b) if condition.high else b)


ARITHMETIC: dict[str, Callable[..., Range]] = {
    **dict.fromkeys(traits.ADDITION, added),
    **dict.fromkeys(("tf.Select", "tf.SelectV2"), _select),
    **dict.fromkeys(("tf.Minimum", "tf.LogicalAnd"), minimum),
    **dict.fromkeys(("tf.Maximum", "tf.LogicalOr"), maximum),
    "tf.Sub": lambda a, b: Range(a.low - b.high, a.high - b.low),
    "tf.Mul": _product,
    "tf.FloorDiv": _quotient,
    "tf.FloorMod": _remainder,
    "tf.Less": _less,
    "tf.Greater": lambda a, b: _less(b, a),
    "tf.LessEqual": lambda a, b: _not(_less(b, a)),
    "tf.GreaterEqual": lambda a, b: _not(_less(a, b)),
    "tf.Equal": _equal,
    "tf.NotEqual": lambda a, b: _not(_equal(a, b)),
    "tf.LogicalNot": _not,
    "tf.ToBool": lambda a: _not(_equal(a, ZERO)),
}


def hull(value: Value, known: Known, depth: int = _DEEPEST) -> Range:
    """A range for every element of an integer tensor, whatever the function's arguments are."""
    if (array := known.value(value)) is not None:
        return Range(int(array.min()), int(array.max())) if array.size else ANY
    if (op := value.op) is None or not depth:
        return ANY
    if op.name in traits.MOVES_ELEMENTS:
        moved = op.operands[traits.MOVES_ELEMENTS[op.name]]
        if all(each.type.element is value.type.element for each in moved):
            return functools.reduce(Range.join, (hull(each, known, depth - 1) for each in moved))
    if op.name in ("tf.Max", "tf.Min") and op.operands[0].type.is_static:
        return hull(op.operands[0], known, depth - 1) if op.operands[0].type.size else ANY
    if op.name in ("tf.FloorMod", "tf.Maximum", "tf.Minimum"):  # These cannot overflow.
        return ARITHMETIC[op.name](*(hull(each, known, depth - 1) for each in op.operands))
    if op.name == "tf.TopKV2" and value.index == 1 and (shape := op.operands[0].type.shape):
        return Range(0, shape[-1] - 1) if shape[-1] else ANY
    if op.name in ("tf.StatelessRandomUniformInt", "tf.StatelessRandomUniformIntV2"):
        least, limit = (hull(each, known, depth - 1) for each in op.operands[-2:])
        return Range(least.low, limit.high - 1)
    return ANY


def conjuncts(condition: Value, conjunction: str) -> Iterator[Operation]:
    """The ops whose results it joins by ops of that name."""
    pending = [condition]
    while pending:
        if (op := pending.pop().op) and op.name == conjunction:
            pending += op.operands
        elif op:
            yield op


def comparisons_in(condition: Value) -> Iterator[tuple[Value, Value, int]]:
    """Each `a`, `b` and `gap` such that `a + gap <= b` whenever the condition is true."""
    for op in conjuncts(condition, "tf.LogicalAnd"):
        if op.name in ("tf.Less", "tf.LessEqual"):
            yield op.operands[0], op.operands[1], int(op.name == "tf.Less")
        elif op.name in ("tf.Greater", "tf.GreaterEqual"):
            yield op.operands[1], op.operands[0], int(op.name == "tf.Greater")


def without_offset(value: Value, known: Known) -> tuple[Value, int]:
    """A scalar as another plus a constant."""
    offset = 0
    while op := value.defined_by(*traits.ADDITION, "tf.Sub"):
        x, y = op.operands
        if amount := known.ints(y):
            value, offset = x, offset + (-amount[0] if op.name == "tf.Sub" else amount[0])
        elif op.name != "tf.Sub" and (amount := known.ints(x)):
            value, offset = y, offset + amount[0]
        else:
            break
    return value, offset

"""What a value may be to the rows of a batch, and what a rule may ask of an op."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from tfbridge.dialects.tf.inference import Known
from tfbridge.ir import Array, Operation, Value

# Shapes are inferred for this many rows. No rule relies on the number, only on its not being 1.
PROBE_ROWS = 7
_MOST_SIZES = 64


@dataclass(frozen=True)
class Rows:
    """Each row owns an equal run of places along `axis`; for a list, along that of its items."""

    axis: int


@dataclass(frozen=True, eq=False)
class Sizes:
    """Integers, each a constant times the batch size to the power in `degrees`."""

    degrees: Array


@dataclass(frozen=True)
class Verdict:
    """True if every row passes a check."""


Role = Rows | Sizes | Verdict | None
"""None is for a shared value."""


class Unproved(Exception):
    """`op` is the first that no rule covers."""

    def __init__(self, op: Operation) -> None:
        self.op = op


class Site:
    """One op as a rule sees it. Whatever a rule asks for and is not there ends the proof."""

    def __init__(self, op: Operation, roles: Mapping[Value, Role], known: Known) -> None:
        self.op = op
        self.roles = [roles.get(each) for each in op.operands]
        self._known = known

    def require(self, holds: object) -> None:
        if not holds:
            raise Unproved(self.op)

    def axis(self, number: int) -> int:
        if not isinstance(role := self.roles[number], Rows):
            raise Unproved(self.op)
        return role.axis

    def only(self, number: int, but: Sequence[int] = ()) -> int:
        """The axis of the rows in this operand, while the others are shared."""
        self.require(not any(r for n, r in enumerate(self.roles) if n != number and n not in but))
        return self.axis(number)

    def shape(self, number: int) -> tuple[int | None, ...]:
        if (shape := self.op.operands[number].type.shape) is None:
            raise Unproved(self.op)
        return shape

    def rank(self, number: int) -> int:
        return len(self.shape(number))

    def array(self, number: int) -> Array:
        """The value of a small tensor of integers."""
        type = (operand := self.op.operands[number]).type
        is_small = type.is_static and type.size <= _MOST_SIZES and type.dtype.kind == "i"
        if not is_small or (array := self._known.value(operand)) is None:
            raise Unproved(self.op)
        return array

    def ints(self, number: int) -> list[int]:
        return list(map(int, self.array(number).flat))

    def axes(self, number: int, rank: int) -> list[int]:
        self.require(self.roles[number] is None and rank)
        return [each % rank for each in self.ints(number)]

    def degrees(self, number: int) -> Array:
        if isinstance(role := self.roles[number], Sizes):
            return role.degrees
        self.require(role is None)
        return np.zeros_like(self.array(number))

    def batch_entry(self, number: int) -> int:
        """The place of the one entry in a shape that grows with the batch."""
        degrees = self.degrees(number)
        self.require(degrees.ndim == 1 and degrees.sum() == 1)
        return int(degrees.argmax())

    def aligned(self, numbers: Sequence[int]) -> Rows:
        """Of operands that broadcast: rows meet their own, or one value that serves for all."""
        rowed = [number for number in numbers if self.roles[number]]
        places = {(n, self.axis(n) - self.rank(n)) for n in rowed}
        self.require(len({(axis, self.shape(n)[axis]) for n, axis in places}) == 1)
        number, axis = places.pop()
        self.require(self.shape(number)[axis])
        for shape in (self.shape(n) for n in numbers if n not in rowed):
            self.require(len(shape) < -axis or shape[axis] == 1)
        return Rows(max(map(self.rank, numbers)) + axis)

"""Arithmetic on IR values with Python's operators, so that an update reads like its formula."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

from tfbridge.dialects import tf
from tfbridge.ir import Builder, Value


def _operator(name: str, swapped: bool = False) -> Callable[[Term, Term | float], Term]:
    def apply(self: Term, other: Term | float) -> Term:
        return self.lift(other).apply(name, self) if swapped else self.apply(name, other)

    return apply


@dataclass(frozen=True)
class Term:
    """An IR value with Python's arithmetic operators.

    Ops are built in the order in which Python evaluates them.
    """

    b: Builder
    value: Value

    def lift(self, other: Term | float) -> Term:
        """A number becomes a constant with this term's element type."""
        if isinstance(other, Term):
            return other
        return Term(self.b, tf.constant(self.b, other, self.value.type.element))

    def apply(self, name: str, *others: Term | float) -> Term:
        operands = [self.lift(other).value for other in others]
        return Term(self.b, tf.build(self.b, name, self.value, *operands))

    def sqrt(self) -> Term:
        return self.apply("Sqrt")

    def square(self) -> Term:
        return self.apply("Square")

    def sign(self) -> Term:
        return self.apply("Sign")

    def maximum(self, other: Term | float) -> Term:
        return self.apply("Maximum", other)

    def __abs__(self) -> Term:
        return self.apply("Abs")

    def __neg__(self) -> Term:
        return self.apply("Neg")

    __add__, __radd__ = _operator("AddV2"), _operator("AddV2", swapped=True)
    __sub__, __rsub__ = _operator("Sub"), _operator("Sub", swapped=True)
    __mul__, __rmul__ = _operator("Mul"), _operator("Mul", swapped=True)
    __truediv__, __floordiv__, __pow__ = _operator("Div"), _operator("FloorDiv"), _operator("Pow")
    __lt__, __le__ = _operator("Less"), _operator("LessEqual")
    __gt__, __ge__ = _operator("Greater"), _operator("GreaterEqual")
    __and__, __or__ = _operator("LogicalAnd"), _operator("LogicalOr")


def select(condition: Term, if_true: Term, if_false: Term | float) -> Term:
    return condition.apply("SelectV2", if_true, if_true.lift(if_false))

"""How programs are called. The cache stores these, so that a hit needs no import or pass."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, Literal, NamedTuple

from tfbridge.analysis.constant_arguments import may_be_sizes
from tfbridge.errors import Error, as_plain_error
from tfbridge.ir import Array, TensorType

HIDDEN = "tfbridge/"
RANDOM = f"{HIDDEN}random"
"""The state of random ops. Ops with a seed of their own count under longer names, from zero."""
INITIALIZED = f"{HIDDEN}initialized/"
"""Followed by a variable's name: whether that has a value."""


class Argument(NamedTuple):
    """One argument of a compiled program, and where its value comes from."""

    kind: Literal["input", "weight", "state", "derived", "interrupt"]
    """`state` is a variable that the program also writes."""
    name: str
    """For an input, its position."""
    is_static: bool = False
    """Its value decides a shape, so there is a program for each value."""


class Interface(NamedTuple):
    """What a function takes and gives, whatever the shapes."""

    arguments: Sequence[Argument]
    updates: Sequence[str]
    """The variables whose new values follow the outputs."""

    @property
    def static(self) -> list[Argument]:
        return [each for each in self.arguments if each.is_static]

    def varying_sizes(self, inputs: Sequence[Array | TensorType]) -> str:
        """Why the values that decide its shapes are too many for a program each; else empty."""
        if any(each.kind == "state" for each in self.static):
            return "a variable that it writes decides a shape"
        given = (inputs[int(each.name)] for each in self.static if each.kind == "input")
        if not all(may_be_sizes(each.shape, each.dtype.kind) for each in given):
            return "the data in an input decides a shape"
        return ""

    @classmethod
    def from_json(cls, stored: Any) -> Interface:
        arguments, updates = stored
        return cls([Argument(*each) for each in arguments], updates)


class Plan(NamedTuple):
    """How to call a compiled program."""

    arguments: Sequence[Argument]
    checks: Sequence[Sequence[str]]
    """If there are any, the status is the last result."""
    preparation: str
    mesh: Sequence[int] = ()
    """Replicas, and the cores of each, for a program that has several or that calls its host."""

    @classmethod
    def from_json(cls, stored: Any) -> Plan:
        arguments, *rest = stored
        return cls([Argument(*each) for each in arguments], *rest)


class Compilability(NamedTuple):
    """What can be told, before any shapes are known, of compiling a function as one program."""

    interface: Interface | None
    """None if the function cannot even be flattened."""
    obstacle: str
    """Why no shapes will do; empty if some may."""
    has_structure: bool
    """Control flow or lists, which may need more freedom of shape than XLA gives."""
    has_deciding_loop: bool
    """A loop whose result decides a shape, so that two programs may do what one cannot."""
    has_tpu_programs: bool = False
    """The bridge's compile and execute ops, which the executor can run if they cannot be linked."""

    @classmethod
    def from_json(cls, stored: Any) -> Compilability:
        interface, *rest = stored
        return cls(interface and Interface.from_json(interface), *rest)


class Declined(NamedTuple):
    """The compiler's reasoned refusal of one way to run a function. Another way may remain."""

    error: Error

    @property
    def reason(self) -> str:
        return str(self.error).partition("\n")[0]

    def __reduce__(self) -> tuple[Any, ...]:
        return Declined, (as_plain_error(self.error),)

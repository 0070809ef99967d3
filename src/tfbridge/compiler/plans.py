"""How programs are called. The cache stores these, so that a hit needs no import or pass."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, Literal, NamedTuple

HIDDEN = "tfbridge/"
RANDOM = f"{HIDDEN}random"
"""The state of random ops. Ops with a seed of their own count under longer names, from zero."""
INITIALIZED = f"{HIDDEN}initialized/"
"""Followed by a variable's name: whether that has a value."""


class Argument(NamedTuple):
    kind: Literal["input", "weight", "state", "derived"]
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
    constants: Sequence[str]
    """The names of the weights that the graph itself held."""
    mesh: Sequence[int] = ()
    """Replicas, and the cores of each, for a program that has several or that calls its host."""

    @classmethod
    def from_json(cls, stored: Any) -> Plan:
        arguments, *rest = stored
        return cls([Argument(*each) for each in arguments], *rest)

"""Where an op came from: a place in a file, or a node of a graph."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any

MAX_CALL_DEPTH = 32


class Location:
    """The base of the kinds of source location."""

    __slots__ = ()

    def parts(self) -> Iterable[Location]:
        return ()

    def walk(self) -> Iterator[Location]:
        pending = [self]
        while pending:
            yield (location := pending.pop())
            pending += reversed(list(location.parts()))

    @property
    def node_name(self) -> str | None:
        """The graph node that this names, without the function it lies in."""
        for location in self.walk():
            # Imported graphs name the op type too, with a colon after it.
            if isinstance(location, NameLoc) and not location.name.endswith(":"):
                return location.name.partition("@")[0]
        return None

    @property
    def in_file(self) -> FileLoc | None:
        return next((each for each in self.walk() if isinstance(each, FileLoc)), None)

    def describe(self) -> str:
        """How a message refers to this place; empty if it is unknown."""
        if place := self.in_file:
            return f"{place.file}:{place.line}:{place.column}"
        return self.node_name or ""


@dataclass(frozen=True, slots=True)
class UnknownLoc(Location):
    """The location of an op whose origin is not known."""

    def __reduce__(self) -> str:
        return "UNKNOWN"


UNKNOWN = UnknownLoc()


@dataclass(frozen=True, slots=True)
class FileLoc(Location):
    """A line and a column in a file."""

    file: str
    line: int
    column: int


@dataclass(frozen=True, slots=True)
class NameLoc(Location):
    """A name, usually a node's, round another location."""

    name: str
    child: Location = UNKNOWN

    def parts(self) -> Iterable[Location]:
        return (self.child,)


@dataclass(frozen=True, slots=True)
class CallSiteLoc(Location):
    """The location of an inlined op: its own, and that of the call."""

    callee: Location
    caller: Location
    depth: int = field(init=False, repr=False, compare=False)
    """How many call sites nest directly in one another, with this one."""

    def __post_init__(self) -> None:
        inner = (part.depth for part in self.parts() if isinstance(part, CallSiteLoc))
        object.__setattr__(self, "depth", 1 + max(inner, default=0))

    def parts(self) -> Iterable[Location]:
        return self.callee, self.caller

    def describe(self) -> str:
        return self.callee.describe() or self.caller.describe()


@dataclass(frozen=True, slots=True)
class FusedLoc(Location):
    """Several locations as one."""

    locations: tuple[Location, ...]
    metadata: Any = None

    def parts(self) -> Iterable[Location]:
        return self.locations


def called_from(callee: Location, caller: Location) -> Location:
    """For an op that is inlined. Hashing and printing recurse, so deep stacks lose callers."""
    if callee is UNKNOWN:
        return caller
    site = CallSiteLoc(callee, caller)
    return site if site.depth <= MAX_CALL_DEPTH else callee


def fuse(locations: Iterable[Location]) -> Location:
    """One location for an op that stands for several."""
    flat: dict[Location, None] = {}
    for location in locations:
        if isinstance(location, FusedLoc) and location.metadata is None:
            flat.update(dict.fromkeys(location.locations))
        elif location != UNKNOWN:
            flat[location] = None
    return FusedLoc(tuple(flat)) if len(flat) > 1 else next(iter(flat), UNKNOWN)

"""Errors are raised; warnings and remarks go to a handler."""

from __future__ import annotations

import logging
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Literal, TypeVar

from tfbridge.errors import Error, InvalidInput, Unsupported
from tfbridge.ir.capability import Capability
from tfbridge.ir.locations import Location

T = TypeVar("T")
Severity = Literal["error", "warning", "remark", "note"]

_LONGEST_QUOTE = 240


@dataclass(frozen=True)
class Diagnostic:
    """An error, a warning or a remark about one location."""

    severity: Severity
    location: Location
    message: str
    notes: tuple[str, ...] = ()

    def render(self, sources: Mapping[str, Sequence[str]] | None = None) -> str:
        """With the lines of the source files, it also quotes the place."""
        where = self.location.describe()
        lines = [f"{where}{': ' if where else ''}{self.severity}: {self.message}"]
        place = self.location.in_file
        if place and sources and 0 < place.line <= len(sources.get(place.file, ())):
            lines += _quote(sources[place.file][place.line - 1], place.column - 1)
        return "\n".join([*lines, *(f"  note: {note}" for note in self.notes)])


def _quote(line: str, column: int) -> list[str]:
    # A line may hold a whole weight matrix.
    start = 0 if column < _LONGEST_QUOTE else column - _LONGEST_QUOTE // 2
    shown = "".join(c if c.isprintable() else " " for c in line[start : start + _LONGEST_QUOTE])
    return [shown.rstrip(), " " * (column - start) + "^"]


class CompileError(Error):
    """One or more faults, each at a location."""

    def __init__(self, diagnostics: Iterable[Diagnostic]) -> None:
        self.diagnostics = tuple(diagnostics)
        super().__init__(self.diagnostics)

    def __str__(self) -> str:
        return "\n".join(diagnostic.render() for diagnostic in self.diagnostics)


class UnsupportedOp(CompileError, Unsupported):
    """An op that cannot be compiled or run, whatever the values of the call."""


class UnknownSyntax(UnsupportedOp):
    """An op is written in a custom form for which there is no parser."""


class InvalidOperands(CompileError, InvalidInput):
    """An op that rejects the values or the shapes that a call gives it."""


def error_at(
    location: Location, message: str, *notes: str, kind: type[CompileError] = UnsupportedOp
) -> CompileError:
    return kind([Diagnostic("error", location, message, notes)])


def for_each(items: Iterable[T], action: Callable[[T], object]) -> None:
    """Goes on after an item fails, and raises all the errors together at the end."""
    found: list[CompileError] = []
    for item in items:
        try:
            action(item)
        except CompileError as error:
            found.append(error)
    if found:
        raise type(found[0])(each for error in found for each in error.diagnostics)


_logged: set[str] = set()


def forget_warnings() -> None:
    """A model that is opened anew warns anew."""
    _logged.clear()


def _log(diagnostic: Diagnostic) -> None:
    """Once, though a graph is imported and compiled for many functions and shapes."""
    if (text := diagnostic.render()) in _logged:
        return
    _logged.add(text)
    level = logging.WARNING if diagnostic.severity == "warning" else logging.INFO
    logging.getLogger("tfbridge").log(level, "%s", text)


DIAGNOSTIC_HANDLER = Capability[Callable[[Diagnostic], None]]("diagnostic handler", _log)


def emit(severity: Severity, location: Location, message: str, *notes: str) -> None:
    DIAGNOSTIC_HANDLER.get()(Diagnostic(severity, location, message, notes))

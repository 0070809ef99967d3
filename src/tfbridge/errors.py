"""The failures that users see."""

import difflib
from collections.abc import Iterable, Sequence


class Error(Exception):
    """The base of every refusal and run-time failure. It says where, what, and what to do."""


class InvalidInput(Error):
    """A value that the caller gave is wrong. TensorFlow would reject it too."""


class Unsupported(Error):
    """The model, or this use of it, is one that tfbridge cannot run or export."""


def as_plain_error(error: Error) -> Error:
    """One of the same kind and text, which refers to no IR and so pickles."""
    kind = next((each for each in (InvalidInput, Unsupported) if isinstance(error, each)), Error)
    return kind(str(error))


def did_you_mean(name: str, known: Iterable[str], prefix: str = "") -> str:
    """A suggestion to append to a message about an unknown name; empty if nothing is close."""
    close = difflib.get_close_matches(name, list(known), n=1)
    return f"; did you mean '{prefix}{close[0]}'?" if close else ""


def plural(count: int, noun: str) -> str:
    """`1 operand`, `2 operands`."""
    return f"{count} {noun}{'' if count == 1 else 's'}"


def first_few(names: Sequence[str], most: int = 3) -> str:
    """`a, b, c, ...`"""
    return ", ".join(names[:most]) + (", ..." if len(names) > most else "")


def printable(text: str) -> str:
    """Names and strings come from the model, and must not steer the terminal."""
    return "".join(c if c.isprintable() or c == "\n" else ascii(c)[1:-1] for c in text)

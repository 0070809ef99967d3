"""Handing out names that do not clash."""

from collections.abc import Iterable


class UniqueNames:
    """A set of names, which alters a new one until it is unlike the others."""

    def __init__(self, taken: Iterable[str] = (), first: int = 1) -> None:
        """A name that is taken gets a number after it, counted from `first`."""
        self._first = first
        self._next = dict.fromkeys(taken, first)

    def take(self, name: str, separator: str = "") -> str:
        unique = name
        while unique in self._next:
            unique = f"{name}{separator}{self._next[name]}"
            self._next[name] += 1
        self._next[unique] = self._first
        return unique

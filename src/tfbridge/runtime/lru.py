"""A bounded table that threads may share."""

import contextlib
from collections import OrderedDict
from collections.abc import Hashable
from typing import Generic, TypeVar

V = TypeVar("V")


class LruTable(Generic[V]):
    """It drops the least recently used entry. Each step is atomic, so it needs no lock."""

    def __init__(self, capacity: int) -> None:
        self._capacity = capacity
        self._entries = OrderedDict[Hashable, V]()

    def get(self, key: Hashable) -> V | None:
        if (value := self._entries.get(key)) is not None:
            try:  # noqa: SIM105  It is on the path of every call, and `suppress` is slow.
                self._entries.move_to_end(key)
            except KeyError:
                pass
        return value

    def put(self, key: Hashable, value: V) -> None:
        self._entries[key] = value
        if len(self._entries) > self._capacity:
            with contextlib.suppress(KeyError):
                self._entries.popitem(last=False)

    def discard(self, key: Hashable) -> None:
        self._entries.pop(key, None)

    def values(self) -> list[V]:
        return list(self._entries.copy().values())

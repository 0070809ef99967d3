"""The buckets of a dense hash table, filled as TensorFlow fills them.

Its checkpoints hold them as they are, so TensorFlow finds a key only where its own probing leads.
"""

from collections.abc import Iterator
from typing import Any

from tfbridge.dialects.tf.calling import Invalid
from tfbridge.kernels.numpy.text.hashing import murmur

_MASK = (1 << 64) - 1


def _hash(key: Any) -> int:
    if not isinstance(key, tuple):
        return murmur(key) if isinstance(key, bytes) else int(key) & _MASK
    if len(key) == 1:
        return _hash(key[0])
    state = 0
    for part in key:
        state = (state ^ _hash(part) + 0x9E3779B97F4A7800 + (state << 10) + (state >> 4)) & _MASK
    return state


class Buckets:
    """Open addressing with quadratic probing. Two reserved keys mark the free buckets."""

    def __init__(self, keys: list[Any], values: list[Any], empty: Any, deleted: Any) -> None:
        self.keys, self.values = keys, values
        self._empty, self._deleted = empty, deleted
        self.size = sum(1 for _ in self.items())

    def items(self) -> Iterator[tuple[Any, Any]]:
        free = self._empty, self._deleted
        return (pair for pair in zip(self.keys, self.values, strict=True) if pair[0] not in free)

    def _probe(self, key: Any, *stops: Any) -> int | None:
        place = _hash(key)
        for step in range(len(self.keys)):
            place = (place + step) % len(self.keys)
            if self.keys[place] == key or self.keys[place] in stops:
                return place
        return None

    def find(self, key: Any) -> int | None:
        place = self._probe(key, self._empty)
        return place if place is not None and self.keys[place] == key else None

    def insert(self, key: Any, value: Any) -> None:
        """It takes a deleted bucket even if the key is further on, and then counts it twice."""
        if (place := self._probe(key, self._empty, self._deleted)) is None:
            raise Invalid("found no free bucket in its table")
        self.size += self.keys[place] != key
        self.keys[place], self.values[place] = key, value

    def remove(self, key: Any) -> None:
        if (place := self.find(key)) is not None:
            self.keys[place] = self._deleted
            self.size -= 1

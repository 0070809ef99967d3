"""Rows that know where they came from, and regrouping them into batches."""

from __future__ import annotations

from collections import deque
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from tfbridge.errors import InvalidInput
from tfbridge.ir import Array


class Origin(NamedTuple):
    """The source of each row: text such as `a.jsonl, line`, and a number from 1 to follow it."""

    labels: Array
    numbers: Array

    @classmethod
    def of(cls, label: str, numbers: Sequence[int] | Array) -> Origin:
        labels = np.broadcast_to(np.array(label, object), len(numbers))
        return cls(labels, np.asarray(numbers, np.int64))


@dataclass(frozen=True)
class Rows:
    """Arrays by input, all with the same rows. There is an origin for each set of files."""

    columns: Mapping[str, Array]
    origins: Sequence[Origin]

    def __len__(self) -> int:
        return len(self.origins[0].numbers)

    def __getitem__(self, span: slice) -> Rows:
        origins = [Origin(each.labels[span], each.numbers[span]) for each in self.origins]
        return Rows({name: array[span] for name, array in self.columns.items()}, origins)

    @property
    def shapes(self) -> dict[str, tuple[int, ...]]:
        """Of one row."""
        return {name: array.shape[1:] for name, array in self.columns.items()}

    def place(self, row: int = 0) -> str:
        places = (f"{each.labels[row]} {each.numbers[row]}" for each in self.origins)
        return " and ".join(dict.fromkeys(places))

    def span(self) -> str:
        return self.place() if len(self) == 1 else f"{self.place()} to {self.place(-1)}"


def _joined(parts: Sequence[Rows]) -> Rows:
    if len(parts) == 1:
        return parts[0]
    columns = {key: np.concatenate([p.columns[key] for p in parts]) for key in parts[0].columns}
    fields = zip(*(part.origins[0] for part in parts), strict=True)
    return Rows(columns, [Origin(*map(np.concatenate, fields))])


class Stream:
    """The rows of one set of files. It reads no further ahead than it is asked to."""

    def __init__(self, name: str, pieces: Iterable[Rows], length: int | None = None) -> None:
        self.name = name
        self.length = length
        """How many rows there are in all, where headers tell."""
        self._pieces = filter(len, pieces)
        self._read = deque[Rows]()

    def peek(self, most: int) -> Rows | None:
        """The next rows, up to the first of another shape. None at the end."""
        parts, count = list[Rows](), 0
        while count < most and (part := self._next()):
            if parts and part.shapes != parts[0].shapes:
                self._read.appendleft(part)
                break
            parts.append(part)
            count += len(part)
        if not parts:
            return None
        self._read.appendleft(rows := _joined(parts))
        return rows[:most]

    def drop(self, count: int) -> None:
        """Of those that `peek` last gave."""
        if rest := self._read.popleft()[count:]:
            self._read.appendleft(rest)

    def _next(self) -> Rows | None:
        return self._read.popleft() if self._read else next(self._pieces, None)


class Table:
    """Streams side by side: row n of each belongs to one example."""

    def __init__(self, streams: Sequence[Stream]) -> None:
        self._streams = streams
        lengths = {each.name: each.length for each in streams if each.length is not None}
        if len(set(lengths.values())) > 1:
            counts = ", ".join(f"{name} has {length}" for name, length in lengths.items())
            raise InvalidInput(f"the inputs must have the same number of rows, but {counts}")
        self.length = next(iter(lengths.values()), None)

    def peek(self, most: int) -> Rows | None:
        heads = [stream.peek(most) for stream in self._streams]
        if not (found := [each for each in heads if each is not None]):
            return None
        if len(found) < len(heads):
            ended = self._streams[heads.index(None)].name
            raise InvalidInput(f"{ended} has ended, and has no row to go with {found[0].place()}")
        found = [each[: min(map(len, found))] for each in found]
        columns = {name: array for each in found for name, array in each.columns.items()}
        return Rows(columns, [origin for each in found for origin in each.origins])

    def take(self, most: int) -> Rows | None:
        if rows := self.peek(most):
            for stream in self._streams:
                stream.drop(len(rows))
        return rows

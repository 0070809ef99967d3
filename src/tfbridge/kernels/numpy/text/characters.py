"""The properties of characters, and batches of UTF-8 text as arrays of code points.

The properties come from `characters.json`, which `scripts/make_unicode_table.py` writes. Python's
own `unicodedata` would make results depend on the version of Python.
"""

import contextlib
import json
import re
import sys
from collections.abc import Callable, Iterable, Sequence
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from tfbridge.ir import Array, from_bytes
from tfbridge.kernels.numpy import rows
from tfbridge.kernels.numpy.operands import items

STRAY_BYTES = range(0xDC80, 0xDD00)
"""The code points that `from_bytes` gives for bytes that are not UTF-8."""

CHARACTER = re.compile(
    rb"[\xc2-\xdf][\x80-\xbf]"
    rb"|(?:\xe0[\xa0-\xbf]|\xed[\x80-\x9f]|[\xe1-\xec\xee\xef][\x80-\xbf])[\x80-\xbf]?"
    rb"|(?:\xf0[\x90-\xbf]|\xf4[\x80-\x8f]|[\xf1-\xf3][\x80-\xbf])[\x80-\xbf]{0,2}|.",
    re.DOTALL,
)
"""One character, or as much of one as is valid, or else one byte: this is how ICU steps."""

_FIRST_OF_EACH_WIDTH = np.array([0, 0x80, 0x800, 0x10000])


@cache
def properties() -> dict[str, Any]:
    table: dict[str, Any] = json.loads(Path(__file__).with_name("characters.json").read_bytes())
    return table


@cache
def characters_with(name: str) -> frozenset[str]:
    """For a property that the table gives as the first and the last character of each run."""
    bounds = list(map(ord, properties()[name]))
    runs = zip(bounds[::2], bounds[1::2], strict=True)
    return frozenset(chr(point) for first, last in runs for point in range(first, last + 1))


def any_of(characters: Iterable[str]) -> str:
    """A regular expression for one of them."""
    points = np.array(sorted(map(ord, characters)))
    starts = rows.run_starts(points - np.arange(len(points)))
    runs = zip(items(points[starts]), items(points[np.roll(starts, -1) - 1]), strict=True)
    return "[" + "".join(f"\\U{first:08x}-\\U{last:08x}" for first, last in runs) + "]"


class CharacterTable:
    """A function from code points to numbers of 31 bits, which is asked once about each."""

    def __init__(self, function: Callable[[int], int]) -> None:
        self._function = function
        # Zero stands for unknown, so that pages that are never used take no memory.
        self._inverted = np.zeros(sys.maxunicode + 1, np.int32)

    def __getitem__(self, points: Array) -> Array:
        if not (found := self._inverted[points]).all():
            for point in set(items(points[found == 0])):
                self._inverted[point] = ~self._function(point)
            found = self._inverted[points]
        return ~found


def _characters(texts: Sequence[bytes], data: bytes, splits: Array) -> tuple[Array, Array]:
    """The code points of strings that `data` joins, and the offsets round them."""
    if data.isascii():
        return np.frombuffer(data, np.uint8).astype(np.intp), np.arange(len(data) + 1)
    is_first = np.frombuffer(data + b"\0", np.uint8) & 0xC0 != 0x80
    if is_first[splits].all():  # No character lies across two strings.
        with contextlib.suppress(UnicodeDecodeError):
            return _points(data.decode()), is_first.nonzero()[0]
    points = _points("".join(map(from_bytes, texts)))
    widths = _FIRST_OF_EACH_WIDTH.searchsorted(points, "right")
    widths[(points >= STRAY_BYTES.start) & (points < STRAY_BYTES.stop)] = 1
    return points, rows.splits_of(widths)


def _points(text: str) -> Array:
    return np.frombuffer(text.encode("utf-32-le", "surrogatepass"), "<u4").astype(np.intp)


class Batch:
    """Strings end to end, as bytes and as characters. A stray byte counts as a character."""

    def __init__(self, texts: Sequence[bytes]) -> None:
        self.data = b"".join(texts)
        self.byte_splits = rows.splits_of(rows.lengths_of(texts))
        self.points, self.offsets = _characters(texts, self.data, self.byte_splits)
        """`offsets` are where in `data` each character starts, and last where `data` ends."""
        self.splits = self.offsets.searchsorted(self.byte_splits)
        """The numbers of the characters round each string."""

    def slices(self, starts: Array, ends: Array) -> list[bytes]:
        data = self.data
        return [data[start:end] for start, end in zip(items(starts), items(ends), strict=True)]

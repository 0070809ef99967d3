"""Splitting text at the matches of a regular expression.

A call into RE2 costs microseconds, and a sentence has dozens of delimiters. But the patterns in use
are mostly lists of character sets, like BERT's. For those RE2 is asked once about each character,
and NumPy splits the whole batch. RE2 itself splits the strings where that might differ.
"""

import re
from collections.abc import Iterator
from functools import lru_cache

import numpy as np

from tfbridge.dialects.tf.calling import Invalid
from tfbridge.ir import Array
from tfbridge.kernels.numpy import rows
from tfbridge.kernels.numpy.operands import items, quoted, scalar
from tfbridge.kernels.numpy.text.characters import STRAY_BYTES, Batch, CharacterTable
from tfbridge.kernels.numpy.text.regexes import CHARACTER_SET, compiled
from tfbridge.kernels.numpy_registry import numpy_kernel, object_array

# RE2's syntax for a sequence of characters with no group or anchor, and for a choice of such.
_SEQUENCE = rb"(?:%s[*+?]?)++" % CHARACTER_SET
_CHOICES = rb"\(%s(?:\|%s)*+\)" % (_SEQUENCE, _SEQUENCE)

# What a character is. Those from `_RUN` on make runs, with one number for each set.
_WORD, _DROPPED, _KEPT, _DOUBTFUL, _RUN = range(5)


class _Splitter:
    """A compiled delimiter. Its first group ends a token, and perhaps is one itself."""

    def __init__(self, delimiter: bytes, keep: bytes) -> None:
        self._delimiter, self._keep = compiled(delimiter), compiled(keep) if keep else None
        is_plain = re.fullmatch(_CHOICES, delimiter)
        choices: list[bytes] = re.findall(_SEQUENCE, delimiter[1:-1]) if is_plain else []
        sets = [each for each in choices if re.fullmatch(CHARACTER_SET + rb"\+?", each)]
        self._sets = [(compiled(each), not re.fullmatch(CHARACTER_SET, each)) for each in sets]
        others = [each for each in choices if each not in sets]
        self._others = compiled(b"|".join(others)) if others else None
        self._kinds = CharacterTable(self._kind)

    def _is_kept(self, delimiter: bytes) -> bool:
        return bool(self._keep and self._keep.fullmatch(delimiter))

    def _kind(self, point: int) -> int:
        if point in STRAY_BYTES:
            return _DOUBTFUL
        character = chr(point).encode()
        found = [n for n, (each, _) in enumerate(self._sets) if each.fullmatch(character)]
        if any(self._sets[number][1] for number in found):
            return _RUN + found[0] if len(found) == 1 else _DOUBTFUL
        return _WORD if not found else _KEPT if self._is_kept(character) else _DROPPED

    def _spans_by_re2(self, text: bytes, origin: int) -> Iterator[tuple[int, int]]:
        """Each search starts afresh, so an anchor also matches after a delimiter."""
        rest = memoryview(text)
        while self._delimiter.groups and (match := self._delimiter.search(rest)):
            (start, end), used = match.span(1), match.end()
            if not used or start < 0:
                what = "matches nothing" if start >= 0 else "leaves its first group out"
                raise Invalid(f"has a delimiter that {what} in {quoted(text)}")
            if start:
                yield origin, origin + start
            if self._is_kept(bytes(rest[start:end])):
                yield origin + start, origin + end
            rest, origin = rest[used:], origin + used
        if rest:
            yield origin, origin + len(rest)

    def _spans_by_kind(self, batch: Batch, kinds: Array) -> tuple[Array, Array]:
        is_edge = np.zeros(len(kinds) + 1, bool)
        is_edge[:-1] = kinds == _KEPT
        is_edge[rows.run_starts(kinds)] = is_edge[batch.splits] = True
        edges = is_edge.nonzero()[0]
        kinds, starts, ends = kinds[edges[:-1]], batch.offsets[edges[:-1]], batch.offsets[edges[1:]]
        is_token, is_run = (kinds == _WORD) | (kinds == _KEPT), kinds >= _RUN
        runs = batch.slices(starts[is_run], ends[is_run])
        if kept := set(filter(self._is_kept, set(runs))):
            is_token[is_run] = [each in kept for each in runs]
        return starts[is_token], ends[is_token]

    def spans(self, texts: list[bytes], batch: Batch) -> tuple[Array, Array, Array]:
        """The tokens' starts and ends in the batch's bytes, and their row splits."""
        kinds = self._kinds[batch.points] if self._sets else np.full(len(batch.points), _DOUBTFUL)
        is_hard = np.diff((kinds == _DOUBTFUL).nonzero()[0].searchsorted(batch.splits)) > 0
        if self._others and (self._others.search(batch.data)):
            is_hard |= [bool(self._others.search(text)) for text in texts]
        if not is_hard.any():
            starts, ends = self._spans_by_kind(batch, kinds)
            return starts, ends, starts.searchsorted(batch.byte_splits)
        kinds[is_hard.repeat(np.diff(batch.splits))] = _DROPPED
        starts, ends = self._spans_by_kind(batch, kinds)
        counts = np.diff(places := starts.searchsorted(batch.byte_splits))
        hard = items(is_hard.nonzero()[0])
        found = [list(self._spans_by_re2(texts[n], batch.byte_splits.item(n))) for n in hard]
        counts[hard] = rows.lengths_of(found)
        spans = np.array([span for row in found for span in row], np.int64).reshape(-1, 2)
        at = places[hard].repeat(counts[hard])
        starts, ends = np.insert(starts, at, spans[:, 0]), np.insert(ends, at, spans[:, 1])
        return starts, ends, rows.splits_of(counts)


_splitter = lru_cache(16)(_Splitter)


@numpy_kernel("RegexSplitWithOffsets")
def split(texts: Array, delimiter: Array, keep: Array) -> tuple[Array, ...]:
    """TensorFlow Text reads a string only as far as its first zero byte."""
    splitter = _splitter(scalar(delimiter, "a pattern"), scalar(keep, "a pattern"))
    batch = Batch(strings := [text.partition(b"\0")[0] for text in items(texts)])
    starts, ends, splits = splitter.spans(strings, batch)
    origins = batch.byte_splits[:-1].repeat(np.diff(splits))
    return object_array(batch.slices(starts, ends)), starts - origins, ends - origins, splits

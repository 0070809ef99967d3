"""WordPiece in linear time, on a trie with failure links, and the way back to text.

Where the trie cannot take the next character, the node says which pieces are settled and from which
node to go on. A model may also split text into words, at white space and round punctuation.
"""

from collections.abc import Sequence
from functools import cache, lru_cache
from itertools import accumulate

import numpy as np

from tfbridge.dialects.tf.calling import Invalid
from tfbridge.ir import Array
from tfbridge.kernels.common.expectations import expect
from tfbridge.kernels.numpy import rows
from tfbridge.kernels.numpy.operands import items
from tfbridge.kernels.numpy.text.characters import CHARACTER, characters_with, decoded
from tfbridge.kernels.numpy.tokenizers.flat_models import (
    ROOT,
    FlatTable,
    Trie,
    model_reader,
    reading_model,
)
from tfbridge.kernels.numpy.tokenizers.pieces import cut_each
from tfbridge.kernels.numpy_registry import Known, Runner, numpy_kernel, object_array

(
    _TRIE, _FAILURES, _POPS, _SUFFIX_ROOT, _MOST_BYTES, _SUFFIX_MARK, _UNKNOWN, _UNKNOWN_ID,
    _MARK_PIECES, _AFTER_PUNCTUATION, _SPLITS_WORDS, _CAN_DETOKENIZE, _VOCABULARY, _IS_SUFFIX,
) = range(14)  # fmt: skip
_NO_NODE = 0xFFFFFFFF
_SUFFIX_FLAG = 1 << 30
"""A piece's value holds this, then its id, then in the low byte its length less one."""
_CHINESE = (
    *((0x3400, 0x4DBF), (0x4E00, 0x9FFF), (0xF900, 0xFAFF)),
    *((0x20000, 0x2A6DF), (0x2A700, 0x2CEAF), (0x2F800, 0x2FA1F)),
)
_WORDS_KEPT, _LONGEST_KEPT = 1 << 15, 32

Fields = list[bytes | int]
"""The text, id, start and end of each piece, end to end."""


@cache
def _separators() -> tuple[frozenset[bytes], frozenset[bytes]]:
    """White space, and punctuation, which in ASCII takes in the symbols."""
    symbols = (chr(point) for point in range(33, 127) if not chr(point).isalnum())
    spaces, marks = characters_with("white space"), characters_with("punctuation").union(symbols)
    return frozenset(map(str.encode, spaces)), frozenset(map(str.encode, marks))


def _stands_alone(character: bytes) -> bool:
    if character in _separators()[1]:
        return True
    point = ord(decoded(character)[0]) if len(character) > 2 else 0
    return bool(point) and any(first <= point <= last for first, last in _CHINESE)


def _word_end(characters: list[bytes], index: int) -> int:
    spaces, later = _separators()[0], range(index, len(characters))
    ends = (n for n in later if characters[n] in spaces or _stands_alone(characters[n]))
    return next(ends, len(characters))


class _Tokenizer:
    """A model, read."""

    def __init__(self, table: FlatTable) -> None:
        self._trie = Trie(table.vector(_TRIE, "<u4"))
        failures = table.vector(_FAILURES, np.dtype(("<u4", 2)))
        self._links, self._pop_spans = (each.astype(np.uint32).data for each in failures.T)
        self._pops = items(table.vector(_POPS, "<i4"))
        self._suffix_root = table.number(_SUFFIX_ROOT, "<u4")
        self._after_punctuation = table.number(_AFTER_PUNCTUATION, "<u4")
        self._most_bytes = table.number(_MOST_BYTES, "<i4")
        self._mark, self._unknown = table.string(_SUFFIX_MARK), table.string(_UNKNOWN)
        self._unknown_id = table.number(_UNKNOWN_ID, "<i4")
        self._mark_pieces = items(table.vector(_MARK_PIECES, "<i4"))
        self._splits_words = bool(table.number(_SPLITS_WORDS, np.uint8))
        self._stops_at_spaces = self._splits_words and not self._trie.has_byte(ord(" "))
        self._cut_anew = self._cut_text if self._splits_words else self._cut_word
        self._cut_common = lru_cache(_WORDS_KEPT)(self._cut_anew)

    def _fail(self, node: int, values: list[int], size: int) -> int | None:
        """Adds the pieces that are settled, of a word of at most `size` bytes."""
        if (value := self._trie.values[node]) >= 0:
            values.append(value)
        elif self._links[node] == _NO_NODE:
            return None
        else:
            first, more = divmod(self._pop_spans[node], 256)
            values += [self._pops[first], *self._pops[first + 1 : first + more + 1]]
        expect(len(values) <= size, "has a damaged model")
        return int(self._links[node])

    def _step(self, node: int, unit: bytes, values: list[int], size: int) -> tuple[int, bool]:
        """The node reached, and whether that took the unit."""
        while (child := self._trie.walk(node, unit)) is None:
            if (link := self._fail(node, values, size)) is None:
                return node, False
            node = link
        return child, True

    def _unknown_word(self, start: int, end: int) -> Fields:
        return [self._unknown, self._unknown_id, start, end]

    def _finish(self, text: bytes, start: int, end: int, node: int, values: list[int]) -> Fields:
        """The pieces of a word that has been read to its end."""
        if node == self._suffix_root and not values:  # The word is the suffix mark itself.
            values = self._mark_pieces
            if [value % _SUFFIX_FLAG >> 8 for value in values] == [self._unknown_id]:
                return self._unknown_word(start, end)
        elif node != ROOT:
            while node not in (self._suffix_root, self._after_punctuation):
                if (link := self._fail(node, values, end - start)) is None:
                    return self._unknown_word(start, end)
                node = link
        fields: Fields = []
        at = start
        for value in values:
            number, length = divmod(value % _SUFFIX_FLAG, 256)
            length += 1 + (len(self._mark) if at == start and value & _SUFFIX_FLAG else 0)
            piece = self._unknown if number == self._unknown_id else text[at : at + length]
            fields += piece if at == start else self._mark + piece, number, at, at + length
            at += length
        return fields

    def _cut_word(self, word: bytes) -> Fields:
        if not word or len(word) > self._most_bytes:
            return self._unknown_word(0, len(word)) if word else []
        node, size = ROOT, len(word)
        values: list[int] = []
        for at in range(size):
            node, is_taken = self._step(node, word[at : at + 1], values, size)
            if not is_taken:
                return self._unknown_word(0, size)
        return self._finish(word, 0, size, node, values)

    def _cut_text(self, text: bytes) -> Fields:
        characters: list[bytes] = CHARACTER.findall(text)
        offsets, spaces = [0, *accumulate(map(len, characters))], _separators()[0]
        count, index, skipped_punctuation = len(characters), 0, False
        fields: Fields = []
        while index < count:
            start, node = offsets[index], ROOT
            values: list[int] = []
            while index < count and offsets[index + 1] - start <= self._most_bytes:
                node, is_taken = self._step(node, characters[index], values, len(text))
                if not is_taken:
                    break
                index += 1
            end, stop = offsets[index], characters[index] if index < count else b" "
            is_word_end = stop in spaces or _stands_alone(stop)
            if end > start and (is_word_end or _stands_alone(characters[index - 1])):
                fields += self._finish(text, start, end, node, values)
                index, skipped_punctuation = index + (stop in spaces), False
            elif is_word_end or (end == start and skipped_punctuation):
                fields += [] if stop in spaces else self._unknown_word(start, offsets[index + 1])
                index, skipped_punctuation = index + 1, _stands_alone(stop)
            else:
                index, skipped_punctuation = _word_end(characters, index), False
                fields += self._unknown_word(start, offsets[index])
                index += index < count and characters[index] in spaces
        return fields

    def _cut(self, text: bytes) -> Sequence[bytes | int]:
        return self._cut_common(text) if len(text) <= _LONGEST_KEPT else self._cut_anew(text)

    def __call__(self, texts: Array) -> tuple[Array, ...]:
        """Text is first split at spaces, since the stretches between them recur."""
        strings = items(texts)
        words = b" ".join(strings).split(b" ") if self._stops_at_spaces and strings else strings
        with reading_model():
            counts, columns = cut_each(words, self._cut, object, np.int64, np.int64, np.int64)
        pieces, ids, starts, ends = columns
        word_starts = rows.splits_of(rows.lengths_of(words) + 1)
        text_starts = rows.splits_of(rows.lengths_of(strings) + 1)
        splits = rows.splits_of(counts)[word_starts.searchsorted(text_starts)]
        origins = word_starts[:-1].repeat(counts) - text_starts[:-1].repeat(np.diff(splits))
        return pieces, ids, splits, starts + origins, ends + origins


@numpy_kernel("FastWordpieceTokenizeWithOffsets")
def tokenize(known: Known) -> Runner:
    read = model_reader(_Tokenizer, known[1])
    return lambda texts, model: read(model)(texts)


def _spellings(table: FlatTable) -> tuple[Array, Array]:
    """Of each piece: at the start of a text, and further on."""
    if not table.number(_CAN_DETOKENIZE, np.uint8):
        raise Invalid("needs a model that was made with support_detokenization=True")
    mark, flags = table.string(_SUFFIX_MARK), items(table.vector(_IS_SUFFIX, np.uint8))
    pieces = [(table.string_at(_VOCABULARY, n), flag) for n, flag in enumerate(flags)]
    first = [mark + piece if is_suffix else piece for piece, is_suffix in pieces]
    later = [piece if is_suffix else b" " + piece for piece, is_suffix in pieces]
    return object_array(first), object_array(later)


@numpy_kernel("TFText>FastWordpieceDetokenize")
def detokenize(known: Known) -> Runner:
    read = model_reader(_spellings, known[2])

    def run(ids: Array, splits: Array, model: Array) -> Array:
        (first, later), ids = read(model), ids.ravel()
        places = rows.ranges(0, rows.checked_lengths(splits, len(ids)))
        expect(((ids >= 0) & (ids < len(first))).all(), f"needs ids from 0 to {len(first) - 1}")
        parts = items(np.where(places == 0, first[ids], later[ids]))
        return object_array(list(map(b"".join, rows.cut(parts, splits))))

    return run

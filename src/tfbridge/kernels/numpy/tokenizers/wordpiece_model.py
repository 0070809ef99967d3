"""A fast WordPiece model, and the automaton that says exactly what it makes of a string.

Where the trie cannot take the next character, the node says which pieces are settled, and its
failure link from which node to go on. A model may also split text into words, at white space and
round punctuation.
"""

from functools import cache
from itertools import accumulate

import numpy as np

from tfbridge.dialects.tf.calling import Invalid
from tfbridge.ir import Array, from_bytes
from tfbridge.kernels.common.expectations import expect
from tfbridge.kernels.numpy.operands import items
from tfbridge.kernels.numpy.text.characters import CHARACTER, characters_with
from tfbridge.kernels.numpy.tokenizers.flat_models import ROOT, FlatTable, Trie
from tfbridge.kernels.numpy_registry import object_array

(
    _TRIE, _FAILURES, _POPS, _SUFFIX_ROOT, _MOST_BYTES, _SUFFIX_MARK, _UNKNOWN, _UNKNOWN_ID,
    _MARK_PIECES, _AFTER_PUNCTUATION, _SPLITS_WORDS, _CAN_DETOKENIZE, _VOCABULARY, _IS_SUFFIX,
) = range(14)  # fmt: skip
_NO_NODE = 0xFFFFFFFF
SUFFIX_FLAG = 1 << 30
"""A piece's value holds this, then its id, then in the low byte its length less one."""
_CHINESE = (
    *((0x3400, 0x4DBF), (0x4E00, 0x9FFF), (0xF900, 0xFAFF)),
    *((0x20000, 0x2A6DF), (0x2A700, 0x2CEAF), (0x2F800, 0x2FA1F)),
)

Fields = list[bytes | int]
"""The text, id, start and end of each piece, end to end."""


@cache
def _separators() -> tuple[frozenset[bytes], frozenset[bytes]]:
    """White space, and punctuation, which in ASCII takes in the symbols."""
    symbols = (chr(point) for point in range(33, 127) if not chr(point).isalnum())
    spaces, marks = characters_with("white space"), characters_with("punctuation").union(symbols)
    return frozenset(map(str.encode, spaces)), frozenset(map(str.encode, marks))


def stands_alone(character: bytes) -> bool:
    if character in _separators()[1]:
        return True
    point = ord(from_bytes(character)[0]) if len(character) > 2 else 0
    return bool(point) and any(first <= point <= last for first, last in _CHINESE)


def _word_end(characters: list[bytes], index: int) -> int:
    spaces, later = _separators()[0], range(index, len(characters))
    ends = (n for n in later if characters[n] in spaces or stands_alone(characters[n]))
    return next(ends, len(characters))


class WordpieceModel:
    """The tables of a model, and the automaton that reads them."""

    def __init__(self, table: FlatTable) -> None:
        self._table = table
        self.trie = Trie(table.vector(_TRIE, "<u4"))
        failures = table.vector(_FAILURES, np.dtype(("<u4", 2)))
        self._links, self._pop_spans = (each.astype(np.uint32).data for each in failures.T)
        self._pops = items(table.vector(_POPS, "<i4"))
        self.suffix_root = table.number(_SUFFIX_ROOT, "<u4")
        self._after_punctuation = table.number(_AFTER_PUNCTUATION, "<u4")
        self.most_bytes = table.number(_MOST_BYTES, "<i4")
        self.mark, self.unknown = table.string(_SUFFIX_MARK), table.string(_UNKNOWN)
        self.unknown_id = table.number(_UNKNOWN_ID, "<i4")
        self._mark_pieces = items(table.vector(_MARK_PIECES, "<i4"))
        self.splits_words = bool(table.number(_SPLITS_WORDS, np.uint8))

    def cut(self, text: bytes) -> Fields:
        return self._cut_text(text) if self.splits_words else self._cut_word(text)

    def spellings(self) -> tuple[Array, Array]:
        """Of each piece: at the start of a text, and further on."""
        if not self._table.number(_CAN_DETOKENIZE, np.uint8):
            raise Invalid("needs a model that was made with support_detokenization=True")
        flags = items(self._table.vector(_IS_SUFFIX, np.uint8))
        pieces = [(self._table.string_at(_VOCABULARY, n), flag) for n, flag in enumerate(flags)]
        first = [self.mark + piece if is_suffix else piece for piece, is_suffix in pieces]
        later = [piece if is_suffix else b" " + piece for piece, is_suffix in pieces]
        return object_array(first), object_array(later)

    def _fail(self, node: int, values: list[int], size: int) -> int | None:
        """Adds the pieces that are settled, of a word of at most `size` bytes."""
        if (value := self.trie.values[node]) >= 0:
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
        while (child := self.trie.walk(node, unit)) is None:
            if (link := self._fail(node, values, size)) is None:
                return node, False
            node = link
        return child, True

    def _unknown_word(self, start: int, end: int) -> Fields:
        return [self.unknown, self.unknown_id, start, end]

    def _finish(self, text: bytes, start: int, end: int, node: int, values: list[int]) -> Fields:
        """The pieces of a word that has been read to its end."""
        if node == self.suffix_root and not values:  # The word is the suffix mark itself.
            values = self._mark_pieces
            if [value % SUFFIX_FLAG >> 8 for value in values] == [self.unknown_id]:
                return self._unknown_word(start, end)
        elif node != ROOT:
            while node not in (self.suffix_root, self._after_punctuation):
                if (link := self._fail(node, values, end - start)) is None:
                    return self._unknown_word(start, end)
                node = link
        fields: Fields = []
        at = start
        for value in values:
            number, length = divmod(value % SUFFIX_FLAG, 256)
            length += 1 + (len(self.mark) if at == start and value & SUFFIX_FLAG else 0)
            piece = self.unknown if number == self.unknown_id else text[at : at + length]
            fields += piece if at == start else self.mark + piece, number, at, at + length
            at += length
        return fields

    def _cut_word(self, word: bytes) -> Fields:
        if not word or len(word) > self.most_bytes:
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
            while index < count and offsets[index + 1] - start <= self.most_bytes:
                node, is_taken = self._step(node, characters[index], values, len(text))
                if not is_taken:
                    break
                index += 1
            end, stop = offsets[index], characters[index] if index < count else b" "
            is_word_end = stop in spaces or stands_alone(stop)
            if end > start and (is_word_end or stands_alone(characters[index - 1])):
                fields += self._finish(text, start, end, node, values)
                index, skipped_punctuation = index + (stop in spaces), False
            elif is_word_end or (end == start and skipped_punctuation):
                fields += [] if stop in spaces else self._unknown_word(start, offsets[index + 1])
                index, skipped_punctuation = index + 1, stands_alone(stop)
            else:
                index, skipped_punctuation = _word_end(characters, index), False
                fields += self._unknown_word(start, offsets[index])
                index += index < count and characters[index] in spaces
        return fields

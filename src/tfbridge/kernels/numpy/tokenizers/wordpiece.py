"""WordPiece on a lookup table: a word is cut into the longest pieces that the table has."""

from collections.abc import Callable, Sequence

import numpy as np

from tfbridge.ir import Array, to_bytes
from tfbridge.kernels.numpy import rows
from tfbridge.kernels.numpy.operands import expect_one_of, items
from tfbridge.kernels.numpy.state.tables import table_of
from tfbridge.kernels.numpy.text.characters import CHARACTER
from tfbridge.kernels.numpy_registry import numpy_kernel

_ABSENT = -1

Fields = Sequence[bytes | int]
"""The text, start and end of each piece of a word, end to end."""


def _bounds(word: bytes) -> Sequence[int]:
    """The offsets round its characters."""
    if word.isascii():
        return range(len(word) + 1)
    return [0, *[each.end() for each in CHARACTER.finditer(word)]]


def _cut_each(words: list[bytes], cut: Callable[[bytes], Fields]) -> tuple[Array, ...]:
    """The pieces' texts, starts and ends, and how many each word has. A word is cut only once."""
    distinct = dict.fromkeys(words)
    numbers = dict(zip(distinct, range(len(distinct)), strict=True))
    which = np.fromiter(map(numbers.__getitem__, words), np.intp, len(words))
    found = list(map(cut, distinct))
    counts, (texts, *spans) = rows.lengths_of(found) // 3, rows.flattened(found).reshape(-1, 3).T
    places = rows.ranges(rows.splits_of(counts)[which], counts[which])
    return texts[places], *[each.astype(np.int64)[places] for each in spans], counts[which]


@numpy_kernel("WordpieceTokenizeWithOffsets")
def tokenize(
    words: Array,
    handle: Array,
    *,
    suffix_indicator: str,
    max_bytes_per_word: int,
    max_chars_per_token: int,
    use_unknown_token: bool,
    unknown_token: str,
    split_unknown_characters: bool,
    output_row_partition_type: str,
) -> tuple[Array, ...]:
    partition = output_row_partition_type
    expect_one_of(partition, "output_row_partition_type", "row_lengths", "row_splits")
    table = table_of(handle)
    table.find(words.ravel()[:0], np.array(_ABSENT, np.int64))  # It checks its types and state.
    id_of, suffix, unknown = table.entries.get, to_bytes(suffix_indicator), to_bytes(unknown_token)
    longest = max_chars_per_token if max_chars_per_token > 0 else max_bytes_per_word

    def cut(word: bytes) -> Fields:
        if (size := len(word)) > max_bytes_per_word:
            # The end offset is TensorFlow Text's.
            return (unknown, 0, len(unknown)) if use_unknown_token else (word, 0, size)
        if 0 < size <= longest and id_of(word, _ABSENT) != _ABSENT:
            return word, 0, size
        bounds, first, mark = _bounds(word), 0, b""
        fields: list[bytes | int] = []
        while (start := bounds[first]) < size:
            for last in range(min(first + longest, len(bounds) - 1), first, -1):
                if id_of(piece := mark + word[start : bounds[last]], _ABSENT) != _ABSENT:
                    break
            else:
                if not split_unknown_characters:
                    return unknown if use_unknown_token else word, 0, size
                piece = mark + unknown if use_unknown_token else piece
            fields += piece, start, bounds[last]
            first, mark = last, suffix
        return fields

    pieces, starts, ends, counts = _cut_each(items(words), cut)
    return pieces, counts if partition == "row_lengths" else rows.splits_of(counts), starts, ends

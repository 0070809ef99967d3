"""WordPiece on a trie, and the way back to text.

The model's automaton takes about a microsecond a byte in Python. On ordinary text it gives each
word's longest matches, and NumPy finds those for a whole batch at once. The automaton has the
other strings: those with the suffix mark, stray bytes, or white space that is in a piece.
"""

import numpy as np

from tfbridge.ir import Array
from tfbridge.kernels.common.expectations import expect
from tfbridge.kernels.numpy import rows
from tfbridge.kernels.numpy.operands import items
from tfbridge.kernels.numpy.text.characters import (
    STRAY_BYTES,
    Batch,
    CharacterTable,
    characters_with,
)
from tfbridge.kernels.numpy.tokenizers.flat_models import (
    ROOT,
    FlatTable,
    model_reader,
    reading_model,
)
from tfbridge.kernels.numpy.tokenizers.wordpiece_model import (
    SUFFIX_FLAG,
    WordpieceModel,
    stands_alone,
)
from tfbridge.kernels.numpy_registry import Known, Runner, numpy_kernel, object_array

_LETTER, _ALONE, _SPACE, _DOUBTFUL = range(4)
_LONGEST_WORD = 256
"""Longest match takes quadratic time, and the automaton linear."""


class _Tokenizer:
    """Cuts batches of strings by one model."""

    def __init__(self, table: FlatTable) -> None:
        self._model = WordpieceModel(table)
        self._kinds = CharacterTable(self._kind)
        # A piece's text is learnt where it is first seen.
        values = np.asarray(self._model.trie.values)
        count = 1 + int(((values[values >= 0] & SUFFIX_FLAG - 1) >> 8).max(initial=0))
        self._spellings = np.full(count, self._model.unknown, object)
        self._is_spelled = np.arange(count) == self._model.unknown_id

    def _kind(self, point: int) -> int:
        model = self._model
        if not point or point in STRAY_BYTES:
            return _DOUBTFUL
        if model.mark[:1] in (character := chr(point).encode()):
            return _DOUBTFUL
        if not model.splits_words:
            return _LETTER
        if chr(point) in characters_with("white space"):
            return _DOUBTFUL if all(map(model.trie.has_byte, character)) else _SPACE
        if not stands_alone(character):
            return _LETTER
        is_known = model.trie.walk(ROOT, character) is not None
        return _ALONE if is_known and len(character) <= model.most_bytes else _DOUBTFUL

    def _words(self, batch: Batch) -> tuple[Array, Array, Array]:
        """The starts and ends of the words of ordinary strings, and the numbers of the others."""
        kinds = self._kinds[batch.points]
        is_edge = np.append(kinds == _ALONE, True)
        is_edge[rows.run_starts(kinds)] = is_edge[batch.splits] = True
        edges = is_edge.nonzero()[0]
        kinds, starts, ends = kinds[edges[:-1]], batch.offsets[edges[:-1]], batch.offsets[edges[1:]]
        is_doubtful = (kinds == _DOUBTFUL) | (ends - starts > _LONGEST_WORD)
        is_hard = np.diff(starts[is_doubtful].searchsorted(batch.byte_splits)) > 0
        is_word = (kinds != _SPACE) & ~is_hard.repeat(np.diff(edges.searchsorted(batch.splits)))
        return starts[is_word], ends[is_word], is_hard.nonzero()[0]

    def _pieces(self, batch: Batch, starts: Array, ends: Array) -> list[Array]:
        """The texts, ids, starts and ends of the pieces of those words, in any order."""
        model, data = self._model, np.frombuffer(batch.data, np.uint8)
        is_unknown = ends - starts > model.most_bytes
        words = (~is_unknown).nonzero()[0]
        at, root, rounds = starts[words], ROOT, [np.zeros((4, 0), np.int64)]
        while len(words):
            values = model.trie.longest_matches(root, data, at, ends[words])
            is_unknown[words[values < 0]] = True
            after = at + (values & 0xFF) + 1
            rounds.append(np.array([words, (values & SUFFIX_FLAG - 1) >> 8, at, after]))
            goes_on = (values >= 0) & (after < ends[words])
            words, at, root = words[goes_on], after[goes_on], model.suffix_root
        found, unknown = np.hstack(rounds), is_unknown.nonzero()[0]
        wholes = [unknown, np.full_like(unknown, model.unknown_id), starts[unknown], ends[unknown]]
        words, ids, at, after = np.hstack([found[:, ~is_unknown[found[0]]], wholes])
        if len(new := (~self._is_spelled[ids]).nonzero()[0]):
            marks = [model.mark * is_suffix for is_suffix in items(at[new] > starts[words[new]])]
            texts = map(bytes.__add__, marks, batch.slices(at[new], after[new]))
            self._spellings[ids[new]] = object_array(list(texts))
            self._is_spelled[ids[new]] = True
        return [self._spellings[ids], ids, at, after]

    def __call__(self, texts: Array) -> tuple[Array, ...]:
        batch = Batch(strings := items(texts))
        with reading_model():
            *words, hard = self._words(batch)
            cut = [self._model.cut(strings[number]) for number in items(hard)]
            others = rows.flattened(cut).reshape(-1, 4).T
            others[2:] += batch.byte_splits[hard].repeat(rows.lengths_of(cut) // 4)
            pairs = zip(self._pieces(batch, *words), others, strict=True)
            columns = [np.append(ours, theirs.astype(ours.dtype)) for ours, theirs in pairs]
            order = columns[2].argsort(kind="stable")
            pieces, ids, starts, ends = (each[order] for each in columns)
            splits = starts.searchsorted(batch.byte_splits)
            origins = batch.byte_splits[:-1].repeat(np.diff(splits))
            return pieces, ids, splits, starts - origins, ends - origins


@numpy_kernel("FastWordpieceTokenizeWithOffsets")
def tokenize(known: Known) -> Runner:
    read = model_reader(_Tokenizer, known[1])
    return lambda texts, model: read(model)(texts)


@numpy_kernel("TFText>FastWordpieceDetokenize")
def detokenize(known: Known) -> Runner:
    read = model_reader(lambda table: WordpieceModel(table).spellings(), known[2])

    def run(ids: Array, splits: Array, model: Array) -> Array:
        (first, later), ids = read(model), ids.ravel()
        places = rows.ranges(0, rows.checked_lengths(splits, len(ids)))
        expect(((ids >= 0) & (ids < len(first))).all(), f"needs ids from 0 to {len(first) - 1}")
        parts = items(np.where(places == 0, first[ids], later[ids]))
        return object_array(list(map(b"".join, rows.cut(parts, splits))))

    return run

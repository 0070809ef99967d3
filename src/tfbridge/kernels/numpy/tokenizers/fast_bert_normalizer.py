"""BERT's cleaning of text, by a model that gives a replacement for each character."""

import numpy as np

from tfbridge.ir import Array, to_bytes
from tfbridge.kernels.numpy import rows
from tfbridge.kernels.numpy.operands import items
from tfbridge.kernels.numpy.text.characters import Batch, CharacterTable
from tfbridge.kernels.numpy.tokenizers.flat_models import (
    ROOT,
    FlatTable,
    Trie,
    model_reader,
    reading_model,
)
from tfbridge.kernels.numpy_registry import Known, Runner, numpy_kernel, object_array

_TRIE, _VALUE_FOR_ZERO, _POOL = 1, 2, 3
# A value holds this flag, then an offset into the pool, then a length.
_IS_REPLACED, _LENGTH_BITS = 1 << 30, 6


class _Normalizer:
    """A model, read."""

    def __init__(self, table: FlatTable) -> None:
        self._trie, self._pool = Trie(table.vector(_TRIE, "<u4")), table.string(_POOL)
        self._value_for_zero = table.number(_VALUE_FOR_ZERO, "<i4")
        self._values = CharacterTable(self._value)

    def _value(self, point: int) -> int:
        if not point:
            return max(self._value_for_zero, 0)
        node = self._trie.walk(ROOT, to_bytes(chr(point)))
        return 0 if node is None else max(self._trie.values[node], 0)

    def __call__(self, texts: Array, get_offsets: bool) -> tuple[Array, Array, Array]:
        batch = Batch(items(texts))
        with reading_model():
            values, starts = self._values[batch.points], batch.offsets[:-1]
            is_replaced = values >= _IS_REPLACED
            lengths = np.where(is_replaced, values % (1 << _LENGTH_BITS), np.diff(batch.offsets))
            in_pool = len(batch.data) + (values - _IS_REPLACED >> _LENGTH_BITS).astype(np.int64)
            places = rows.ranges(np.where(is_replaced, in_pool, starts), lengths)
            data = np.frombuffer(batch.data + self._pool, np.uint8)[places].tobytes()
        splits = rows.splits_of(lengths)[batch.splits]
        normalized = object_array(rows.cut(data, splits))
        if not get_offsets:
            return normalized, np.zeros(0, np.int64), np.zeros(0, np.int64)
        # Each byte of a replacement stands where its character did. A row ends with its length.
        sources = np.where(places < len(batch.data), places, starts.repeat(lengths))
        sources -= batch.byte_splits[:-1].repeat(np.diff(splits))
        offsets = np.insert(sources, splits[1:], np.diff(batch.byte_splits))
        return normalized, offsets, splits + np.arange(len(splits))


@numpy_kernel("FastBertNormalize")
def normalize(known: Known, *, get_offsets: bool) -> Runner:
    read = model_reader(_Normalizer, known[1])
    return lambda texts, model: read(model)(texts, get_offsets)

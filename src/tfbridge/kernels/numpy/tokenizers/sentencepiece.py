"""SentencePiece, both ways, by its makers' library.

A handle holds a processor, which pickles. It is never changed once loaded, so calls may overlap:
the marks of a sentence's ends, and reversal, are applied here.
"""

from __future__ import annotations

import contextlib
import hashlib
from collections.abc import Iterator
from functools import partial
from itertools import dropwhile
from typing import Any

import numpy as np

from tfbridge.dialects.tf.calling import Invalid, NotSupported
from tfbridge.dialects.tf.dimensions import check_rank
from tfbridge.ir import Array, to_bytes
from tfbridge.kernels.common.expectations import expect
from tfbridge.kernels.common.operands import DType
from tfbridge.kernels.context import HostContext
from tfbridge.kernels.numpy import rows
from tfbridge.kernels.numpy.operands import items, mapped, scalar
from tfbridge.kernels.numpy_registry import Known, Runner, boxed, held, numpy_kernel, object_array

_RELEASE = "0.2.1"
"""Later ones round scores differently, and so may cut "000" as "0", "00" and not as "00", "0"."""
_MESSAGES = "serialized_proto"
_SPACE = "\u2581"
# Enough to repay starting a thread, which the library does for each batch.
_ROWS_A_THREAD = 32


def _library() -> Any:
    advice = "pip install 'tfbridge[text]'"
    try:
        import sentencepiece
    except ImportError:
        raise NotSupported(f"needs the package sentencepiece: {advice}") from None
    if (found := sentencepiece.__version__) != _RELEASE:
        raise NotSupported(
            f"needs sentencepiece {_RELEASE} for TensorFlow Text's tokens, not {found}: {advice}"
        )
    return sentencepiece


class Tokenizer:
    """A loaded model."""

    def __init__(self, model: bytes, threads: int) -> None:
        self._threads = threads
        with _library_faults():
            self.processor = _library().SentencePieceProcessor(model_proto=model)

    def _threads_for(self, batch: list[Any]) -> int:
        return max(min(self._threads, len(batch) // _ROWS_A_THREAD), 1)

    def marks(self, add_bos: Array, add_eos: Array) -> tuple[list[int], list[int]]:
        """The ids to put before a sentence, and those to put after it."""
        before = [self.processor.bos_id()] * scalar(add_bos, "add_bos")
        after = [self.processor.eos_id()] * scalar(add_eos, "add_eos")
        expect(-1 not in before, "is asked for add_bos, but the model has no such piece")
        expect(-1 not in after, "is asked for add_eos, but the model has no such piece")
        return before, after

    def piece(self, number: int) -> bytes:
        return str(self.processor.IdToPiece(number)).encode()

    def check_ids(self, ids: Array) -> None:
        count = len(self.processor)
        expect(((ids >= 0) & (ids < count)).all(), f"needs ids from 0 to {count - 1}")

    def encode(
        self, texts: Array, nbest_size: Array, alpha: Array, return_nbest: bool, form: object
    ) -> list[Any]:
        """For each text, in the library's `form`: its segmentation, or else its best few."""
        strings, encode = items(texts), partial(self.processor.Encode, out_type=form)
        with _library_faults():
            if return_nbest:
                size = scalar(nbest_size, "nbest_size")
                expect(size >= 1, f"needs nbest_size to be 1 or more, not {size}")
                return list(self.processor.NBestEncode(strings, nbest_size=size, out_type=form))
            sizes = _for_each(nbest_size, len(strings), "nbest_size")
            if {0, 1}.issuperset(sizes):
                return (
                    list(encode(strings, num_threads=self._threads_for(strings))) if strings else []
                )
            alphas = _for_each(alpha, len(strings), "alpha")
            return [
                encode(text, enable_sampling=size not in (0, 1), nbest_size=size, alpha=smoothing)
                for text, size, smoothing in zip(strings, sizes, alphas, strict=True)
            ]

    def decode(self, found: list[list[Any]]) -> list[bytes]:
        """From rows of ids or of pieces."""
        processor, decode = self.processor, partial(self.processor.Decode, out_type=bytes)
        space = processor.PieceToId(_SPACE)

        def is_silent(token: int | bytes) -> bool:
            number = token if isinstance(token, int) else processor.PieceToId(token)
            return bool(processor.IsControl(number) or (number == space and drops_spaces))

        with _library_faults():
            # If a model drops one space at the start, TensorFlow Text drops them all.
            drops_spaces = not processor.IsUnknown(space) and not decode([space])
            found = [list(dropwhile(is_silent, row)) for row in found]
            if any(row and isinstance(row[0], int) for row in found):
                return list(decode(found, num_threads=self._threads_for(found)))
            # The library knows pieces by a `str` in the first place.
            return [decode(["", *row]) if row else b"" for row in found]


@contextlib.contextmanager
def _library_faults() -> Iterator[None]:
    try:
        yield
    except (RuntimeError, OSError, SyntaxError, ValueError, IndexError) as fault:
        raise Invalid(f"failed in SentencePiece: {str(fault).strip()}") from None


def _for_each(option: Array, count: int, name: str) -> list[Any]:
    check_rank(option.shape, name, 0, 1)
    expect(not option.ndim or len(option) >= count, f"needs {name} for each of {count} strings")
    return items(option)[:count] if option.ndim else [option.item()] * count


def _tokenizer(handle: Array) -> Tokenizer:
    return held(handle, Tokenizer, "the handle of a SentencePiece model")


def _framed(found: list[Any], before: list[Any], after: list[Any], reverse: Array) -> list[Any]:
    step = -1 if scalar(reverse, "reverse") else 1
    return [[*before, *row, *after][::step] for row in found]


@numpy_kernel("SentencepieceOp", ignores=("container", "use_node_name_sharing"))
def load(context: HostContext, known: Known, *, model: str, shared_name: str) -> Runner:
    data = to_bytes(model)
    key = "sentencepiece", shared_name or hashlib.sha256(data).digest()

    def create() -> Tokenizer:
        expect(data, "needs a model")
        return Tokenizer(data, context.threads)

    return lambda: boxed(context.resource(key, create))


@numpy_kernel("SentencepieceTokenizeOp")
def tokenize(
    handle: Array,
    texts: Array,
    nbest_size: Array,
    alpha: Array,
    add_bos: Array,
    add_eos: Array,
    reverse: Array,
    *,
    out_type: DType,
    return_nbest: bool,
) -> tuple[Array, Array]:
    tokenizer = _tokenizer(handle)
    before, after = (
        list(map(tokenizer.piece, ids)) if out_type.hasobject else ids
        for ids in tokenizer.marks(add_bos, add_eos)
    )
    form = str if out_type.hasobject else int  # For bytes, the library gives bytes.
    found = tokenizer.encode(texts, nbest_size, alpha, return_nbest, form)
    found = [row for best in found for row in best] if return_nbest else found
    found = _framed(found, before, after, reverse)
    return rows.flattened(found, out_type), rows.splits_of(rows.lengths_of(found))


@numpy_kernel("SentencepieceTokenizeWithOffsetsOp")
def tokenize_with_offsets(
    handle: Array,
    texts: Array,
    nbest_size: Array,
    alpha: Array,
    add_bos: Array,
    add_eos: Array,
    reverse: Array,
    *,
    out_type: DType,
    return_nbest: bool,
) -> tuple[Array, ...]:
    tokenizer = _tokenizer(handle)
    before, after = (
        [(tokenizer.piece(n) if out_type.hasobject else n, 0, 0) for n in ids]
        for ids in tokenizer.marks(add_bos, add_eos)
    )
    found = [
        [(_bytes(p.piece) if out_type.hasobject else p.id, p.begin, p.end) for p in row.pieces]
        for message in tokenizer.encode(texts, nbest_size, alpha, return_nbest, _MESSAGES)
        for row in _segmentations(message, return_nbest)
    ]
    found = _framed(found, before, after, reverse)
    values, starts, ends = rows.flattened(rows.flattened(found)).reshape(-1, 3).T
    return values, rows.splits_of(rows.lengths_of(found)), starts, ends


def _segmentations(message: bytes, is_nbest: bool) -> list[Any]:
    """Only these messages give offsets in bytes."""
    from sentencepiece import sentencepiece_pb2 as messages

    if is_nbest:
        return list(messages.NBestSentencePieceText.FromString(message).nbests)
    return [messages.SentencePieceText.FromString(message)]


def _bytes(piece: str | bytes) -> bytes:
    """Protobuf gives a string field as bytes where it is not UTF-8."""
    return piece.encode() if isinstance(piece, str) else piece


@numpy_kernel("SentencepieceDetokenizeOp")
def detokenize(
    handle: Array, values: Array, splits: Array, add_bos: Array, add_eos: Array, reverse: Array
) -> Array:
    """The marks of a sentence's ends have no text."""
    tokenizer = _tokenizer(handle)
    tokenizer.marks(add_bos, add_eos)
    rows.checked_lengths(splits, values.size)
    if not values.dtype.hasobject:
        tokenizer.check_ids(values)
    found = _framed(rows.cut(items(values), splits), [], [], reverse)
    return object_array(tokenizer.decode(found))


@numpy_kernel("SentencepieceVocabSizeOp")
def vocabulary_size(handle: Array) -> int:
    return len(_tokenizer(handle).processor)


@numpy_kernel("SentencepieceIdToStringOp")
def id_to_piece(handle: Array, ids: Array) -> Array:
    (tokenizer := _tokenizer(handle)).check_ids(ids)
    return mapped(tokenizer.piece, ids)


@numpy_kernel("SentencepieceStringToIdOp")
def piece_to_id(handle: Array, pieces: Array) -> Array:
    return mapped(_tokenizer(handle).processor.PieceToId, pieces, np.int32)

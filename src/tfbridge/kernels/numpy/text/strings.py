"""Joining, splitting and cutting strings."""

import math
import re
from collections.abc import Callable, Sequence
from itertools import product

import numpy as np

from tfbridge.dialects.tf.calling import Invalid
from tfbridge.dialects.tf.dimensions import axis_in, check_rank, spell
from tfbridge.ir import Array, to_bytes
from tfbridge.kernels.common.expectations import expect, expect_shape
from tfbridge.kernels.common.operands import expect_within
from tfbridge.kernels.numpy import rows
from tfbridge.kernels.numpy.operands import (
    bounded,
    count,
    expect_one_of,
    items,
    mapped,
    quoted,
    scalar,
    vector,
)
from tfbridge.kernels.numpy_registry import numpy_kernel, object_array

_CONTINUATIONS = bytes(range(0x80, 0xC0))
_CHARACTER = re.compile(rb".[\x80-\xbf]*", re.DOTALL)


@numpy_kernel("StringJoin")
def join(inputs: list[Array], *, separator: str) -> Array:
    """A scalar goes with every element."""
    shape = next((each.shape for each in inputs if each.ndim), ())
    for each in inputs:
        expect_shape(each, shape if each.ndim else (), "operands")
    columns = [items(each) if each.ndim else items(each) * math.prod(shape) for each in inputs]
    joined = list(map(to_bytes(separator).join, zip(*columns, strict=True)))
    return object_array(joined if inputs else [b""], shape)


@numpy_kernel("ReduceJoin")
def reduce_join(inputs: Array, axes: Array, *, keep_dims: bool, separator: str) -> Array:
    """The axis that is named first varies fastest."""
    reduced = [axis_in(axis, inputs.ndim) for axis in items(axes)]
    expect(len(set(reduced)) == len(reduced), f"names an axis twice in {items(axes)}")
    kept = [axis for axis in range(inputs.ndim) if axis not in reduced]
    sizes = [math.prod(inputs.shape[axis] for axis in part) for part in (kept, reduced)]
    groups = inputs.transpose(kept + reduced[::-1]).reshape(sizes).tolist()
    joined = object_array(list(map(to_bytes(separator).join, groups)))
    joined = joined.reshape([inputs.shape[axis] for axis in kept])
    return np.expand_dims(joined, reduced) if keep_dims else joined


@numpy_kernel("UnsortedSegmentJoin")
def segment_join(inputs: Array, ids: Array, num_segments: Array, *, separator: str) -> Array:
    segments, inner = count(num_segments, "num_segments"), inputs.shape[ids.ndim :]
    expect_shape(ids, inputs.shape[: ids.ndim], "segment ids")
    expect_within(ids, segments, "segment")
    shape, width = bounded(segments, *inner), math.prod(inner)
    groups: list[list[bytes]] = [[] for _ in range(segments * width)]
    places = product(items(ids), range(width))
    for (segment, column), text in zip(places, items(inputs), strict=True):
        if (group := groups[segment * width + column]) or text:  # No separator follows nothing.
            group.append(text)
    return object_array(list(map(to_bytes(separator).join, groups)), shape)


def _split(split: Callable[[bytes], list[bytes]], texts: Array) -> tuple[Array, ...]:
    pieces = list(map(split, vector(texts, "strings")))
    return rows.as_sparse(rows.flattened(pieces), rows.lengths_of(pieces))


@numpy_kernel("StringSplit")
def split_at_any(texts: Array, delimiter: Array, *, skip_empty: bool) -> tuple[Array, ...]:
    """Each byte of the delimiter splits. With none, each byte of the text is a piece."""
    if not (delimiters := scalar(delimiter, "a delimiter")):
        return _split(re.compile(b".", re.DOTALL).findall, texts)
    if skip_empty:
        return _split(re.compile(b"[^%s]+" % re.escape(delimiters)).findall, texts)
    pattern = re.compile(b"[%s]" % re.escape(delimiters))
    return _split(lambda text: pattern.split(text) if text else [], texts)


@numpy_kernel("StringSplitV2")
def split(texts: Array, sep: Array, *, maxsplit: int) -> tuple[Array, ...]:
    separator = scalar(sep, "a separator")
    if separator or maxsplit < 0:
        return _split(lambda text: text.split(separator or None, maxsplit), texts)

    def split_words(text: bytes) -> list[bytes]:
        """Unlike Python, it keeps what is left after the last split, even if that is nothing."""
        words = text.split(None, maxsplit) if maxsplit else [text]
        return [*words, b""] if len(words) == maxsplit else words

    return _split(split_words, texts)


@numpy_kernel("StringStrip")
def strip(texts: Array) -> Array:
    return mapped(bytes.strip, texts)


@numpy_kernel("StringLength")
def length(texts: Array, *, unit: str) -> Array:
    expect_one_of(unit, "unit", "BYTE", "UTF8_CHAR")
    if unit == "BYTE":
        return mapped(len, texts, np.int32)
    return mapped(lambda text: len(text.translate(None, _CONTINUATIONS)), texts, np.int32)


def _recased(
    texts: Array, encoding: str, of_ascii: Callable[[bytes], bytes], of_text: Callable[[str], str]
) -> Array:
    expect_one_of(encoding, "encoding", "", "utf-8")
    if not encoding:
        return mapped(of_ascii, texts)

    def recase(text: bytes) -> bytes:
        """TensorFlow hands ICU a C string, which ends at the first zero."""
        return of_text(text.partition(b"\0")[0].decode(errors="replace")).encode()

    return mapped(recase, texts)


@numpy_kernel("StringLower")
def lower(texts: Array, *, encoding: str) -> Array:
    return _recased(texts, encoding, bytes.lower, str.lower)


@numpy_kernel("StringUpper")
def upper(texts: Array, *, encoding: str) -> Array:
    return _recased(texts, encoding, bytes.upper, str.upper)


@numpy_kernel("Substr")
def substring(texts: Array, positions: Array, lengths: Array, *, unit: str) -> Array:
    """A negative position counts from the end, and a negative length in bytes takes the rest."""
    expect_one_of(unit, "unit", "BYTE", "UTF8_CHAR")
    expect_shape(lengths, positions.shape, "lengths")
    try:
        operands = np.broadcast_arrays(texts, positions, lengths)
    except ValueError:
        shapes = f"{spell(texts.shape)} with {spell(positions.shape)}"
        raise Invalid(f"cannot broadcast {shapes}") from None

    def take(text: bytes, position: int, length: int) -> bytes:
        units = text if unit == "BYTE" or text.isascii() else _CHARACTER.findall(text)
        if abs(position) > len(units):
            raise Invalid(f"got the position {position}, which is outside {quoted(text)}")
        taken = units[position:][: None if length < 0 and unit == "BYTE" else max(length, 0)]
        return b"".join(taken) if isinstance(taken, list) else taken

    return object_array(list(map(take, *map(items, operands))), operands[0].shape)


@numpy_kernel("StringNGrams")
def ngrams(
    data: Array,
    data_splits: Array,
    *,
    separator: str,
    ngram_widths: Sequence[int],
    left_pad: str,
    right_pad: str,
    pad_width: int,
    preserve_short_sequences: bool,
) -> tuple[Array, Array]:
    """A negative `pad_width` pads until an n-gram holds just one word."""
    check_rank(data.shape, "data", 1)
    if not data.size or not data_splits.size:
        return object_array([]), np.zeros_like(data_splits)
    rows.checked_lengths(data_splits, data.size)
    expect(min(ngram_widths, default=1) > 0, "needs positive n-gram widths")
    join, left, right = to_bytes(separator).join, [to_bytes(left_pad)], [to_bytes(right_pad)]

    def of_width(words: list[bytes], width: int) -> list[bytes]:
        padding = width - 1 if pad_width < 0 else min(pad_width, width - 1)
        bounded(padding, width)
        padded = left * padding + words + right * padding
        return [join(padded[start : start + width]) for start in range(len(padded) - width + 1)]

    def of_row(words: list[bytes]) -> list[bytes]:
        found = [ngram for width in ngram_widths for ngram in of_width(words, width)]
        if found or not words or not preserve_short_sequences:
            return found
        expect(pad_width >= 0, "needs a pad_width of 0 or more to preserve short sequences")
        return of_width(words, len(words) + 2 * pad_width)

    made = list(map(of_row, rows.cut(items(data), data_splits)))
    return rows.flattened(made), rows.splits_of(rows.lengths_of(made))

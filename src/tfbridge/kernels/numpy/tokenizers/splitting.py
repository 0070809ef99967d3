"""Splitting text at white space, at changes of script, and into bytes."""

from collections.abc import Callable
from functools import cache

import numpy as np

from tfbridge.dialects.tf.dimensions import check_rank
from tfbridge.ir import Array
from tfbridge.kernels.common.expectations import expect
from tfbridge.kernels.numpy import rows
from tfbridge.kernels.numpy.operands import items, scalar
from tfbridge.kernels.numpy.text.characters import STRAY_BYTES, Batch, characters_with
from tfbridge.kernels.numpy.text.unicode import script
from tfbridge.kernels.numpy_registry import numpy_kernel, object_array

_white_space: Callable[[], Array] = cache(
    lambda: np.array(sorted(map(ord, characters_with("white space"))))
)


def _tokens(kinds: Array, is_kept: Array, splits: Array) -> tuple[Array, Array, Array]:
    """A token is what is kept of a run of one kind within a row.

    Gives the places of the characters kept, their splits into tokens, and the tokens' into rows.
    """
    starts_run = np.zeros(len(kinds) + 1, bool)
    starts_run[rows.run_starts(kinds)] = starts_run[splits] = True
    kept = is_kept.nonzero()[0]
    firsts = rows.run_starts(starts_run.cumsum()[kept])
    return kept, np.append(firsts, len(kept)), kept[firsts].searchsorted(splits)


def _split_points(points: Array, splits: Array, kinds: Array, is_kept: Array) -> tuple[Array, ...]:
    rows.checked_lengths(splits, len(points))
    kept, inner, outer = _tokens(kinds, is_kept, splits)
    origins = splits[:-1].repeat(np.diff(outer))
    starts, ends = kept[inner[:-1]] - origins, kept[inner[1:] - 1] + 1 - origins
    return points[kept], inner, starts, ends, outer


@numpy_kernel("WhitespaceTokenizeWithOffsets")
def split_points_at_white_space(points: Array, splits: Array) -> tuple[Array, ...]:
    is_kept = ~np.isin(points := points.ravel(), _white_space())
    return _split_points(points, splits, is_kept, is_kept)


@numpy_kernel("UnicodeScriptTokenizeWithOffsets")
def split_scripts(points: Array, splits: Array, *, keep_whitespace: bool) -> tuple[Array, ...]:
    """White space that is dropped does not end a token of its own script, as between digits."""
    is_space = np.isin(points := points.ravel(), _white_space())
    kinds = 2 * script(points) + (is_space & keep_whitespace)
    return _split_points(points, splits, kinds, ~is_space | keep_whitespace)


@numpy_kernel("TFText>WhitespaceTokenizeWithOffsetsV2")
def split_at_white_space(texts: Array, config: Array) -> tuple[Array, ...]:
    """`config` has a bit for each code point, which is set for white space.

    As in TensorFlow Text, a token keeps all but the last byte of the white space that ends it.
    """
    bits = np.frombuffer(scalar(config, "a configuration") + b"\0", np.uint8)
    is_space = np.unpackbits(bits, bitorder="little")
    is_space[STRAY_BYTES.start : STRAY_BYTES.stop] = 0
    batch = Batch(items(texts))
    is_kept = is_space.take(batch.points, mode="clip") == 0
    kept, inner, outer = _tokens(is_kept, is_kept, batch.splits)
    origins, limits = (
        each.repeat(np.diff(outer)) for each in (batch.byte_splits[:-1], batch.byte_splits[1:])
    )
    starts, after_space = batch.offsets[kept[inner[:-1]]], kept[inner[1:] - 1] + 2
    ends = np.minimum(np.append(batch.offsets - 1, len(batch.data))[after_space], limits)
    return object_array(batch.slices(starts, ends)), outer, starts - origins, ends - origins


@numpy_kernel("TFText>ByteSplitWithOffsets")
def split_bytes(texts: Array) -> tuple[Array, ...]:
    lengths = rows.lengths_of(strings := items(texts))
    starts = rows.ranges(0, lengths)
    return np.frombuffer(b"".join(strings), np.uint8), rows.splits_of(lengths), starts, starts + 1


@numpy_kernel("TFText>ByteSplitByOffsets")
def split_at_offsets(
    texts: Array, starts: Array, ends: Array, splits: Array
) -> tuple[Array, Array]:
    check_rank(starts.shape, "start offsets", 1)
    expect(starts.shape == ends.shape, "needs as many end offsets as start offsets")
    counts = rows.checked_lengths(splits, len(starts))
    expect(len(counts) == texts.size, f"has {len(counts)} rows of offsets for {texts.size} strings")
    sources = items(texts.ravel().repeat(counts))
    is_inside = (starts >= 0) & (starts <= ends) & (ends <= rows.lengths_of(sources))
    expect(is_inside.all(), "needs offsets that are in order and lie within their string")
    spans = zip(sources, items(starts), items(ends), strict=True)
    return object_array([text[start:end] for text, start, end in spans]), splits

"""Joining the tokens in each window of a row."""

import numpy as np

from tfbridge.ir import Array, to_bytes
from tfbridge.kernels.common.expectations import expect, expect_least_rank
from tfbridge.kernels.numpy import rows
from tfbridge.kernels.numpy_registry import numpy_kernel


@numpy_kernel("TFText>NgramsStringJoin")
def ngrams(
    tokens: Array, splits: list[Array], *, width: int, axis: int, string_separator: str
) -> list[Array]:
    """The rows are the innermost ragged ones, or else those of the last axis."""
    expect(
        width > 0 and axis == -1, f"needs a positive width and the axis -1, not {width} and {axis}"
    )
    expect_least_rank(tokens, 1, "tokens")
    if splits:
        starts, lengths = splits[-1][:-1], rows.checked_lengths(splits[-1], tokens.size)
    else:
        lengths = np.full(np.prod(tokens.shape[:-1], dtype=np.int64), tokens.shape[-1])
        starts = rows.splits_of(lengths)[:-1]
    counts = np.maximum(lengths - width + 1, 0)
    flat, join = tokens.ravel().tolist(), to_bytes(string_separator).join
    joined = rows.flattened(
        [[join(flat[at : at + width]) for at in rows.ranges(starts, counts).tolist()]]
    )
    if splits:
        return [joined, *splits[:-1], rows.splits_of(counts)]
    return [joined.reshape(*tokens.shape[:-1], max(tokens.shape[-1] - width + 1, 0))]

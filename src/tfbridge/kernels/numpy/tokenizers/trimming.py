"""Trimming several segments to a shared budget, by taking an item of each in turn."""

import numpy as np

from tfbridge.ir import Array
from tfbridge.kernels.common.expectations import expect
from tfbridge.kernels.numpy import rows
from tfbridge.kernels.numpy.operands import scalar
from tfbridge.kernels.numpy_registry import numpy_kernel


def _shares(budget: Array, values: list[Array], splits: list[Array]) -> tuple[Array, list[Array]]:
    """How many items each row of each segment keeps, and for each segment a mask of them."""
    expect(len({each.shape for each in splits}) == 1, "needs segments with one number of rows")
    pairs = zip(splits, values, strict=True)
    lengths = np.array([rows.checked_lengths(own, each.size) for own, each in pairs])
    most = max(scalar(budget, "a maximum length"), 0)
    # If the k shortest fit whole, the others share the rest. The true k gives the most turns.
    ordered = np.sort(lengths, axis=0)
    sharers = np.arange(len(lengths), 0, -1)[:, None]
    turns = ((most - ordered.cumsum(axis=0) + ordered) // sharers).max(axis=0)
    shares, wants_more = np.minimum(lengths, turns), lengths > turns
    shares += wants_more & (wants_more.cumsum(axis=0) <= most - shares.sum(axis=0))
    pairs = zip(lengths, shares, strict=True)
    return shares, [rows.ranges(0, length) < share.repeat(length) for length, share in pairs]


@numpy_kernel("TFText>RoundRobinGenerateMasks")
def masks(budget: Array, values: list[Array], splits: list[Array]) -> list[Array]:
    return _shares(budget, values, splits)[1]


@numpy_kernel("TFText>RoundRobinTrim")
def trim(budget: Array, values: list[Array], splits: list[Array]) -> list[Array]:
    shares, kept = _shares(budget, values, splits)
    trimmed = [each.ravel()[mask] for each, mask in zip(values, kept, strict=True)]
    return [*trimmed, *map(rows.splits_of, shares)]

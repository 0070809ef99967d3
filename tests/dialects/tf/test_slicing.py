import numpy as np
import pytest
from hypothesis import given
from hypothesis.extra.numpy import basic_indices

from tfbridge.dialects.tf import Invalid
from tfbridge.dialects.tf.slicing import MASKS, resolve_strided_slice

X = np.arange(60).reshape(3, 4, 5)


def encoded(index):
    """The operands and masks for a NumPy index."""
    rows, masks = [], dict.fromkeys(MASKS, 0)
    for number, entry in enumerate(index if isinstance(index, tuple) else (index,)):
        is_slice = isinstance(entry, slice)
        flags = (
            is_slice and entry.start is None,
            is_slice and entry.stop is None,
            entry is ...,
            entry is None,
            isinstance(entry, int),
        )
        for mask, flag in zip(MASKS, flags, strict=True):
            masks[mask] |= flag << number
        if is_slice:
            rows.append((entry.start or 0, entry.stop or 0, entry.step or 1))
        else:
            rows.append((entry if isinstance(entry, int) else 0, 0, 1))
    return [[row[column] for row in rows] for column in range(3)], masks


@given(basic_indices(X.shape, allow_newaxis=True))
def test_it_selects_what_numpy_does(index):
    bounds, masks = encoded(index)
    resolved = resolve_strided_slice(X.shape, *bounds, **masks)
    assert resolved.shape == X[index].shape
    assert np.array_equal(X[resolved.slices].reshape(resolved.shape), X[index])
    assert np.array_equal(X[np.ix_(*resolved.ranges)].ravel(), X[index].ravel())


def test_unknown_sizes_and_bounds_only_blur_their_own_dimension():
    resolved = resolve_strided_slice(
        (None, 6, 7, 8), [1, None, None, None], [3, 4, 2, 0], [1, 1, 1, 1],
        begin_mask=4, shrink_axis_mask=8,
    )  # fmt: skip
    assert resolved.shape == (None, None, 2)
    assert resolved.ranges == (None, None, range(2), None)
    assert resolved.slices[0] == slice(1, 3, 1)


@pytest.mark.parametrize(
    ("bounds", "masks", "words"),
    [
        (([0], [1, 1], [1]), {}, "one length"),
        (([0], [1], [0]), {}, "stride of 0"),
        (([0, 0], [1, 1], [1, 1]), {}, "indexes 2 dimensions"),
        (([0, 0], [1, 1], [1, 1]), {"ellipsis_mask": 3}, "more than one ellipsis"),
        (([-4], [0], [1]), {"shrink_axis_mask": 1}, "index -4"),
        (([1], [0], [-1]), {"shrink_axis_mask": 1}, "positive stride"),
    ],
)
def test_faults(bounds, masks, words):
    with pytest.raises(Invalid, match=words):
        resolve_strided_slice((3,), *bounds, **masks)

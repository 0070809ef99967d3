"""One row takes a shorter way, to the same answer."""

import numpy as np
import pytest

from tfbridge.kernels.numpy.networks.activations import softmax


@pytest.mark.parametrize("row", [[1, 2, 3], [1000, -1000, 999], [0, -np.inf, 1], [np.inf, 0, 1], [0, np.nan, 5], [-np.inf] * 3, [7]])  # fmt: skip
@pytest.mark.parametrize("leading", [(), (1,), (1, 1)])
def test_a_row_alone_is_as_in_a_batch(row, leading):
    batch = np.array([row, row], "f")
    with np.errstate(all="ignore"):
        alone, together = softmax(batch[0].reshape(*leading, -1)), softmax(batch)
    assert (alone.shape, alone.dtype) == ((*leading, len(row)), np.float32)
    np.testing.assert_array_equal(alone.ravel(), together[0])

"""The forms that reductions and searches take for large operands."""

import numpy as np
import pytest
from support.host import run_host_op


@pytest.mark.parametrize("keep_dims", [False, True])
@pytest.mark.parametrize("axes", [(), (-1,), (1,), (0, 2), (0, 1), (0, 1, 2)])
@pytest.mark.parametrize("name", ["Sum", "Mean", "Max"])
def test_reductions(name, axes, keep_dims):
    x = np.random.default_rng(0).uniform(size=(90, 70, 5)).astype(np.float32)
    expected = getattr(np, name.lower())(x.astype(np.float64), axes, keepdims=keep_dims)
    result = run_host_op(name, x, np.int32(axes), keep_dims=keep_dims)
    np.testing.assert_allclose(result, expected.astype(np.float32), rtol=1e-5, strict=True)


def test_a_long_sum_of_columns_does_not_drift():
    x = np.full((1_000_000, 2), 0.1, np.float32)
    np.testing.assert_allclose(run_host_op("Mean", x, np.int32(0)), 0.1, rtol=1e-6)


@pytest.mark.parametrize("levels", [5, 10**6])
def test_top_k_of_long_rows_takes_the_first_of_equals(levels):
    x = np.random.default_rng(0).integers(levels, size=(2, 3, 400)).astype(np.float32)
    x[0, 0, ::2] = np.nan
    _, indices = run_host_op("TopKV2", x, np.int32(90))
    np.testing.assert_array_equal(indices, np.argsort(-x, kind="stable")[..., :90])

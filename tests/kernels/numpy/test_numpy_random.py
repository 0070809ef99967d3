"""The NumPy kernels of random ops give the JAX kernels' streams."""

import ml_dtypes
import numpy as np
import pytest
from support.host import run_host_op
from support.ops import run_op

from tfbridge import Error

i32, u64 = np.int32, np.uint64
SEED, SHAPE = np.int64([-1, 2**40]), i32([7, 9])
STATE = u64([2**63 + 5]), u64([2**64 - 2, 2**64 - 1]), i32(1)
LOGITS = np.float32([[0, -np.inf, np.nan, 1], [1, 2, 3, 2]])
CASES = [
    ("StatelessRandomGetKeyCounterAlg", [SEED], {}),
    ("StatelessRandomUniform", [i32([]), SEED], {}),
    ("StatelessRandomUniformV2", [i32([40001]), *STATE], {}),
    ("StatelessRandomUniformV2", [SHAPE, *STATE], {"dtype": np.float64}),
    ("StatelessRandomUniformV2", [SHAPE, *STATE], {"dtype": ml_dtypes.bfloat16}),
    ("StatelessRandomUniformFullInt", [SHAPE, SEED], {"dtype": np.int64}),
    ("StatelessRandomUniformInt", [SHAPE, SEED, i32(-5), i32(2**31 - 1)], {}),
    ("StatelessRandomUniformIntV2", [SHAPE, *STATE, *np.int64([-(2**62), 2**62 + 9])], {}),
    ("StatelessRandomNormal", [i32([0, 3]), SEED], {}),
    ("StatelessRandomNormalV2", [SHAPE, *STATE], {}),
    ("StatelessTruncatedNormal", [i32([999]), SEED], {}),
    ("StatelessTruncatedNormalV2", [SHAPE, *STATE], {"dtype": np.float64}),
    ("StatelessMultinomial", [LOGITS, i32(9), SEED], {}),
    ("StatelessShuffle", [np.arange(26).reshape(13, 2), *STATE], {}),
]


@pytest.mark.parametrize(("name", "operands", "attributes"), CASES)
def test_both_kernels_agree(name, operands, attributes):
    results = (run(name, *operands, **attributes) for run in (run_host_op, run_op))
    for got, wanted in zip(*(r if isinstance(r, tuple) else [r] for r in results), strict=True):
        assert (got.dtype, got.shape) == (wanted.dtype, wanted.shape)
        if "Normal" in name:
            np.testing.assert_allclose(got, wanted, atol=1e-5)
        else:
            assert got.tobytes() == wanted.tobytes()


def test_an_empty_range_is_an_error():
    with pytest.raises(Error, match="maxval above its minval, 3"):
        run_host_op("StatelessRandomUniformInt", SHAPE, SEED, i32(3), i32(3))

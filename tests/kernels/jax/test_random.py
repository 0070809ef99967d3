import numpy as np
import pytest
from numpy.testing import assert_allclose
from support.ops import run_op

from tfbridge import Error

i32, f32, u64 = np.int32, np.float32, np.uint64
SEED = i32([1, 2])


def test_philox_gives_the_published_block_for_zeros():
    state = u64([0]), u64([0, 0]), i32(1)
    words = run_op("StatelessRandomUniformFullIntV2", i32([4]), *state, dtype=np.uint32)
    assert words.tolist() == [0x6627E8D5, 0xE169C58D, 0xBC57AC4C, 0x9B00DBD8]


def test_uniform_follows_the_cpu_stream_in_both_versions():
    state = *run_op("StatelessRandomGetKeyCounter", SEED), i32(3)
    assert_allclose(run_op("StatelessRandomUniform", i32([2]), SEED), [0.8440604, 0.1920453], 1e-6)
    assert_allclose(
        run_op("StatelessRandomUniformV2", i32([2]), *state), [0.8440604, 0.1920453], 1e-6
    )


def test_other_algorithms_fail():
    with pytest.raises(Error, match="algorithm 2, but only Philox"):
        run_op("StatelessRandomUniformV2", i32([2]), u64([0]), u64([0, 0]), i32(2))


def test_truncated_normal_stays_within_two_deviations():
    values = run_op("StatelessTruncatedNormal", i32([9001]), SEED)
    assert np.abs(values).max() < 2
    assert_allclose([values.mean(), values.std()], [0, 0.8796], atol=0.03)


def test_truncation_far_in_the_tail():
    parameters = f32(0), f32(1), f32(100), f32(np.inf)
    values = run_op("StatelessParameterizedTruncatedNormal", i32([4000]), SEED, *parameters)
    assert values.min() >= 100
    assert_allclose(values.mean(), 100.01, atol=1e-3)


def test_multinomial_follows_its_logits():
    drawn = run_op("StatelessMultinomial", f32([[0, -np.inf, np.log(3)]]), i32(4000), SEED)
    assert_allclose(np.bincount(drawn[0]) / 4000, [0.25, 0, 0.75], rtol=0.1)


def test_stochastic_cast_follows_the_cpu_stream():
    x, state = np.full(11, 0.5, f32), (u64([7]), u64([0, 0]), i32(1))
    narrow, wide = (run_op("StochasticCastToInt", x, *state, Tout=t) for t in (np.int8, i32))
    assert narrow.tolist() == [0, 0, 0, 1, 1, 1, 1, 0, 1, 0, 1]
    assert wide.tolist() == [0, 0, 0, 1, 0, 0, 0, 1, 0, 0, 1]


def test_draws_by_rejection_follow_the_cpu_stream():
    gamma = run_op("StatelessRandomGammaV2", i32([2, 3]), SEED, f32([0.5, 1, 2.5]))
    assert_allclose(gamma, [[0.06695, 2.24874, 2.83685], [0.62824, 1.89351, 1.97015]], 1e-4)
    poisson = run_op("StatelessRandomPoisson", i32([3, 2]), SEED, f32([3, 40]), dtype=i32)
    assert poisson.tolist() == [[5, 57], [5, 34], [4, 45]]
    parameters = f32([9, 90]), f32(0.7)
    binomial = run_op("StatelessRandomBinomial", i32([3, 2]), SEED, *parameters, dtype=i32)
    assert binomial.tolist() == [[5, 52], [5, 67], [5, 59]]


def test_each_sampler_of_a_truncated_normal_follows_the_cpu_stream():
    parameters = f32(0), f32(1), f32([-3, 0.5, 2]), f32([3, 0.7, np.inf])
    values = run_op("StatelessParameterizedTruncatedNormal", i32([2, 3]), SEED, *parameters)
    assert_allclose(values, [[0.54411, 0.5544, 2.30541], [0.20738, 0.62987, 2.10465]], 1e-4)


def test_a_rate_on_which_tensorflow_hangs_is_an_error():
    with pytest.raises(Error, match="NaN"):
        run_op("StatelessRandomPoisson", i32([1]), SEED, f32(np.nan), dtype=i32)

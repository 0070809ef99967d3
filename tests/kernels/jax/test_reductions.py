import numpy as np
import pytest
from support.ops import run_op

from tfbridge import Error

i32, f32, nan = np.int32, np.float32, np.nan


def test_integer_mean_does_not_overflow():
    assert run_op("Mean", i32([2000000000, 2000000000, 1999999997]), i32(0)) == 1999999999


def test_halves_are_summed_in_float32():
    ones = np.ones(4096, np.float16)
    assert run_op("Sum", ones, i32(0)) == run_op("Cumsum", ones, i32(0))[-1] == 4096
    assert run_op("UnsortedSegmentSum", ones, np.zeros(4096, i32), i32(1)) == 4096


def test_nan_wins_no_comparison():
    x = f32([4, 5.5, nan])
    assert run_op("ArgMax", x, i32(0)) == 1
    assert run_op("ArgMin", x, i32(0)) == 0
    assert run_op("TopKV2", x, i32(2))[1].tolist() == [1, 0]
    assert run_op("LowerBound", f32([[1, 2]]), f32([[nan]])) == 0


def test_max_keeps_nan_and_is_minus_infinity_when_empty():
    assert np.isnan(run_op("Max", f32([1, nan, 2]), i32(0)))
    assert run_op("Max", f32([]), i32(0)) == -np.inf


def test_exclusive_reverse_scan():
    assert run_op("Cumprod", i32([2, 0, 4]), i32(0), exclusive=True, reverse=True).tolist() == [
        0,
        4,
        1,
    ]


def test_empty_segments():
    data, ids = i32([-5, -3]), i32([0, 2])
    assert run_op("SegmentMax", data, ids).tolist() == [-5, 0, -3]
    assert run_op("SegmentMaxV2", data, ids, i32(3)).tolist() == [-5, -(2**31), -3]


def test_segments_beyond_the_count_are_dropped_by_the_second_version():
    assert run_op("SegmentSumV2", i32([1, 2, 4]), i32([0, 0, 1]), i32(1)).tolist() == [3]


@pytest.mark.parametrize(
    ("op", "inputs", "words"),
    [
        ("UnsortedSegmentSum", (f32([1]), i32([2]), i32(2)), "segment id 2"),
        ("SegmentSum", (f32([1, 1]), i32([1, 0])), "sorted segment ids"),
        ("Bincount", (i32([-4]), i32(2), f32([])), "negative value -4"),
        ("Sum", (f32([1]), i32([0, -1])), "names an axis twice"),
    ],
)
def test_invalid_values_fail(op, inputs, words):
    with pytest.raises(Error, match=words):
        run_op(op, *inputs)


def test_approximate_top_k_is_exact():
    x = f32([[3, 9], [1, 8], [2, 7]])
    values, indices = run_op("ApproxTopK", x, k=2, reduction_dimension=0, is_max_k=False)
    assert (values.tolist(), indices.tolist()) == ([[1, 7], [2, 8]], [[1, 2], [2, 1]])


def test_old_top_k_takes_an_attribute():
    assert run_op("TopK", i32([1, 3, 3]), k=2)[1].tolist() == [1, 2]

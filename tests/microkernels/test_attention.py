"""Attention in one kernel."""

import tracemalloc

import numpy as np
import pytest
from support.general import Tuned
from support.tuning import normal

import tfbridge
from tfbridge import ir

HEADS = (None,) * 4


def attention(op, queries, keys, values, mask):
    scores = op("Mul", op("BatchMatMulV2", queries, keys, adj_y=True), 0.3)
    return op("BatchMatMulV2", op("Softmax", op("AddV2", mask, scores)), values)


def test_odd_sizes_in_any_layout(bits):
    tuned, rng = Tuned(attention, [HEADS] * 4, bits), np.random.default_rng(0)
    assert tuned.ops == ["attention"]
    for _ in range(25):
        rows, columns = rng.choice([1, 2, 7, 65, 131, 1100], 2)
        depth, width = rng.integers(1, 70, 2)
        queries = normal(2, rows, 2, depth).swapaxes(1, 2)
        keys, values = normal(2, rng.choice([1, 2]), columns, depth), normal(1, 2, columns, width)
        mask = normal(2, 1, rng.choice([1, rows]), columns)
        mask[0, 0, 0, 1:2], mask[1, 0, -1], queries[0, 0, 0, 0] = -np.inf, -np.inf, np.nan
        values[0, 1, 0, 0] = np.inf
        tuned.check(queries, keys, values, mask)
        assert tuned.kernels == ["attention"]


def test_a_mask_of_booleans_and_transposed_operands(bits):
    def formula(op, queries, keys, values, allowed):
        scores = op("SelectV2", allowed, op("BatchMatMulV2", queries, keys, adj_x=True), -1e9)
        return op("BatchMatMulV2", op("Softmax", scores), values, adj_y=True)

    tuned = Tuned(formula, [(None,) * 3] * 3 + [ir.TensorType((None, None), ir.i1)], bits)
    assert tuned.ops == ["attention"]
    tuned.check(normal(3, 5, 70), normal(3, 5, 33), normal(3, 9, 33), np.tri(70, 33, dtype=bool))


def test_other_shapes_run_in_three_steps(bits):
    tuned, one = Tuned(attention, [HEADS] * 4, bits), normal(1, 1, 5, 3)
    tuned.check(one, one, one, normal(2, 1, 1, 5))
    assert tuned.kernels == ["product", "fusion", "product"]
    tuned.check(one, one, normal(2, 3, 5, 3), normal(1, 1, 1, 5))
    tuned.check(normal(1, 1, 0, 3), one, one, normal(1, 1, 1, 5))
    with pytest.raises(tfbridge.InvalidInput, match="cannot multiply"):
        tuned(one, one, normal(1, 1, 4, 3), normal(1, 1, 1, 5))


def test_the_scores_are_never_held_whole(bits):
    tuned, x = Tuned(attention, [HEADS] * 4, bits), normal(1, 1, 3000, 2)
    tuned(x[:, :, :9], x, x, normal(1, 1, 1, 1))
    tracemalloc.start()
    tuned(x, x, x, normal(1, 1, 1, 1))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 3000 * 3000 * 4 / 8


def test_weights_that_are_wanted_too_are_kept(bits):
    def formula(op, x):
        weights = op("Softmax", op("BatchMatMulV2", x, x, adj_y=True))
        return [op("BatchMatMulV2", weights, x), weights]

    tuned = Tuned(formula, [HEADS], bits)
    assert tuned.ops == ["product", "fusion", "product"]
    tuned.check(normal(1, 2, 5, 3))

"""Fused ops give what the plain ops do, however their operands lie and broadcast."""

import math

import numpy as np
import pytest
from support.general import Tuned
from support.tuning import normal

import tfbridge
from tfbridge import ir

SPECIAL = np.float32([0, -0.0, np.nan, np.inf, -np.inf, 1e-30, -1e-30, 3e38, -3e38, 88.7, 88.8])
SWEEP = np.concatenate([SPECIAL, np.linspace(-90, 90, 4001), np.geomspace(1e-37, 1e38, 2001)])
SWEEP = np.concatenate([SWEEP, np.linspace(-10, 10, 20001)]).astype(np.float32)
FUNCTIONS = {
    "Abs": np.abs,
    "Erf": np.vectorize(math.erf),
    "Erfc": np.vectorize(math.erfc),
    "Exp": np.exp,
    "Log": np.log,
    "Reciprocal": np.reciprocal,
    "Relu": lambda x: np.maximum(x, 0),
    "Relu6": lambda x: np.clip(x, 0, 6),
    "Rsqrt": lambda x: 1 / np.sqrt(x),
    "Sigmoid": lambda x: 1 / (1 + np.exp(-x)),
    "Softplus": lambda x: np.logaddexp(x, 0),
    "Softsign": lambda x: x / (1 + np.abs(x)),
    "Sqrt": np.sqrt,
    "Square": np.square,
    "Tanh": np.tanh,
}


@pytest.mark.parametrize("name", FUNCTIONS)
def test_functions_are_good_to_a_few_ulps(bits, name):
    tuned = Tuned(lambda op, x: op("Neg", op(name, x)), [(None,)], bits)
    with np.errstate(all="ignore"):
        expected = -FUNCTIONS[name](np.float64(SWEEP)).astype(np.float32)
    assert tuned.ops == ["fusion"]
    np.testing.assert_allclose(tuned(SWEEP)[0], expected, rtol=6e-7, atol=2e-38)


def test_the_other_formulas(bits):
    def formula(op, x, y):
        x = op("Neg", x)
        binary = ("AddV2", "Sub", "Mul", "RealDiv", "Maximum", "Minimum", "SquaredDifference")
        unary = [op("Elu", x), op("Selu", x), op("LeakyRelu", x, alpha=-1.5)]
        return [*(op(each, x, y) for each in binary), *unary, op("Pow", x, 2.0), op("Pow", x, 3.0)]

    values = np.concatenate([SPECIAL, normal(12)])
    tuned = Tuned(formula, [(None, None)] * 2, bits)
    assert tuned.ops == ["fusion"]
    tuned.check(*np.meshgrid(values, values), atol=1e-6)


def layer_norm(op, x, scale):
    centred = op("Sub", x, op("Mean", x, -1, keep_dims=True))
    variance = op("Mean", op("Square", centred), -1, keep_dims=True)
    return [
        op("Mul", op("Mul", centred, op("Rsqrt", op("AddV2", variance, 1e-3))), scale),
        variance,
    ]


def softmaxes(op, x, mask):
    x = op("AddV2", op("RealDiv", x, 3.0), mask)
    return [op("Softmax", x), op("LogSoftmax", x), op("Max", x, 2, keep_dims=True)]


@pytest.mark.parametrize("formula", [layer_norm, softmaxes])
@pytest.mark.parametrize("shape", [(3, 700, 3), (2, 19, 77), (1, 5, 40_001)])
def test_reductions_along_rows(bits, formula, shape):
    x, other = normal(*shape), normal(shape[0], 1, shape[2])
    x[0, 1, -1], x[0, 2, 0], x[0, 3, 1], x[0, 4] = np.nan, np.inf, -np.inf, -np.inf
    tuned = Tuned(formula, [(None, None, None), (None, 1, None)], bits)
    assert tuned.ops == ["fusion"]
    tuned.check(x, other, atol=1e-5)


@pytest.mark.parametrize("shape", [(0, 2, 3), (2, 3, 0), (2, 3, 1)])
def test_rows_of_nothing_or_of_one(bits, shape):
    Tuned(layer_norm, [(None, None, None), (None,)], bits).check(normal(*shape), normal(shape[2]))


def test_a_recurrent_cell_reads_its_gates_in_place(bits):
    def cell(op, gates, other, state, mask):
        i, f, c = op("Split", -1, gates, num_split=3)
        o = op("StridedSlice", other, (0, 7), (0, 0), (1, 1), begin_mask=1, end_mask=3)
        new = op("AddV2", op("Mul", op("Sigmoid", f), state), op("Mul", op("Sigmoid", i), c))
        return [op("SelectV2", mask, new, state), op("Mul", o, op("Tanh", new))]

    types = [(None, 57), (None, 26), (None, 19), ir.TensorType((None, 1), ir.i1)]
    tuned = Tuned(cell, types, bits)
    assert tuned.ops == ["fusion"]
    tuned.check(normal(70, 57), normal(70, 26), normal(70, 19), normal(70, 1) > 0)
    tuned.check(normal(1, 57), normal(26, 5).T, normal(5, 19), normal(1, 1) > 0)


def test_any_strides_and_broadcasts(bits):
    rng = np.random.default_rng(0)

    def operand(shape, dtype):
        shape = [size if rng.random() < 0.7 else 1 for size in shape]
        order = rng.permutation(4) if rng.random() < 0.3 else np.arange(4)
        steps = rng.choice([1, 1, 1, -1, 2], 4)
        array = rng.integers(-99, 99, [shape[n] * abs(steps[n]) for n in order]).astype(np.float32)
        array = array > 0 if dtype is bool else array
        return array.transpose(np.argsort(order))[tuple(slice(None, None, n) for n in steps)]

    def formula(op, x, y, mask):
        twice = op("Mul", x, 2.0)
        chosen = op("SelectV2", mask, twice, y)
        return [twice, op("Sub", chosen, op("Sum", chosen, 3, keep_dims=True))]

    def without_a_sum(op, x, y, mask):
        return op("SelectV2", mask, op("Mul", x, 2.0), y)

    types = [(None,) * 4, (None,) * 4, ir.TensorType((None,) * 4, ir.i1)]
    tuned, flat = Tuned(formula, types, bits), Tuned(without_a_sum, types, bits)
    assert tuned.ops == flat.ops == ["fusion"]
    for _ in range(80):
        shape = [
            *rng.integers(1, 4, 2),
            *rng.permutation([rng.integers(1, 40), rng.choice([3, 1100])]),
        ]
        x, y, mask = (operand(shape, each) for each in (float, float, bool))
        chosen = np.where(mask, x * 2, y)
        np.testing.assert_array_equal(flat(x, y, mask)[0], chosen, strict=True)
        twice, centred = tuned(x, y, mask)
        np.testing.assert_array_equal(twice, x * 2, strict=True)
        np.testing.assert_array_equal(centred, chosen - chosen.sum(3, keepdims=True), strict=True)


def test_shapes_that_do_not_broadcast_name_their_op(bits):
    tuned = Tuned(lambda op, x, y: op("Exp", op("Sub", op("Exp", x), y)), [(None,)] * 2, bits)
    with pytest.raises(tfbridge.InvalidInput, match=r"'tf.Sub' cannot broadcast .*\[3\] and \[4\]"):
        tuned(normal(3), normal(4))


def test_an_operand_of_another_type_is_not_read(bits):
    tuned = Tuned(lambda op, x: op("Exp", op("Exp", x)), [(None,)], bits)
    with pytest.raises(tfbridge.Error, match="not of their declared types"):
        tuned(np.zeros(100, np.int8))

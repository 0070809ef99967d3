"""Exports keep NaN under XLA's default options, at sizes that its CPU library takes over."""

import numpy as np
import pytest
from support.graph_defs import Graph

F, SIZE = np.float32, 256


def rows_of(g, x):
    """Each is NaN in the rows where `x` has one."""
    op, axis = g.op, g.constant(1)
    elementwise = {
        "maximum": op("Maximum", x, g.constant(0.5)),
        "minimum": op("Minimum", g.constant(0.5), x),
        "of_two": op("Maximum", op("ReverseV2", x, g.constant([1])), x),
        "relu": op("Relu", x),
        "relu6": op("Relu6", x),
        "clip": op("ClipByValue", x, g.constant(0.0), g.constant(1.0)),
        "fake_quant": op("FakeQuantWithMinMaxArgs", x),
        "rounded": op(
            "QuantizeAndDequantizeV2", x, g.constant(-1.0), g.constant(1.0), range_given=True
        ),
        "softmax": op("Softmax", x),
    }
    sums = {name: op("Sum", each, axis) for name, each in elementwise.items()}
    return sums | {"max": op("Max", x, axis), "min": op("Min", x, axis, keep_dims=True)}


def test_extrema_keep_nan(export):
    g = Graph()
    x = g.placeholder("x", F, (None, SIZE))
    outputs = rows_of(g, x)
    g.signature({"x": x}, outputs)
    values = np.random.default_rng(0).normal(size=(SIZE, SIZE)).astype(F)
    values[3, 77] = values[100, 0] = values[200, -1] = np.nan
    values[5, 5] = np.inf
    got = dict(zip(sorted(outputs), export(g, f"x={SIZE},{SIZE}")(values), strict=True))
    with_nan = {name: np.flatnonzero(np.isnan(each)).tolist() for name, each in got.items()}
    assert with_nan == {key: [3, 100, 200] for key in outputs} | {"softmax": [3, 5, 100, 200]}
    np.testing.assert_array_equal(got["max"], values.max(1))
    np.testing.assert_array_equal(got["min"], values.min(1, keepdims=True))
    assert got["relu"] == pytest.approx(np.maximum(values, 0).sum(1), rel=1e-5, nan_ok=True)

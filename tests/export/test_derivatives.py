"""Gradients where TensorFlow makes a choice. `make test-tf` compares every op's."""

import jax
import numpy as np
import pytest
from support.graph_defs import Graph

F = np.float32


def clipped(g, x):
    return g.op("Maximum", g.op("Minimum", x, g.constant(6.0)), g.constant(0.0))


def masked_root(g, x):
    zero = g.constant(0.0)
    return g.op("SelectV2", g.op("Greater", x, zero), g.op("Sqrt", x), zero)


def bounded_by(op):
    return lambda g, x: g.op(op, x, g.constant(-1.0), g.constant(1.0))


def as_upper_bound(g, x):
    return g.op("FakeQuantWithMinMaxVars", g.constant(2.0), g.constant(0.0), x)


@pytest.mark.parametrize(
    ("build", "points", "slopes"),
    [
        (clipped, [-1, 0, 6, 7], [0, 1, 1, 0]),
        (lambda g, x: g.op("Maximum", g.constant(0.0), x), [0, 1], [0, 1]),
        (lambda g, x: g.op("Abs", x), [-1, 0], [-1, 0]),
        (masked_root, [0, 4], [0, 0.25]),
        (lambda g, x: g.op("Pow", g.constant(-2.0), x), [2], [0]),
        (lambda g, x: g.op("LinSpace", x, x, g.constant(2)), [1], [0]),
        (bounded_by("FakeQuantWithMinMaxVars"), [0.3, 2], [1, 0]),
        (as_upper_bound, [1, 3], [1, 0]),
        (bounded_by("QuantizeAndDequantizeV2"), [0.3, 2], [1, 1]),
        (bounded_by("QuantizeAndDequantizeV4"), [0.3, 2], [1, 0]),
    ],
)
def test_slopes(of_x, build, points, slopes):
    f = of_x(build)
    assert jax.vmap(jax.grad(lambda x: f(x).sum()))(F(points)).tolist() == slopes


def test_a_rule_has_derivatives_of_its_own(of_x, x64):
    assert jax.hessian(of_x(lambda g, x: g.op("Sqrt", x)))(F(4)) == -1 / 32


def test_a_widely_padded_convolution(as_jax):
    g = Graph()
    x, filters = g.placeholder("x", F, (1, 6, 6, 2)), g.constant(np.ones((3, 3, 2, 4), F))
    padding = {"padding": "EXPLICIT", "explicit_paddings": [0, 0, 3, 1, 3, 1, 0, 0]}
    g.signature({"x": x}, {"y": g.op("Conv2D", x, filters, strides=[1] * 4, **padding)})
    function, params = as_jax(g)
    gradient = jax.grad(lambda x: function(params, x)["y"].sum())(np.ones((1, 6, 6, 2), F))
    taps = [3, 3, 3, 3, 3, 2]
    np.testing.assert_array_equal(gradient[0, :, :, 0], 4 * np.outer(taps, taps))

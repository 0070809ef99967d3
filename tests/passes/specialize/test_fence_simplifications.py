"""XLA keeps the values that its algebra would change, through `load` and through `as_jax`."""

import jax
import numpy as np
import pytest
from support.graph_defs import Graph

import tfbridge


def answers(folder, x, build):
    g = Graph()
    outputs = build(g.op, g.placeholder("x", x.dtype.type), lambda c: g.constant(x.dtype.type(c)))
    g.signature({"x": "x:0"}, outputs)
    signature = tfbridge.load(g.save(folder), host_fallback=False).signatures["serving_default"]
    function, params = signature.as_jax()
    return signature(x=x), jax.jit(function)(params, x=x)


def test_integers_wrap(tmp_path):
    def build(op, x, constant):
        return {
            "magnitude": op("Abs", op("Mul", x, x)),
            "is_negative": op("Less", op("Square", x), constant(0)),
            "quarter": op("FloorDiv", op("Square", x), constant(4)),
            "is_least": op("Less", op("Abs", x), constant(0)),
        }

    for got in answers(tmp_path, np.int8([12, 7, -128]), build):
        assert {name: each.tolist() for name, each in got.items()} == {
            "magnitude": [112, 49, 0],
            "is_negative": [True, False, False],
            "quarter": [-28, 12, 0],
            "is_least": [False, False, True],
        }


def test_floats_overflow_round_and_stay_nan(tmp_path):
    def build(op, x, constant):
        magic, mask = constant(3 << 22), op("Cast", op("Less", x, constant(2)), DstT=np.float32)
        return {
            "is_number": op("GreaterEqual", op("Abs", x), constant(0)),
            "log": op("Log", op("Exp", x)),
            "rounded": op("Sub", op("AddV2", x, magic), magic),
            "masked": op("Mul", x, mask),
        }

    inf, nan = np.inf, np.nan
    wanted = {
        "is_number": [True, True, True, False],
        "log": [1.25, inf, inf, nan],
        "rounded": [1, 100, inf, nan],
        "masked": [1.25, 0, nan, nan],
    }
    for got in answers(tmp_path, np.float32([1.25, 100, inf, nan]), build):
        for name, values in wanted.items():
            np.testing.assert_allclose(got[name], values, rtol=1e-6, err_msg=name)


@pytest.mark.parametrize("as_operands", [False, True])
def test_fake_quant_on_a_symmetric_range(tmp_path, as_operands):
    """The zero point is 127.49999 in float32, where exact arithmetic would round 127.5 up."""

    def build(op, x, constant):
        if as_operands:
            return {"y": op("FakeQuantWithMinMaxVars", x, constant(-1), constant(1))}
        return {"y": op("FakeQuantWithMinMaxArgs", x, min=-1.0, max=1.0)}

    for got in answers(tmp_path, np.float32([-2, 2]), build):
        np.testing.assert_allclose(got["y"], np.float32([-127, 128]) * 2 / 255, rtol=1e-6)

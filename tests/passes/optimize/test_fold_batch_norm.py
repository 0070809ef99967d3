"""Folding a scale into weights keeps the answer, whatever the scale is or becomes."""

import numpy as np
import pytest
from support.graph_defs import Graph
from support.tuning import normal, run, weight

import tfbridge

pytestmark = pytest.mark.usefixtures("each_tier")

EXTREMES = np.float32([0, -0.0, np.inf, -np.inf, np.nan, 1e-30, 1e30, 2])
NUMPY = {"AddV2": np.add, "Sub": np.subtract, "Mul": np.multiply, "RealDiv": np.divide}


@pytest.mark.parametrize("held", [weight, Graph.constant])
@pytest.mark.parametrize("chain", ["RealDiv", "AddV2 Mul Sub", "Mul AddV2 RealDiv AddV2"])
def test_extreme_scales(tmp_path, held, chain):
    x, w = normal(6, 3), normal(3, 64)
    scales = iter([np.tile(EXTREMES, 8), np.repeat(EXTREMES, 8)])
    g = Graph()
    y, expected = g.op("MatMul", g.placeholder("x"), weight(g, w)), x @ w
    for name in chain.split():
        amount = next(scales) if name in ("Mul", "RealDiv") else normal(64)
        with np.errstate(all="ignore"):
            y, expected = g.op(name, y, held(g, amount)), NUMPY[name](expected, amount)
    np.testing.assert_allclose(run(g, y, x, tmp_path)[0], expected, rtol=1e-3)


def test_a_divisor_that_becomes_zero_after_loading(tmp_path):
    g = Graph()
    product = g.op("MatMul", g.placeholder("x"), weight(g, np.float32([[2], [-1]])))
    g.signature({"x": "x:0"}, {"y": g.op("RealDiv", product, weight(g, np.float32([4])))})
    model, x = tfbridge.load(g.save(tmp_path)), np.float32([[1, 1], [1, 3]])
    assert model.signatures["serving_default"](x=x)["y"].tolist() == [[0.25], [-0.25]]
    model.variables["v1"] = np.float32([0])
    assert model.signatures["serving_default"](x=x)["y"].tolist() == [[np.inf], [-np.inf]]


def test_fused_batch_norm_with_no_variance(tmp_path):
    g = Graph()
    statistics = [weight(g, np.float32([each])) for each in (1, 0.5, 2, 0)]
    options = {"is_training": False, "epsilon": 0.0}
    y = g.op("FusedBatchNormV3", g.placeholder("x"), *statistics, **options)[0]
    got, _ = run(g, y, np.float32([1, 3]).reshape(2, 1, 1, 1), tmp_path)
    assert got.ravel().tolist() == [-np.inf, np.inf]

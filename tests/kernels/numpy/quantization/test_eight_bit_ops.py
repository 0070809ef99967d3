"""The eight-bit ops, on ranges in which a level is a round number."""

import numpy as np
import pytest
from support.graph_defs import Graph
from support.host import run_host_op

import tfbridge
from tfbridge.dialects.tf.types import qint32, quint8

pytestmark = pytest.mark.usefixtures("each_tier")


def quantized(g, x):
    """A level is one, and zero is level 100."""
    ends = g.constant(-100.0), g.constant(155.0)
    return g.op("QuantizeV2", g.constant(np.float32(x)), *ends, T=quint8, mode="MIN_FIRST")


def binary(g, op_type, x, y, **attributes):
    (x, *of_x), (y, *of_y) = quantized(g, x), quantized(g, y)
    return g.op(op_type, x, y, *of_x, *of_y, **attributes)


def narrowed(g, wide):
    return g.op("Requantize", *wide, g.constant(-100.0), g.constant(155.0), out_type=quint8)


def floats(g, result, tmp_path):
    y = g.op("Dequantize", *result, mode="MIN_FIRST")
    return tfbridge.load(g.write(tmp_path / "graph.pb")).prune([], [y])()[0].tolist()


def test_a_product_is_narrowed_and_clipped(tmp_path):
    g = Graph()
    wide = binary(g, "QuantizedMatMul", [[1, -2]], [[3, 4, 99], [-1, 5, -99]])
    assert floats(g, g.op("QuantizedRelu", *narrowed(g, wide)), tmp_path) == [[5, 0, 155]]


@pytest.mark.parametrize(("shape", "expected"), [((1, 1, 1, 2), [-7, 31]), ((1, 2), [0, 31])])
def test_the_second_concatenation_keeps_a_shared_range_only_for_images(tmp_path, shape, expected):
    g = Graph()
    x, low, high = quantized(g, np.reshape([-7, 31], shape))
    joined = g.op("QuantizedConcatV2", [x, x], g.constant(-1), [low, low], [high, high])
    np.testing.assert_allclose(np.ravel(floats(g, joined, tmp_path)), expected * 2, atol=1e-4)


def test_a_convolution_centres_windows_that_leave_some_input_out(tmp_path):
    g, row = Graph(), np.arange(8).reshape(1, 1, 8, 1)
    wide = binary(g, "QuantizedConv2D", row, [[[[2]]]], strides=[1, 4, 4, 1], padding="SAME")
    assert floats(g, narrowed(g, wide), tmp_path) == [[[[2], [10]]]]


@pytest.mark.parametrize(
    ("op_type", "attributes", "expected"),
    [
        ("QuantizedAdd", {}, [[6, -9], [8, -3]]),
        ("QuantizedBiasAdd", {"out_type": qint32}, [[6, -9], [8, -3]]),
        ("QuantizedMul", {}, [[5, 14], [15, -28]]),
    ],
)
def test_a_vector_is_repeated_for_each_row(tmp_path, op_type, attributes, expected):
    g = Graph()
    wide = binary(g, op_type, [[1, -2], [3, 4]], [5, -7], **attributes)
    assert floats(g, narrowed(g, wide), tmp_path) == expected


def test_a_column_is_not_broadcast(tmp_path):
    g = Graph()
    wide = binary(g, "QuantizedAdd", [[1, 2], [3, 4]], [[5], [6]])
    with pytest.raises(tfbridge.Unsupported, match="only along the first axes"):
        floats(g, narrowed(g, wide), tmp_path)


def test_a_quantile_bucket_ends_at_its_boundary():
    values = np.float32([0, 1, 1.5, 3, 9, np.nan])
    tops = [np.float32([1, 2, 3]), np.float32([])]
    some, none = run_host_op("BoostedTreesBucketize", [values, values], tops)
    assert (some.tolist(), none.tolist()) == ([0, 0, 1, 2, 2, 0], [0] * 6)

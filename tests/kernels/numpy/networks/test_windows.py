"""Convolutions and pools, against their JAX kernels and at sizes that take several blocks."""

import numpy as np
import pytest
from support.host import run_host_op
from support.ops import run_op

from tfbridge.kernels.numpy.networks import convolution


def normal(*shape):
    return np.random.default_rng(sum(shape)).normal(size=shape).astype(np.float32)


def same(name, *operands, **attributes):
    result = run_host_op(name, *operands, **attributes)
    expected = run_op(name, *operands, **attributes)
    np.testing.assert_allclose(result, expected, rtol=1e-4, atol=1e-4, strict=True)
    return result


EXPLICIT = {"padding": "EXPLICIT", "explicit_paddings": (0, 0, 4, 1, 0, 2, 0, 0)}


@pytest.mark.parametrize(
    ("name", "shape", "filter_shape", "attributes"),
    [
        ("Conv2D", (3, 9, 8, 4), (1, 1, 4, 5), {}),
        ("Conv2D", (3, 9, 8, 6), (3, 2, 2, 9), {"strides": (1, 2, 3, 1)}),
        ("Conv2D", (2, 9, 8, 1), (3, 3, 1, 4), {"dilations": (1, 2, 3, 1), **EXPLICIT}),
        ("Conv2D", (2, 4, 9, 8), (3, 3, 4, 2), {"data_format": "NCHW"}),
        ("Conv3D", (2, 5, 4, 6, 3), (2, 3, 2, 3, 4), {"strides": (1, 2, 1, 2, 1)}),
        ("DepthwiseConv2dNative", (2, 9, 8, 3), (3, 3, 3, 1), {}),
        ("DepthwiseConv2dNative", (2, 9, 8, 3), (3, 2, 3, 2), {"strides": (1, 2, 2, 1)}),
    ],
)
def test_a_convolution_and_its_gradients(name, shape, filter_shape, attributes, monkeypatch):
    monkeypatch.setattr(convolution, "_GATHERED_ELEMENTS", 0)
    monkeypatch.setattr(convolution, "_LEAST_ROWS", 10)
    attributes = {"strides": (1,) * len(shape), "padding": "SAME"} | attributes
    x, filters, version = normal(*shape), normal(*filter_shape), "V2" * (name == "Conv3D")
    dy = normal(*same(name, x, filters, **attributes).shape)
    same(f"{name}BackpropInput{version}", np.int32(shape), filters, dy, **attributes)
    same(f"{name}BackpropFilter{version}", x, np.int32(filter_shape), dy, **attributes)


@pytest.mark.parametrize("padding", ["SAME", "VALID"])
def test_pools_and_their_gradients(padding):
    attributes = {"ksize": (1, 3, 2, 1), "strides": (1, 2, 1, 1), "padding": padding}
    x = normal(2, 8, 7, 3).round()
    dy = normal(*same("AvgPool", x, **attributes).shape)
    same("AvgPoolGrad", np.int32(x.shape), dy, **attributes)
    x[x > 1] = np.nan
    dy[0, 0, 0] = np.inf
    same("MaxPoolGrad", x, same("MaxPool", x, **attributes), dy, **attributes)

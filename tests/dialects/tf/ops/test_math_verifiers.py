import pytest
from support.mlir import assert_rejected
from support.tf_ops import function_of

CONV = 'strides = [1, 1, 1, 1], padding = "VALID"'
IMAGE = "1x5x5x4xf32"
RANGE = "quantization_min_val = -128, quantization_max_val = 127"


@pytest.mark.parametrize(
    ("name", "operands", "results", "attributes", "words"),
    [
        ("All", "2xi1 1x1xi32", "i1", "", "a scalar or a vector"),
        ("BatchMatMul", "1x2x2xf32 3x2x2xf32", "*xf32", "", "batch dimensions"),
        ("BatchMatMulV2", "2xf32 2x2xf32", "*xf32", "", "of rank 2 or more"),
        ("BatchMatMulV2", "2x2x2xf32 3x2x2xf32", "*xf32", "", "cannot broadcast"),
        ("BatchMatMulV2", "7x2x3xf32 2x4xf32", "7x2x4xf32", "adj_x = true", "tensor<7x3x4xf32>"),
        ("BiasAdd", f"{IMAGE} 4xf32", IMAGE, 'data_format = "NCHW"', "they are 5 and 4"),
        ("Bitcast", "3xi8", "i32", "", "they are 3 and 4"),
        ("Bitcast", "3xi32", "3x2xi8", "", "[3, 4], but its shape is [3, 2]"),
        ("Conv2D", f"{IMAGE} 2x2x3x1xf32", "*xf32", CONV, "no multiple"),
        ("Conv2D", f"{IMAGE} 2x2x4x1xf32", "1x5x5x1xf32", CONV, "give tensor<1x4x4x1xf32>"),
        ("Conv2D", f"{IMAGE} 9x2x4x1xf32", "*xf32", CONV, "window of 9"),
        ("Conv2D", "*xf32 *xf32", "*xf32", f"{CONV}, dilations = []", "'dilations'"),
        ("Conv2DBackpropInput", "4xi32 2xf32 *xf32", "*xf32", CONV, "'filter' of rank 4"),
        ("Cumsum", "2xf32 1xi32", "2xf32", "", "'axis' of rank 0"),
        ("DataFormatVecPermute", "3xi32", "3xi32", "", "4 or 2 entries"),
        ("Equal", "2xf32 3xf32", "*xi1", "", "cannot broadcast"),
        ("FakeQuantWithMinMaxArgs", "f32", "f32", "min = 7.0 : f32", "'min' below 'max'"),
        ("FakeQuantWithMinMaxVars", "f32 f32 f32", "f32", "num_bits = 17", "not to 17"),
        ("FakeQuantWithMinMaxVarsPerChannel", "2xf32 2xf32 3xf32", "2xf32", "", "of 'max'"),
        ("Qr", "2xf32", "*xf32 *xf32", "", "of rank 2 or more"),
        ("RandomUniform", "1x1xi32", "*xf32", "", "'shape' of rank 1"),
        ("Select", "2xi1 3x2xf32 3x2xf32", "*xf32", "", "number of rows"),
        ("Softmax", "f32", "f32", "", "of rank 1 or more"),
        ("TopKV2", "2xf32 1xi32", "*xf32 *xi32", "", "'k' of rank 0"),
        ("UniformQuantize", "2xf32 f32 2xi32", "2x!tf_type.qint8", RANGE, "'zero_points'"),
        ("UnsortedSegmentSum", "2x3xf32 3xi32 i32", "*xf32", "", "leading dimensions"),
    ],
)
def test_rejects(name, operands, results, attributes, words):
    assert_rejected(function_of(name, operands, results, attributes), words)

import pytest
from support.mlir import assert_rejected, opt
from support.tf_ops import function_of

POOL = 'ksize = [1, 2, 2, 1], strides = [1, 1, 1, 1], padding = "SAME"'


@pytest.mark.parametrize(
    ("name", "operands", "results", "attributes", "words"),
    [
        ("Sub", "f32", "f32", "", "takes the operands (x, y)"),
        ("Neg", "f32", "f32 f32", "", "takes the results (y)"),
        ("Sqrt", "i32", "i32", "", "operand 'x' to be a tensor of"),
        ("Greater", "f32 f32", "f32", "", "result 'z' to be a tensor of i1"),
        ("Identity", "i7", "i7", "", "one of TensorFlow's data types"),
        ("Identity", "f32", "!tf_type.f32ref", "", "cannot make the reference"),
        ("Exp", "2xf32", "3xf32", "", "needs one type"),
        ("Cast", "2xf32", "3xi32", "", "needs one shape"),
        ("Sub", "f32 f64", "f32", "", "needs one element type"),
        ("Sub", "2xf32 3xf32", "*xf32", "", "cannot broadcast the shapes [2] and [3]"),
        ("Sub", "2x1xf32 3xf32", "2x4xf32", "", "broadcasts to tensor<2x3xf32>"),
        ("AvgPool", "*xf32", "*xf32", "", "lacks the attribute 'ksize'"),
        ("AvgPool", "*xf32", "*xf32", POOL.replace("SAME", "FULL"), 'one of "SAME", "VALID"'),
        ("AvgPool", "*xf32", "*xf32", POOL.replace("2, 2", "2"), "at least 4 items"),
        ("AvgPool", "*xf32", "*xf32", POOL.replace("2, 2", "2, true"), "each item is an i64"),
        ("Sum", "f32 i32", "f32", "keep_dims = 1", "to be true or false"),
        ("Elu", "f32", "f32", "operandSegmentSizes = {}", "an array of i32"),
        ("DepthToSpace", "*xf32", "*xf32", "block_size = 1", "at least 2"),
        ("Const", "", "f32", "value = dense<1> : tensor<i32>", "holds a tensor<i32>"),
    ],
)
def test_rejects(name, operands, results, attributes, words):
    assert_rejected(function_of(name, operands, results, attributes), words)


@pytest.mark.parametrize(
    ("name", "operands", "results"),
    [
        ("Sub", "2x!tf_type.f32ref ?xf32", "*xf32"),
        ("Sub", "*xf32 3xf32", "5x3xf32"),
        ("Exp", "?x2xf32", "3x?xf32"),
        ("Identity", "!tf_type.f32ref", "f32"),
        ("Dawsn", "i1 i1", "f32"),
        ("NotAnOpOfTensorFlow", "i7", "i7"),
    ],
)
def test_accepts(name, operands, results):
    assert f'"tf.{name}"' in opt(function_of(name, operands, results))


def test_attributes_are_checked_for_a_signature_that_passed_before():
    opt(function_of("AvgPool", "*xf32", "*xf32", POOL))
    assert_rejected(function_of("AvgPool", "*xf32", "*xf32"), "lacks the attribute")


def test_a_few_defaults_are_written_out():
    assert '<{sharding = ""}>' in opt(function_of("XlaSharding", "f32", "f32"))

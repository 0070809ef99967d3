"""Expressions are tuples: an op's name, then its operands. Numbers are constants."""

import numpy as np
import pytest
from support.mlir import assert_becomes, op_names, parse, transformed

from tfbridge import ir
from tfbridge.dialects import tf


def simplified(expression, element="f32", shape="2x2", keep_values=False):
    type = f"tensor<{shape}x{element}>"
    module = parse(f"func.func @f(%x: {type}, %y: {type}) {{ return }}")
    body = module.body.first.body
    b, arguments = ir.Builder.at_start(body), dict(zip("xy", body.arguments, strict=True))

    def build(term):
        if isinstance(term, tuple):
            return tf.build(b, term[0], *map(build, term[1:]))
        if isinstance(term, list):
            return [build(each) for each in term]
        if isinstance(term, str):
            return arguments[term]
        return tf.constant(b, term, arguments["x"].type.element)

    def read(value):
        if value.op is None:
            return "xy"[value.index]
        if (array := tf.constant_array(value)) is not None:
            return array.flat[0].item()
        return (value.op.name.removeprefix("tf."), *map(read, value.op.operands))

    sink = b.create("tf.Sink", [build(expression)])
    ir.run_pipeline(module, f"canonicalize{{test-convergence keep-values={keep_values}}}")
    ir.verify(module)
    return read(sink.operands[0])


ZEROS = np.zeros((2, 2))
EXACT = [
    (("Neg", ("Neg", "x")), "x"),
    (("Floor", ("Floor", "x")), ("Floor", "x")),
    (("Mul", 1, "x"), "x"),
    (("Sub", "x", ZEROS), "x"),
    (("Sub", 0, "x"), ("Sub", 0, "x")),
    (("Mul", "x", np.ones((3, 1, 1))), ("Mul", "x", 1)),
    (("Pow", "x", 0), 1),
    (("Pow", "x", 1), "x"),
    (("AddN", [ZEROS, "x", ZEROS]), "x"),
    (("Add", ("Neg", "x"), "y"), ("Sub", "y", "x")),
    (("Sub", "x", ("Neg", "y")), ("AddV2", "x", "y")),
    (("Square", ("Sub", "x", "y")), ("SquaredDifference", "x", "y")),
    (("DivNoNan", "x", 3), ("Div", "x", 3)),
    (("MulNoNan", "x", 0), 0),
    (("MulNoNan", "x", np.arange(2)), ("MulNoNan", "x", 0)),
    (("Maximum", ("Minimum", "x", 6), 0), ("Relu6", "x")),
    (("Maximum", "x", np.zeros((3, 1, 1))), ("Maximum", "x", 0)),
    (("LogicalNot", ("Equal", "x", "y")), ("NotEqual", "x", "y")),
    (("BatchMatMul", "x", "y"), ("MatMul", "x", "y")),
]
INEXACT = [
    (("AddV2", "x", 0), "x"),
    (("RealDiv", "x", 4), ("Mul", "x", 0.25)),
    (("TruncateDiv", "x", ("Sqrt", "y")), ("Mul", "x", ("Rsqrt", "y"))),
    (("Xdivy", "x", ("Sqrt", "y")), ("MulNoNan", ("Rsqrt", "y"), "x")),
    (("Log", ("Softmax", "x")), ("LogSoftmax", "x")),
    (("Log", ("AddV2", "x", 1)), ("Log1p", "x")),
    (("LogicalNot", ("Less", "x", "y")), ("GreaterEqual", "x", "y")),
]


@pytest.mark.parametrize(("expression", "expected"), EXACT + INEXACT)
def test_simplifies(expression, expected):
    assert simplified(expression) == expected


@pytest.mark.parametrize("expression", [expression for expression, _ in INEXACT])
def test_keeping_values_turns_inexact_rules_off(expression):
    assert simplified(expression, keep_values=True) == expression


def test_integers_have_no_nan_to_keep():
    negated = ("LogicalNot", ("Less", "x", "y"))
    assert simplified(negated, "i32", keep_values=True) == ("GreaterEqual", "x", "y")


@pytest.mark.parametrize("element", ["complex<f32>", "i8"])
def test_squared_difference_is_not_for_every_type(element):
    expression = ("Square", ("Sub", "x", "y"))
    assert simplified(expression, element) == expression


def test_a_neutral_operand_stays_if_it_may_broadcast():
    assert simplified(("Mul", "x", np.ones(2)), shape="?") == ("Mul", "x", 1)


def test_a_replacement_keeps_its_placement():
    text = """func.func @f(%x: tensor<2x3xf32>, %b: tensor<3xf32>) -> tensor<2x3xf32> {
      %0 = "tf.OP"(%x, %b) {EXTRA, device = "/device:CPU:1", _group = "g"} : (tensor<2x3xf32>, tensor<3xf32>) -> tensor<2x3xf32>
      return %0 : tensor<2x3xf32>
    }"""
    assert_becomes(
        text.replace("OP", "BiasAddV1").replace("EXTRA", "other = 1"),
        "canonicalize",
        text.replace("OP", "BiasAdd").replace("EXTRA", 'data_format = "NHWC"'),
    )


@pytest.mark.parametrize(("middle", "count"), [("3xf32", 1), ("3x2xi16", 2)])
def test_bitcasts_merge_only_if_the_shape_stays(middle, count):
    result = "3x4xi8" if count == 1 else "3x2x2xi8"
    text = f"""func.func @f(%x: tensor<3xi32>) -> tensor<{result}> {{
      %0 = "tf.Bitcast"(%x) : (tensor<3xi32>) -> tensor<{middle}>
      %1 = "tf.Bitcast"(%0) : (tensor<{middle}>) -> tensor<{result}>
      return %1 : tensor<{result}>
    }}"""
    assert op_names(transformed(text, "canonicalize")).count("tf.Bitcast") == count

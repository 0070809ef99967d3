"""The passes that bind a function to its arguments."""

import numpy as np
import pytest
from support.processes import finish, start

from tfbridge import Error, ir, mlir
from tfbridge.compiler.driver import flatten, with_static_shapes
from tfbridge.dialects import func, tf
from tfbridge.legalize.passes.lift_constants import lifted_constants

LARGE = np.arange(2000, dtype=np.int32)
SUMS = f"""
func.func @main(%x: tensor<2000xf32>) -> (tensor<*xf32>, tensor<2000xi32>) {{
  %ids = "tf.Const"() {{value = dense<{(LARGE // 2).tolist()}> : tensor<2000xi32>}}
    : () -> tensor<2000xi32>
  %a = "tf.Const"() {{value = dense<{LARGE.tolist()}> : tensor<2000xi32>}} : () -> tensor<2000xi32>
  %b = "tf.Const"() {{value = dense<{LARGE.tolist()}> : tensor<2000xi32>}} : () -> tensor<2000xi32>
  %sums = "tf.SegmentSum"(%x, %ids) : (tensor<2000xf32>, tensor<2000xi32>) -> tensor<*xf32>
  %twice = "tf.AddV2"(%a, %b) : (tensor<2000xi32>, tensor<2000xi32>) -> tensor<2000xi32>
  return %sums, %twice : tensor<*xf32>, tensor<2000xi32>
}}"""


def identity(type):
    return mlir.parse(f"func.func @main(%x: {type}) -> {type} {{ return %x : {type} }}")


@pytest.mark.parametrize(
    ("type", "array"),
    [
        ("tensor<?x!tf_type.string>", np.array([b'it\'s {a, "b"} \\ \xff', b")"], object)),
        ("tensor<*xf32>", np.float32([-0.0, np.inf, 0.1])),
        ("tensor<?x2xi64>", np.zeros((0, 2), np.int64)),
    ],
)
def test_a_bound_value_comes_through_the_text_of_the_pipeline(type, array):
    module = identity(type)
    element = func.main_of(module).body.arguments[0].type.element
    value = ir.DenseElements(array, ir.TensorType(array.shape, element))
    bound = with_static_shapes(flatten(module), [value], "cpu")
    (returned,) = func.main_of(bound).body.terminator.operands
    assert ir.constant_attribute(returned) == value


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ("", "takes 1 argument, but gets 0"),
        ("3", "takes tensor types and dense values"),
    ],
)
def test_bad_bindings_are_refused(given, message):
    with pytest.raises(Error, match=message):
        mlir.run_pipeline(identity("tensor<?xf32>"), f"tfbridge-bind-arguments{{to='{given}'}}")


def test_equal_constants_become_one_weight_and_those_that_decide_a_shape_stay():
    mlir.run_pipeline(module := mlir.parse(SUMS), "tfbridge-lift-constants")
    main, ((name, array),) = func.main_of(module), lifted_constants(module).items()
    assert list(func.argument_attributes(main))[1:] == [{"tfbridge.weight": name}]
    assert np.array_equal(array, LARGE)
    assert [tf.constant_array(op.result).max() for op in main.walk("tf.Const")] == [999]


def test_shapes_folding_and_lifting_can_do_without_jax():
    pipeline = """tf-shape-inference{strict jax-kernels=false}, cse,
        canonicalize{keep-values jax-kernels=false}, tfbridge-lift-constants{for-xla=false}"""
    script = """import sys
from tfbridge.compiler.running import run_passes
from tfbridge.ir import parse_module
run_passes(parse_module(sys.argv[1]), sys.argv[2])
print("jax" in sys.modules)"""
    assert finish(start(SUMS, pipeline, script=script)) == (0, "False\n", "")

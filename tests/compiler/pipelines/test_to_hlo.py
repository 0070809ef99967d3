"""`tf-to-hlo-pipeline`, on what `translate` makes of SavedModels."""

from pathlib import Path

import numpy as np
from support.mlir import assert_rejected, op_names, transformed
from support.refining import run_refined

from tfbridge import ir
from tfbridge.cli import main
from tfbridge.dialects import func

EXAMPLE = Path(__file__).parents[3] / "examples/shapes"
PIPELINE = "tf-to-hlo-pipeline"
HANDLE = "tensor<!tf_type.resource<tensor<f32>>>"
COUNTER = f"""module attributes {{tf_saved_model.semantics}} {{
  "tf_saved_model.global_tensor"() {{is_mutable, sym_name = "total", type = tensor<f32>, value = dense<7.0> : tensor<f32>}} : () -> ()
  "tf_saved_model.global_tensor"() {{is_mutable, sym_name = "rate", type = tensor<f32>, value = dense<2.0> : tensor<f32>}} : () -> ()
  func.func @add(%x: tensor<f32> {{tf_saved_model.index_path = ["x"]}}, %total: {HANDLE} {{tf_saved_model.bound_input = @total}}, %rate: {HANDLE} {{tf_saved_model.bound_input = @rate}}) attributes {{tf_saved_model.exported_names = ["add"]}} {{
    %0 = "tf.ReadVariableOp"(%rate) : ({HANDLE}) -> tensor<f32>
    %1 = "tf.Mul"(%0, %x) : (tensor<f32>, tensor<f32>) -> tensor<f32>
    "tf.AssignAddVariableOp"(%total, %1) : ({HANDLE}, tensor<f32>) -> ()
    return
  }}
}}"""


def as_main(module, name):
    ir.rename_symbol(ir.lookup_symbol(module, name), "main")
    return module


def test_a_model_lowers_with_its_batch_open(tmp_path):
    flags = ["-savedmodel-signaturedefs-to-mlir", str(EXAMPLE / "model"), "-o", str(tmp_path / "m")]
    assert main(["translate", *flags]) == 0
    module = as_main(transformed((tmp_path / "m").read_text(), PIPELINE), "serving_default")
    assert {name.partition(".")[0] for name in op_names(module)} == {"func", "stablehlo"}
    for other in func.functions(module):
        if other is not func.main_of(module):
            other.erase()
    images, expected = (np.load(EXAMPLE / f"{name}.npy") for name in ("images", "expected"))
    for count in (1, len(images)):
        [scores] = run_refined(module, images[:count])
        np.testing.assert_allclose(scores, expected[:count], atol=1e-5)


def test_only_a_variable_that_is_written_becomes_an_argument_and_a_result():
    module = as_main(transformed(COUNTER, PIPELINE), "add")
    given, state = func.argument_attributes(func.main_of(module))
    assert given == {"tfbridge.name": "x"}
    assert (state["tf.resource_name"], state["tf.aliasing_output"]) == ("total", 0)
    initial = state["tfbridge.initial_value"].array
    assert run_refined(module, np.float32(3), initial) == [13]


def test_an_asset_is_refused():
    text = """module attributes {tf_saved_model.semantics} {
      "tf_saved_model.asset"() {filename = "words.txt", sym_name = "words"} : () -> ()
      func.func @f(%path: tensor<!tf_type.string> {tf_saved_model.bound_input = @words}) -> (tensor<!tf_type.string> {tf_saved_model.index_path = []}) attributes {tf_saved_model.exported_names = ["f"]} {
        return %path : tensor<!tf_type.string>
      }
    }"""
    assert_rejected(text, "is a file, which StableHLO cannot read", PIPELINE)


def test_a_list_takes_its_open_sizes_from_its_first_item():
    row, items, number = "tensor<?xf32>", "tensor<!tf_type.variant<tensor<?xf32>>>", "tensor<i32>"
    carried = f"{number}, {row}, {items}"
    arguments = f"^bb0(%i: {number}, %v: {row}, %l: {items}):"
    text = f"""func.func @main(%x: {row}) -> tensor<?x?xf32> {{
      %zero = "tf.Const"() {{value = dense<0> : {number}}} : () -> {number}
      %one = "tf.Const"() {{value = dense<1> : {number}}} : () -> {number}
      %two = "tf.Const"() {{value = dense<2> : {number}}} : () -> {number}
      %any = "tf.Const"() {{value = dense<-1> : tensor<1xi32>}} : () -> tensor<1xi32>
      %list = "tf.TensorListReserve"(%any, %two) : (tensor<1xi32>, {number}) -> {items}
      %0:3 = "tf.WhileRegion"(%zero, %x, %list) ({{ {arguments}
        %more = "tf.Less"(%i, %two) : ({number}, {number}) -> tensor<i1>
        "tf.Yield"(%more) : (tensor<i1>) -> ()
      }}, {{ {arguments}
        %w = "tf.AddV2"(%v, %v) : ({row}, {row}) -> {row}
        %m = "tf.TensorListSetItem"(%l, %i, %w) : ({items}, {number}, {row}) -> {items}
        %j = "tf.AddV2"(%i, %one) : ({number}, {number}) -> {number}
        "tf.Yield"(%j, %w, %m) : ({carried}) -> ()
      }}) {{is_stateless = true}} : ({carried}) -> ({carried})
      %1 = "tf.TensorListStack"(%0#2, %any) : ({items}, tensor<1xi32>) -> tensor<?x?xf32>
      return %1 : tensor<?x?xf32>
    }}"""
    module = transformed(text, PIPELINE)
    for size in (1, 3):
        [stacked] = run_refined(module, np.ones(size, np.float32))
        assert stacked.tolist() == [[2] * size, [4] * size]

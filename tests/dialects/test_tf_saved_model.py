import pytest
from support.mlir import assert_rejected, parse, transformed

from tfbridge.dialects import tf_saved_model as saved

MODEL = """
module attributes {tf_saved_model.semantics} {
  "tf_saved_model.session_initializer"() {initializers = [@setup]} : () -> ()
  "tf_saved_model.asset"() {sym_name = "words", filename = "words.txt"} : () -> ()
  "tf_saved_model.global_tensor"() {
    is_mutable, sym_name = "w", type = tensor<?xi8>, value = dense<7> : tensor<2xi8>
  } : () -> ()
  func.func @setup(%file: tensor<!tf_type.string> {tf_saved_model.bound_input = @words})
      attributes {tf_saved_model.exported_names = ["s"],
                  tf_saved_model.initializer_type = "init_op"} {
    return
  }
  func.func @serve(
    %x: tensor<i8> {tf_saved_model.index_path = ["x", 0]},
    %w: tensor<!tf_type.resource<tensor<?xi8>>> {tf_saved_model.bound_input = @w}
  ) -> (tensor<i8> {tf_saved_model.index_path = []})
      attributes {tf_saved_model.exported_names = ["serve", "predict"]} {
    "tf.Opaque"() {f = @helper} : () -> ()
    return %x : tensor<i8>
  }
  func.func private @helper() { return }
}"""


def test_reading_a_model():
    module = parse(MODEL)
    setup, serve, weights = map(module.body.symbol, ("setup", "serve", "w"))
    assert saved.exported_functions(module) == {"s": setup, "serve": serve, "predict": serve}
    assert saved.bound_inputs(serve) == {1: weights}
    assert saved.global_tensors(module) == [weights] and saved.is_mutable(weights)
    assert saved.initializers(module) == [setup]
    assert setup.attributes[saved.INITIALIZER_TYPE] == saved.INIT_OP


def test_an_initializer_that_does_nothing_is_dropped():
    module = transformed(MODEL, "canonicalize")
    assert saved.session_initializer(module) is None and module.body.symbol("setup") is None


@pytest.mark.parametrize(
    ("old", "new", "words"),
    [
        (" attributes {tf_saved_model.semantics}", "", "inside a module with"),
        (".semantics", ".semantic", "did you mean"),
        ('"predict"', '"s"', "already taken"),
        ('"predict"', "1", "list of strings as its"),
        ('["s"]', '["s", "t"]', "2 exported names"),
        ("[@setup]", "[@serve]", "may not have results"),
        ('"init_op"', '"other"', '"restore_op" or "init_op"'),
        ("private @helper", "@helper", "must be private"),
        ("func @serve", "func private @serve", "must be public"),
        ("f = @helper", "f = @setup", "which is exported"),
        ("= @w}", "= @absent}", "is not defined"),
        ("= @w}", "= @words}", "comes as tensor<!tf_type.string>"),
        ('["x", 0]', '["x", 0 : i32]', "64-bit integers"),
        (' {tf_saved_model.index_path = ["x", 0]}', "", "on argument 0"),
        (" {tf_saved_model.index_path = []}", "", "on result 0"),
        ('tf_saved_model.index_path = ["x", 0]', 'tf.resource_name = "v"', "under_construction"),
        ('index_path = ["x", 0]', "bound_input = @w", "same symbol as another"),
        ("is_mutable, ", "", "needs a static shape"),
        ("type = tensor<?xi8>", "type = tensor<3xi8>", "does not fit"),
    ],
)
def test_faults_are_reported(old, new, words):
    assert old in MODEL
    assert_rejected(MODEL.replace(old, new), words)

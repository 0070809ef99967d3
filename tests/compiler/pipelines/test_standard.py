from support.flow import run, signature
from support.mlir import op_names

GRAPH = """
func.func @run(%x: <2xf32>) -> <*xf32> {
  %g = tf_executor.graph {
    %dead:2 = tf_executor.island wraps "tf.Cos"(%x) : (<2xf32>) -> <*xf32>
    %r:2 = tf_executor.island wraps "tf.PartitionedCall"(%x) {f = @f, device = "d"} : (<2xf32>) -> <*xf32>
    tf_executor.fetch %r#0 : <*xf32>
  }
  return %g : <*xf32>
}
func.func private @f(%x: <*xf32>) -> <*xf32> {
  %r = "tf.Sin"(%x) : (<*xf32>) -> <*xf32>
  return %r : <*xf32>
}
"""


def test_a_graph_becomes_plain_code_with_exact_types():
    module = run(GRAPH, "tf-standard-pipeline{enable-inliner}")
    assert op_names(module) == ["func.func", "tf.Sin", "func.return"]
    assert signature(module, "run") == "(tensor<2xf32>) -> tensor<2xf32>"


def test_calls_stay_by_default_and_clusters_form_on_request():
    found = op_names(run(GRAPH, "tf-standard-pipeline{form-clusters}"))
    assert found[1:3] == ["tf_device.launch", "tf.PartitionedCall"]

from support.graphs import in_graph
from support.mlir import transformed

from tfbridge.dialects import func

TPU = "/device:TPU:0"


def test_a_tpu_spreads_round_a_loop_and_to_the_result():
    text = f"""!t = tensor<f32>
    func.func @f(%x: !t {{tf.device = "{TPU}"}}) -> (!t, !t) {{
      %r:2 = tf_executor.graph {{
        %n:3 = tf_executor.NextIteration.Source : !t
        %e:2 = tf_executor.Enter %x frame "a" : !t
        %m:3 = tf_executor.Merge %e#0, %n#0 : !t
        tf_executor.NextIteration.Sink[%n#1] %e#0 : !t
        %o:2 = tf_executor.island wraps "tf.Neg"(%m#0) : (!t) -> !t
        tf_executor.fetch %m#0, %o#0 : !t, !t
      }}
      return %r#0, %r#1 : !t, !t
    }}"""
    function = transformed(text, "tf-tpu-device-propagation").body.first
    assert func.result_attributes(function) == ({"tf.device": TPU}, {})


def test_inputs_on_different_tpus_decide_nothing():
    text = in_graph(f"""%a:2 = @island wraps "tf.A"() {{device = "{TPU}"}} : () -> !t
        %b:2 = @island wraps "tf.B"() {{device = "/device:TPU:1"}} : () -> !t
        %i:2 = @island wraps "tf.Identity"(%a#0) : (!t) -> !t
        %m:3 = @Merge %i#0, %b#0 : !t""")
    ops = transformed(text, "tf-tpu-device-propagation").walk("tf.Identity", "tf_executor.Merge")
    assert [op.attributes.get("device") for op in ops] == [TPU, None]


def test_a_split_joins_the_group_of_its_input():
    text = in_graph("""%d:2 = @island wraps "tf.D"() : () -> tensor<i32>
        %a:2 = @island wraps "tf.A"() {_class = ["loc:a"]} : () -> tensor<2xf32>
        %s:3 = @island wraps "tf.Split"(%d#0, %a#0)
            : (tensor<i32>, tensor<2xf32>) -> (tensor<1xf32>, tensor<1xf32>)""")
    (split,) = transformed(text, "tf-tpu-colocate-splits").walk("tf.Split")
    assert split.attributes["_class"] == ("loc:a",)

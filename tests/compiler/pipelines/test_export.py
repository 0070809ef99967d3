import pytest
from support.graphs import ALIASES, control_edges
from support.mlir import transformed

REPLICATED = f"""{ALIASES}func.func @f(%x: !t, %y: !t) {{
  tf_device.replicate([%x, %y] as %i: !t) {{n = 2 : i32, devices = {{D = ["/cpu:0", "/cpu:1"]}}}} {{
    "tf_device.launch"() ({{
      "tf.A"(%i) : (!t) -> ()
      "tf.B"() : () -> ()
      tf_device.return
    }}) {{device = "D"}} : () -> ()
    tf_device.return
  }}
  return
}}"""


@pytest.mark.parametrize("version", ["v1", "v2"])
def test_replicas_run_side_by_side_and_each_in_order(version):
    module = transformed(REPLICATED, f"tf-dialect-to-executor-{version}")
    assert [op.attributes["device"] for op in module.walk("tf.B")] == ["/cpu:0", "/cpu:1"]
    edges = control_edges(module)
    assert edges.count("A>B") == 2
    assert "B>A" not in edges

from support.flow import only
from support.mlir import assert_becomes, op_names, transformed
from support.tpu import TYPES, names

from tfbridge import ir
from tfbridge.dialects.tf import calls


def wrapped(kind, attributes=""):
    return f"""{TYPES}func.func @f(%x: !t) -> (!t, !t) {{
      %one = "tf.Const"() {{value = dense<1.0> : !t}} : () -> !t
      %two = "tf.Const"() {{value = dense<2.0> : !t}} : () -> !t
      %r = "tf_device.{kind}"() ({{
        %a = "tf.Mul"(%x, %one) : (!t, !t) -> !t
        %b = "tf.Mul"(%a, %two) : (!t, !t) -> !t
        tf_device.return %b : !t
      }}) {{{attributes}}} : () -> !t
      return %r, %two : !t, !t
    }}"""


def test_a_sunk_constant_stays_outside_only_if_it_is_used_there():
    function = transformed(wrapped("cluster"), "tf-device-constant-sinking").body.first
    assert names(function.body) == ["Const", "cluster", "return"]
    assert only(function, "tf_device.cluster").regions[0].captured_values() == [
        function.body.arguments[0]
    ]


def test_an_outlined_cluster_takes_what_it_captured_and_a_free_name():
    text = wrapped("cluster", '_cluster_outlined_function_name = "f", note = 1')
    call = only(transformed(text, "tf-device-cluster-outlining"), "tf_device.cluster_func")
    assert call.attributes == {"func": ir.SymbolRef("f_0"), "note": 1}
    assert len(call.operands) == 3
    assert op_names(calls.function_of(call, "func")) == ["tf.Mul", "tf.Mul", "func.return"]


def test_a_launch_becomes_a_call_on_its_device():
    pipeline = "tf-device-launch-outlining,tf-device-convert-launch-func-to-tf-call"
    call = only(transformed(wrapped("launch", 'device = "/gpu:1"'), pipeline), "tf.PartitionedCall")
    assert call.attributes["device"] == "/gpu:1"
    assert not ir.is_public(calls.callee(call))


CALLS = f"""{TYPES}
func.func @main(%x: !t) -> !t attributes {{tf.entry_function = {{}}}} {{
  %r = "tf.PartitionedCall"(%x) {{f = @plain}} : (!t) -> !t
  return %r : !t
}}
func.func private @plain(%x: !t) -> !t attributes {{tf._noinline = true}} {{
  %r = "tf.PartitionedCall"(%x) {{f = @jit, _xla_compile_device_type = "GPU"}} : (!t) -> !t
  return %r : !t
}}
func.func private @jit(%x: !t) -> !t {{
  %r = "tf.PartitionedCall"(%x) {{f = @jit, _xla_compile_device_type = "GPU"}} : (!t) -> !t
  return %r : !t
}}"""


def test_only_the_outermost_compiled_call_is_a_cluster():
    module = transformed(CALLS, "tf-xla-cluster-formation,tf-xla-cluster-formation")
    cluster = only(module, "tf_device.cluster")
    assert ir.symbol_name(cluster.parent_op) == "plain"
    assert cluster.attributes["_xla_compile_device_type"] == "GPU"


def test_inlining_clusters_undoes_forming_them():
    assert_becomes(CALLS, "tf-xla-cluster-formation,tf-xla-inline-device-ops", CALLS)

import numpy as np
import pytest
from support.mlir import assert_rejected, op_names, opt, transformed

import tfbridge
from tfbridge.formats.real_mlir import real_context, to_real

FALLBACK = "xla-legalize-tf{use-tf2xla-fallback allow-partial-conversion}"
NATIVE = "xla-legalize-tf{allow-partial-conversion}"


def unary(name, type="tensor<2xf32>"):
    return f"""func.func @main(%x: {type}) -> {type} {{
      %0 = "tf.{name}"(%x) : ({type}) -> {type} loc("my/node")
      return %0 : {type}
    }}"""


def lowered(text, pipeline):
    module = transformed(text, pipeline)
    with real_context():
        assert to_real(module).operation.verify()
    return module


@pytest.mark.parametrize("element", ["f16", "f32", "f64"])
def test_an_op_with_only_a_kernel_needs_the_fallback(element):
    text = unary("BesselI0e", f"tensor<3x{element}>")
    assert opt(text, NATIVE) == opt(text)
    ops = list(lowered(text, FALLBACK).body.first.walk())[:-1]
    assert {op.spec.dialect for op in ops} == {"stablehlo"}
    assert {op.location.node_name for op in ops} == {"my/node"}


def test_svd_needs_the_fallback():
    text = """func.func @main(%a: tensor<2x2xf32>) -> tensor<2xf32> {
      %s, %u, %v = "tf.XlaSvd"(%a) {max_iter = 9, epsilon = 1.0e-6 : f32, precision_config = ""} : (tensor<2x2xf32>) -> (tensor<2xf32>, tensor<2x2xf32>, tensor<2x2xf32>)
      return %s : tensor<2xf32>
    }"""
    assert opt(text, NATIVE) == opt(text)
    assert "tf.XlaSvd" not in op_names(lowered(text, FALLBACK))


@pytest.fixture
def traced(monkeypatch):
    """The names of the ops that went to their kernels."""
    from tfbridge.kernels import tracing

    names, trace = [], tracing.trace
    monkeypatch.setattr(
        tracing, "trace", lambda op, *rest: names.append(op.name) or trace(op, *rest)
    )
    return names


@pytest.mark.parametrize(
    ("pipeline", "expected"),
    [
        ("xla-legalize-tf", []),
        ("xla-legalize-tf{use-tf2xla-fallback}", []),
        ("xla-legalize-tf{use-tf2xla-fallback prefer-tf2xla}", ["tf.Tanh"]),
        ("xla-legalize-tf-with-tf2xla{device-type=XLA_CPU_JIT}", ["tf.Abs", "tf.Tanh"]),
    ],
)
def test_which_tier_each_mode_takes(traced, pipeline, expected):
    for name in ("Abs", "Tanh"):
        assert f"stablehlo.{name.lower()}" in op_names(lowered(unary(name), pipeline))
    assert traced == expected


def test_all_leftovers_are_in_one_error():
    text = """func.func @main(%x: tensor<f32>) {
      "tf.Foo"(%x) : (tensor<f32>) -> () loc("a")
      "tf.Foo"(%x) : (tensor<f32>) -> () loc("b")
      "tf.Bar"(%x) : (tensor<f32>) -> () loc("c")
      return
    }"""
    with pytest.raises(tfbridge.Error) as caught:
        opt(text, "xla-legalize-tf")
    assert str(caught.value).splitlines() == [
        "a: error: cannot lower 3 ops to StableHLO",
        "  note: tf.Foo (2) has no lowering: a, b",
        "  note: tf.Bar (1) has no lowering: c",
        '  note: tfbridge.kernel("Foo") registers a JAX kernel of your own; '
        "with host=True it is in NumPy, and its results may have any shape",
    ]


def test_an_unknown_device_type_is_refused():
    assert_rejected(unary("Abs"), "XLA_CPU_JIT", "xla-legalize-tf{device-type=CPU}")


@pytest.mark.parametrize("rows", ["2", "?"])
def test_chlo_stays_only_if_asked(rows):
    text = f"""func.func @main(%x: tensor<{rows}x3xf32>, %y: tensor<3xf32>) -> tensor<{rows}x3xf32> {{
      %0 = "tf.Erf"(%y) : (tensor<3xf32>) -> tensor<3xf32>
      %1 = "tf.AddV2"(%x, %0) : (tensor<{rows}x3xf32>, tensor<3xf32>) -> tensor<{rows}x3xf32>
      return %1 : tensor<{rows}x3xf32>
    }}"""
    kept = op_names(transformed(text, "xla-legalize-tf{legalize-chlo=false}"))
    assert kept[1:3] == ["chlo.erf", "chlo.broadcast_add"]
    assert "chlo" not in opt(text, "xla-legalize-tf")


COUNTING = """func.func @main(%n: tensor<i32>, %table: tensor<3xi32>, %guard: tensor<i1>) -> tensor<i32> {
  %zero = "tf.Const"() {value = dense<0> : tensor<i32>} : () -> tensor<i32>
  %one = "tf.Const"() {value = dense<1> : tensor<i32>} : () -> tensor<i32>
  %text = "tf.Const"() {value = dense<"too far:"> : tensor<!tf_type.string>} : () -> tensor<!tf_type.string>
  %end = "tf.WhileRegion"(%zero) ({
  ^bb0(%i: tensor<i32>):
    %entry = "tf.GatherV2"(%table, %i, %zero) : (tensor<3xi32>, tensor<i32>, tensor<i32>) -> tensor<i32> loc("look")
    %more = "tf.Less"(%entry, %n) : (tensor<i32>, tensor<i32>) -> tensor<i1>
    "tf.Yield"(%more) : (tensor<i1>) -> ()
  }, {
  ^bb0(%i: tensor<i32>):
    "tf.IfRegion"(%guard) ({
      %near = "tf.Less"(%i, %one) : (tensor<i32>, tensor<i32>) -> tensor<i1>
      "tf.Assert"(%near, %text, %i) : (tensor<i1>, tensor<!tf_type.string>, tensor<i32>) -> () loc("guard")
      "tf.Yield"() : () -> ()
    }, {
      "tf.Yield"() : () -> ()
    }) {is_stateless = false} : (tensor<i1>) -> ()
    %next = "tf.AddV2"(%i, %one) : (tensor<i32>, tensor<i32>) -> tensor<i32>
    "tf.Yield"(%next) : (tensor<i32>) -> ()
  }) {is_stateless = false} : (tensor<i32>) -> tensor<i32>
  return %end : tensor<i32>
}"""


def test_checks_leave_branches_bodies_and_conditions(tmp_path):
    (path := tmp_path / "m.mlir").write_text(COUNTING)
    main = tfbridge.load(path, host_fallback=False).signatures["main"]

    def count(n, guard=False):
        return main(input0=n, input1=np.int32([1, 2, 3]), input2=guard)["output0"]

    assert (count(3), count(2, guard=True)) == (2, 1)
    with pytest.raises(tfbridge.Error, match=r"guard: error: 'tf\.Assert' failed: too far: 1"):
        count(3, guard=True)
    # With the index clamped and no check, this loop would never end.
    with pytest.raises(tfbridge.Error, match=r"look: error: .* index 3"):
        count(9)

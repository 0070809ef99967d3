"""Each stage of each route runs, and computes what the one before it did."""

import pytest
from support.mlir import opt
from support.routes import cases

from tfbridge import mlir
from tfbridge.ir.diagnostics import DIAGNOSTIC_HANDLER

_EXCUSED = (
    "tf-executor-split-into-island-per-op",  # It leaves ordering to a later pass.
    "'serving_default' in the output of tfg-lower",  # The lifted function is gone.
    "'_job_worker",  # What one host runs is no program by itself.
)


@pytest.mark.parametrize("name", cases())
def test_route(name):
    make, passes = cases()[name]
    warnings = []
    with DIAGNOSTIC_HANDLER.provided(warnings.append):
        mlir.run_pipeline(make(), passes, check_each=True)
    assert [w.render() for w in warnings if not any(e in w.message for e in _EXCUSED)] == []


def test_a_launch_that_writes_is_not_dropped_once_it_is_a_call():
    text = """func.func @main(%v: tensor<!tf_type.resource<tensor<f32>>>, %x: tensor<f32>) {
      "tf.AssignVariableOp"(%v, %x) {device = "d"} : (tensor<!tf_type.resource<tensor<f32>>>, tensor<f32>) -> ()
      return
    }"""
    calling = "tf-device-launch-outlining, tf-device-convert-launch-func-to-tf-call"
    assert "PartitionedCall" in opt(text, f"tf-device-attribute-to-launch, {calling}, canonicalize")


def test_an_identity_stays_where_its_type_is_needed():
    text = """func.func @main(%x: tensor<2xf32>) -> tensor<*xf32> {
      %0 = "tf.Identity"(%x) : (tensor<2xf32>) -> tensor<*xf32>
      %2 = func.call @same(%0) : (tensor<*xf32>) -> tensor<*xf32>
      return %2 : tensor<*xf32>
    }
    func.func private @same(tensor<*xf32>) -> tensor<*xf32>"""
    assert "tf.Identity" in opt(text, "tfbridge-forward-identities")


def test_a_cast_stays_where_a_condition_must_be_a_scalar():
    text = """func.func @main(%p: tensor<*xi1>) {
      %0 = "tf.Cast"(%p) : (tensor<*xi1>) -> tensor<i1>
      "tf.IfRegion"(%0) ({ "tf.Yield"() : () -> () }, { "tf.Yield"() : () -> () }) {is_stateless = true} : (tensor<i1>) -> ()
      return
    }"""
    assert "tf.Cast" in opt(text, "tfbridge-forward-identities")

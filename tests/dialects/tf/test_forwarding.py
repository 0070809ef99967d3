"""Loop invariance, found along region edges in any dialect."""

from tfbridge.dialects.tf.forwarding import invariant_source, is_loop_invariant
from tfbridge.ir import is_loop, parse_module

TF_LOOP = """
func.func @main(%p: tensor<i1>, %a: tensor<f32>, %b: tensor<f32>) {
  %r:5 = "tf.WhileRegion"(%a, %a, %a, %b, %b) ({
  ^bb0(%0: tensor<f32>, %1: tensor<f32>, %2: tensor<f32>, %3: tensor<f32>, %4: tensor<f32>):
    "tf.Yield"(%p) : (tensor<i1>) -> ()
  }, {
  ^bb0(%0: tensor<f32>, %1: tensor<f32>, %2: tensor<f32>, %3: tensor<f32>, %4: tensor<f32>):
    %copy = "tf.Identity"(%0) : (tensor<f32>) -> tensor<f32>
    %either = "tf.IfRegion"(%p) ({ "tf.Yield"(%3) : (tensor<f32>) -> () }, { "tf.Yield"(%3) : (tensor<f32>) -> () }) {is_stateless = true} : (tensor<i1>) -> tensor<f32>
    %new = "tf.Neg"(%4) : (tensor<f32>) -> tensor<f32>
    "tf.Yield"(%1, %copy, %3, %either, %new) : (tensor<f32>, tensor<f32>, tensor<f32>, tensor<f32>, tensor<f32>) -> ()
  }) {is_stateless = true} : (tensor<f32>, tensor<f32>, tensor<f32>, tensor<f32>, tensor<f32>) -> (tensor<f32>, tensor<f32>, tensor<f32>, tensor<f32>, tensor<f32>)
  return
}
"""
SCF_LOOP = """
func.func @main(%p: i1, %a: f32, %b: f32) {
  %r:2 = scf.while (%x = %a, %y = %b) : (f32, f32) -> (f32, f32) {
    scf.condition(%p) %y, %x : f32, f32
  } do {
  ^bb0(%u: f32, %v: f32):
    scf.yield %v, %v : f32, f32
  }
  return
}
"""


def test_invariance_looks_through_identities_conditionals_and_swaps_of_equal_values():
    module = parse_module(TF_LOOP)
    (loop,) = filter(is_loop, module.walk())
    assert [is_loop_invariant(loop, n) for n in range(5)] == [True, True, False, True, False]


def test_a_condition_may_reorder_what_it_forwards():
    (loop,) = filter(is_loop, parse_module(SCF_LOOP).walk())
    assert list(map(invariant_source, loop.results)) == [None, loop.operands[0]]

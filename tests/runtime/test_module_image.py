"""A module that has been through its image is the same module."""

import numpy as np

from tfbridge.ir import UNKNOWN, Parser, TensorType, f32, to_text, verify
from tfbridge.runtime.module_image import ModuleImage

TEXT = """
module attributes {t.a = 1 : i32, t.b = 2.5 : f64, t.c = array<i64: 1, 2>, t.d, t.e = @f, t.g = [{h = #tf_type.shape<2x?>}]} {
  func.func @f(%x: tensor<?xf32> loc("x"), %c: i1) -> tensor<?xf32> {
    %0 = "tf.Const"() {value = dense<["a", ""]> : tensor<2x!tf_type.string>} : () -> tensor<2x!tf_type.string>
    %1 = "tf.Const"() {value = dense<[1.5, -0.0]> : tensor<2xbf16>} : () -> tensor<2xbf16> loc(callsite("a" at "b":1:2))
    %2 = "tf.Const"() {value = dense<> : tensor<0x3xi32>} : () -> tensor<0x3xi32> loc(fused["p", "q"])
    cf.cond_br %c, ^second, ^third
  ^first:
    return %late : tensor<?xf32>
  ^second:
    %late = "tf.Neg"(%x) : (tensor<?xf32>) -> tensor<?xf32>
    cf.br ^first
  ^third:
    %3 = tf_executor.graph {
      %4:2 = tf_executor.island wraps "tf.Abs"(%x) : (tensor<?xf32>) -> tensor<?xf32>
      tf_executor.fetch %4#0 : tensor<?xf32>
    }
    return %3 : tensor<?xf32>
  }
}"""


def constant(value, type):
    return Parser(f'%0 = "tf.Const"() {{value = dense<{value}> : {type}}} : () -> {type}').module()


def test_it_keeps_attributes_locations_and_control_flow():
    module = Parser(TEXT).module()
    module.location = UNKNOWN
    verify(copy := ModuleImage.of(module).load())
    assert to_text(copy, debug_info=True) == to_text(module, debug_info=True)
    assert copy.location is UNKNOWN
    assert next(copy.walk("tf.Neg")).result.type is TensorType((None,), f32)


def test_a_splat_stays_one_element():
    image = ModuleImage.of(constant(3.0, "tensor<100000x100000xf32>"))
    assert sum(map(len, image.blobs)) < 1000
    assert image.load().body.first.attributes["value"].array[-1, -1] == 3


def test_a_large_constant_is_read_in_place():
    image = ModuleImage.of(constant(list(range(2000)), "tensor<2000xi32>"))
    array = image.load().body.first.attributes["value"].array
    assert array.tolist() == list(range(2000))
    assert np.shares_memory(array, np.frombuffer(image.blobs[1], np.uint8))


def test_a_long_chain_needs_no_recursion():
    lines = [f'%{n + 1} = "tf.Neg"(%{n}) : (tensor<f32>) -> tensor<f32>' for n in range(3000)]
    module = Parser("func.func @f(%0: tensor<f32>) {\n" + "\n".join(lines) + "\nreturn }").module()
    assert to_text(ModuleImage.of(module).load()) == to_text(module)

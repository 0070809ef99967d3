from support.flow import const, only, run
from support.mlir import op_names

from tfbridge.dialects import tf


def scaled_convolution(layout):
    type = "<1x2x2x2xf32>"
    return f"""
    func.func @main(%x: {type}) -> {type} {{
      {const("%w", [[[[1.0, 2.0], [3.0, 4.0]]]], "1x1x2x2xf32")}
      {const("%b", [5.0, 6.0], "2xf32")} {const("%s", [10.0, 100.0], "2xf32")}
      %c = "tf.Conv2D"(%x, %w) {{padding = "SAME", strides = [1, 1, 1, 1], data_format = "{layout}"}} : ({type}, <1x1x2x2xf32>) -> {type}
      %a = "tf.BiasAdd"(%c, %b) {{data_format = "{layout}"}} : ({type}, <2xf32>) -> {type}
      %r = "tf.Mul"(%a, %s) : ({type}, <2xf32>) -> {type}
      return %r : {type}
    }}"""


def test_a_scale_moves_into_the_filter_and_the_bias():
    module = run(scaled_convolution("NHWC"), "tf-optimize")
    weights, bias = (only(module, name).operands[1] for name in ("tf.Conv2D", "tf.AddV2"))
    assert tf.constant_array(weights).ravel().tolist() == [10, 200, 30, 400]
    assert tf.constant_array(bias).tolist() == [50, 600]
    assert "tf.Mul" not in op_names(module)


def test_a_scale_along_the_width_stays():
    assert "tf.Mul" in op_names(run(scaled_convolution("NCHW"), "tf-optimize"))


def test_unit_axes_are_dropped_before_a_broadcast():
    text = f"""
    func.func @main(%x: <1x3xf32>) -> <4x3xf32> {{
      {const("%wide", [4, 1, 3], "3xi32")} {const("%final", [4, 3], "2xi32")}
      %b = "tf.BroadcastTo"(%x, %wide) : (<1x3xf32>, <3xi32>) -> <4x1x3xf32>
      %r = "tf.Reshape"(%b, %final) : (<4x1x3xf32>, <2xi32>) -> <4x3xf32>
      return %r : <4x3xf32>
    }}"""
    broadcast = only(run(text, "tf-optimize"), "tf.BroadcastTo")
    assert (broadcast.operands[0].type.shape, broadcast.result.type.shape) == ((1, 3), (4, 3))

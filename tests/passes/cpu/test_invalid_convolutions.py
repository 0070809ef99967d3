"""An op whose types disagree is left for lowering to report."""

import pytest
from support.mlir import assert_unchanged, opt

IMAGE = "tensor<1x4x4x8xf32>"
OPTIONS = '{strides = [1, 1, 1, 1], padding = "VALID"}'
FUSE = "tfbridge-fuse-layers{least-work=0}"


@pytest.mark.parametrize("taps", [2, 9])
@pytest.mark.parametrize("transposed", [False, True])
def test_a_window_that_does_not_give_the_declared_size(taps, transposed):
    filters = f"tensor<{taps}x{taps}x8x{8 if transposed else 1}xf32>"
    ops = f'%y = "tf.DepthwiseConv2dNative"(%x, %w) {OPTIONS} : ({IMAGE}, {filters}) -> {IMAGE}'
    if transposed:
        ops = f"""
          %s = "tf.Const"() {{value = dense<[1, 4, 4, 8]> : tensor<4xi32>}} : () -> tensor<4xi32>
          %y = "tf.Conv2DBackpropInput"(%s, %w, %x) {OPTIONS} : (tensor<4xi32>, {filters}, {IMAGE}) -> {IMAGE}"""
    text = f"""func.func @main(%x: {IMAGE}) -> {IMAGE} {{
      %w = "tf.Const"() {{value = dense<1.0> : {filters}}} : () -> {filters}
      {ops}
      return %y : {IMAGE}
    }}"""
    passes = f"tfbridge-split-transposed-convolutions, {FUSE}, tfbridge-depthwise-to-shifts"
    assert_unchanged(text, passes)


@pytest.mark.parametrize(
    ("given", "stays"),
    [("1x4x4x8xf32", False), ("1x4x4x2xf32", True), ("1x3x4x8xf32", True)],
)
def test_padding_joins_a_layer_only_if_it_is_as_declared(given, stays):
    padded, filters = "tensor<1x6x6x8xf32>", "tensor<3x3x8x16xf32>"
    text = f"""func.func @main(%x: tensor<{given}>) -> tensor<1x4x4x16xf32> {{
      %w = "tf.Const"() {{value = dense<1.0> : {filters}}} : () -> {filters}
      %e = "tf.Const"() {{value = dense<[[0, 0], [1, 1], [1, 1], [0, 0]]> : tensor<4x2xi32>}} : () -> tensor<4x2xi32>
      %p = "tf.Pad"(%x, %e) : (tensor<{given}>, tensor<4x2xi32>) -> {padded}
      %y = "tf.Conv2D"(%p, %w) {OPTIONS} : ({padded}, {filters}) -> tensor<1x4x4x16xf32>
      return %y : tensor<1x4x4x16xf32>
    }}"""
    assert ("tf.Pad" in opt(text, FUSE)) == stays

import numpy as np
import pytest
from support.mlir import op_names, transformed

from tfbridge.kernels.compiled_kernel import CompiledKernel
from tfbridge.kernels.jax_registry import find_kernel


def model(window, stride, pad, padding):
    full = 12 + 2 * pad
    size = -(-full // stride) if padding == "SAME" else (full - window) // stride + 1
    x, padded = "tensor<1x12x12x3xf32>", f"tensor<1x{full}x{full}x3xf32>"
    w, y = f"tensor<{window}x{window}x3x2xf32>", f"tensor<1x{size}x{size}x2xf32>"
    how = f'{{padding = "{padding}", strides = [1, {stride}, {stride}, 1]}}'
    return f"""
    func.func @main(%x: {x}, %w: {w}) -> ({y}, {w}) {{
      %r:2 = "tf_device.cluster_func"(%x, %w) {{func = @f}} : ({x}, {w}) -> ({y}, {w})
      return %r#0, %r#1 : {y}, {w}
    }}
    func.func private @f(%x: {x}, %w: {w}) -> ({y}, {w}) {{
      %a = "tf.Const"() {{value = dense<{[[0, 0], [pad, pad], [pad, pad], [0, 0]]}>
        : tensor<4x2xi32>}} : () -> tensor<4x2xi32>
      %s = "tf.Const"() {{value = dense<{[window, window, 3, 2]}> : tensor<4xi32>}}
        : () -> tensor<4xi32>
      %p = "tf.Pad"(%x, %a) : ({x}, tensor<4x2xi32>) -> {padded}
      %y = "tf.Conv2D"(%p, %w) {how} : ({padded}, {w}) -> {y}
      %g = "tf.Conv2DBackpropFilter"(%p, %s, %y) {how} : ({padded}, tensor<4xi32>, {y}) -> {w}
      return %y, %g : {y}, {w}
    }}"""


def run(module, name, arguments):
    body = module.body.symbol(name).body
    values = dict(zip(body.arguments, arguments, strict=True))
    for op in body.without_terminator:
        operands = [values[each] for each in op.operands]
        if op.name == "tf.Const":
            results = [op.attributes["value"].array]
        elif op.name == "tf_device.cluster_func":
            results = run(module, "f", operands)
        else:
            results = CompiledKernel(op, find_kernel(op.name))(*operands)
        values.update(zip(op.results, results, strict=True))
    return [values[each] for each in body.terminator.operands]


@pytest.mark.parametrize("geometry", [(7, 2, 3, "VALID"), (5, 3, 0, "SAME")])
def test_output_and_filter_gradient_keep_their_numbers(geometry):
    random, window = np.random.default_rng(0), geometry[0]
    shapes = (1, 12, 12, 3), (window, window, 3, 2)
    arguments = [random.integers(-3, 4, shape).astype(np.float32) for shape in shapes]
    before = transformed(model(*geometry))
    after = transformed(model(*geometry), "tf-tpu-space-to-depth-pass")
    assert "tf.SpaceToDepth" in op_names(after)
    for old, new in zip(run(before, "main", arguments), run(after, "main", arguments), strict=True):
        np.testing.assert_array_equal(old, new)

import numpy as np
import pytest
from support.graph_defs import Graph
from support.mlir import assert_unchanged
from support.tuning import normal

import tfbridge

pytestmark = pytest.mark.usefixtures("compiled_tier")


@pytest.mark.parametrize(("before", "after"), [(3, 0), (3, 1), (5, 0), (4, 4)])
def test_the_gradient_of_a_convolution_padded_beyond_its_filter(tmp_path, before, after):
    size, filters = 6, normal(3, 3, 2, 4)
    gradient = normal(1, *[size + before + after - 2] * 2, 4)
    g = Graph()
    g.op(
        "Conv2DBackpropInput", g.constant([1, size, size, 2]), g.placeholder("w"), g.placeholder("dy"),
        strides=[1] * 4, padding="EXPLICIT", explicit_paddings=[0, 0, *[before, after] * 2, 0, 0], name="dx",
    )  # fmt: skip
    (got,) = tfbridge.load(g.write(tmp_path / "g.pb")).prune(["w", "dy"], "dx")(filters, gradient)
    padded, extent = np.zeros((1, *[size + before + after] * 2, 2), "f"), gradient.shape[1]
    for y, x in np.ndindex(3, 3):
        padded[:, y : y + extent, x : x + extent] += gradient @ filters[y, x].T
    inside = slice(before, before + size)
    np.testing.assert_allclose(got, padded[:, inside, inside], atol=1e-5)


@pytest.mark.parametrize(
    ("padding", "size", "element"),
    [("-6, 0", 0, "f32"), ("-1, 2", 4, "!quant.uniform<i8:f32, 1.0>")],
)
def test_empty_and_quantized_convolutions_stay(padding, size, element):
    x, w, y = (f"tensor<{dims}x1x{element}>" for dims in ("1x4", "2x1", f"1x{size}"))
    text = f"""func.func @main(%x: {x}, %w: {w}) -> {y} {{
      %y = stablehlo.convolution(%x, %w) dim_numbers = [b, 0, f]x[0, i, o]->[b, 0, f], window = {{pad = [[{padding}]]}}
        {{batch_group_count = 1 : i64, feature_group_count = 1 : i64}} : ({x}, {w}) -> {y}
      return %y : {y}
    }}"""
    assert_unchanged(text, "tfbridge-crop-convolutions")

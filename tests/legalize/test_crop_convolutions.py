import numpy as np
import pytest
from support.graph_defs import Graph
from support.tuning import normal

import tfbridge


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

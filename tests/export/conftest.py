import jax
import numpy as np
import pytest
from support.graph_defs import Graph

import tfbridge


@pytest.fixture(params=[False, True], ids=["x32", "x64"])
def x64(request):
    with jax.enable_x64(request.param):
        yield request.param


@pytest.fixture
def as_jax(tmp_path):
    return lambda g: tfbridge.load(g.save(tmp_path / "m")).signatures["serving_default"].as_jax()


@pytest.fixture
def of_x(as_jax):
    """The function from the scalar `x` to what `build` makes of it."""

    def make(build):
        g = Graph()
        x = g.placeholder("x", np.float32, ())
        g.signature({"x": x}, {"y": build(g, x)})
        function, params = as_jax(g)
        return lambda x: function(params, x=x)["y"]

    return make

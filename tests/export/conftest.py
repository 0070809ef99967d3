import runpy
from pathlib import Path

import jax
import numpy as np
import pytest
import safetensors.numpy
from support.graph_defs import Graph

import tfbridge
from tfbridge import cli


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


run = runpy.run_path(Path(__file__).parents[2] / "examples/shapes/run_exported.py")["run"]


@pytest.fixture(params=["as_jax", "fixed.mlir", "open.mlirbc", "open.jax"])
def export(request, tmp_path):
    """From a graph to a function of its one input, which gives its outputs and then its state."""

    def make(g, size, checks=True):
        folder, route = g.save(tmp_path / "m"), request.param
        signature = tfbridge.load(folder, checks=checks).signatures["serving_default"]

        def listed(named):
            updates = named.get("tfbridge/updates", {})
            return [*(named[name] for name in signature.outputs), *updates.values()]

        if route == "as_jax":
            function, params = signature.as_jax()
            return lambda x: listed(function(params, x))
        path = tmp_path / route
        flags = [f"--shape={size}"] * (route == "fixed.mlir") + ["--no-checks"] * (not checks)
        assert cli.main(["compile", str(folder), "-o", str(path), *flags]) == 0
        if route != "open.jax":
            return lambda x: run(path, [x])
        beside = path.with_suffix(".safetensors")
        weights = [safetensors.numpy.load_file(beside)] if beside.exists() else []
        exported = jax.export.deserialize(bytearray(path.read_bytes()))
        return lambda x: listed(exported.call(*weights, x=x))

    return make

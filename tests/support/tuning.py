"""Running a graph with weights through the tuned forms."""

import numpy as np

import tfbridge
from support.mlir import op_names
from tfbridge.compiler.driver import specialize

RNG = np.random.default_rng(0)


def normal(*shape):
    return RNG.normal(size=shape).astype(np.float32)


def weight(g, value):
    return g.op("ReadVariableOp", g.variable(f"v{len(g.checkpoint)}", value), dtype="f")


def load(g, y, folder):
    g.signature({"x": "x:0"}, {"y": y})
    return tfbridge.load(g.save(folder), tier="compiled").signatures["serving_default"]


def lowered(signature, x, tune_for="cpu", **options):
    function = signature.function.compiled
    bindings = function.bindings([x])
    return specialize(
        function.flattened, bindings, function.context.options, tune_for, **options
    ).module


def run(g, y, x, folder, tune_for="cpu", **options):
    """The answer, and the ops of the program."""
    signature = load(g, y, folder)
    names = op_names(lowered(signature, x, tune_for, **options))
    return signature(x=x)["y"], [name.partition(".")[2] for name in names]

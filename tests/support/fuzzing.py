"""Bad inputs that are close enough to good ones to get past the first check."""

import ast
import contextlib
import re
from functools import cache
from pathlib import Path

import numpy as np

import tfbridge
from support.damage import mutate
from support.graph_defs import Graph, linear_model
from support.mlir import opt, parse
from tfbridge.dialects import tf
from tfbridge.kernels.jax_registry import built_in_kernels
from tfbridge.kernels.numpy_registry import numpy_kernels

_TOKEN = re.compile(r'"[^"\n]*"|tensor<[^<>]*>|[%@^#!]?[\w.$]+|\s+|.')
_NUMBERS = [0, 1, 1, 2, 2, 3, -1, -2, 5, 2**31 - 1]
_SHAPES = [(), (), (1,), (2,), (2,), (0,), (4,), (2, 2), (2, 3), (2, 0), (2, 2, 2), (1, 2, 2, 2)]
_DTYPES = [np.float32] * 4 + [np.int32] * 3 + [np.int64, np.bool_, np.complex64, np.uint8, object]
_TYPES = [
    *(f"tensor<{shape}{element}>" for shape in ("", "*x", "?x", "0x", "2x3x") for element in ("f32", "i32")),
    *("tensor<i1>", "tensor<!tf_type.string>", "tensor<!tf_type.resource>", "tensor<!tf_type.variant>"),
    *("i32", "index", "tuple<>", "!tf_executor.control", "!tf_type.control"),
]  # fmt: skip
_ATTRIBUTES = ['""', "[]", "[1]", '["a"]', "{}", "unit", "true", "1.5", "f32", "@main", "dense<1> : tensor<i32>"]  # fmt: skip


@cache
def mlir_samples():
    """Each string in our tests that is a valid module."""
    found = set()
    for path in Path(__file__).parent.parent.rglob("test_*.py"):
        for node in ast.walk(ast.parse(path.read_text())):
            text = node.value if isinstance(node, ast.Constant) else None
            if isinstance(text, str) and "%" in text and "{" in text:
                with contextlib.suppress(tfbridge.Error):
                    parse(text)
                    found.add(text)
    return sorted(found)


def mutated_mlir(text, rng):
    """Swaps a token for another of its kind, or drops or repeats a few."""
    tokens = _TOKEN.findall(text) or ["%"]
    at = rng.choice([n for n, each in enumerate(tokens) if len(each.strip()) > 1 or each.isdigit()] or [0])  # fmt: skip
    old, roll = tokens[at], rng.random()
    if roll < 0.2:
        end = at + rng.randint(1, 8)
        tokens[at:end] = tokens[at:end] * rng.choice([0, 0, 2])
    elif "".join(tokens[max(at - 2, 0) : at]) == "= " and roll < 0.6:
        tokens[at] = rng.choice(_ATTRIBUTES)
    elif old.isdigit():
        tokens[at] = str(rng.choice(_NUMBERS))
    elif old.startswith("tensor<"):
        # A value's type is spelled at each use.
        return text.replace(old, rng.choice(_TYPES), rng.choice([1, -1, -1]))
    else:
        others = tokens if roll < 0.8 else _TOKEN.findall(rng.choice(mlir_samples()))
        tokens[at] = rng.choice([each for each in others if each[0] == old[0]] or [""])
    return "".join(tokens)


def accepts_mlir(text):
    try:
        for pipeline in ("tf-shape-inference", "canonicalize"):
            opt(text, pipeline)
    except tfbridge.Error:
        return False
    return True


def _array(dtype, rng):
    shape = rng.choice(_SHAPES)
    values = np.reshape(rng.choices(_NUMBERS[:-1], k=int(np.prod(shape))), shape)
    return np.asarray(values.astype(bytes) if dtype is object else values).astype(dtype)


def _attribute(definition, rng, kind=None):
    kind = kind or definition.kind
    if kind.startswith("list("):
        return [_attribute(definition, rng, kind[5:-1]) for _ in range(rng.choice([0, 1, 2, 4, 4]))]
    if kind == "tensor":
        return _array(np.float32, rng)
    words = ["", "SAME", "VALID", "NHWC", "NCHW", "ab,bc->ac", "a"]
    choices = {"type": _DTYPES, "shape": [None, *_SHAPES], "string": words, "bool": [False, True]}
    return rng.choice(choices.get(kind, _NUMBERS[:-1]))


def random_graph(op_type, rng):
    """One op with operands and attributes of any value. Gives the graph, feeds and fetches."""
    definition, g, feeds = tf.op_def(op_type), Graph(), {}
    attributes = {
        name: _attribute(each, rng)
        for name, each in definition.attrs.items()
        if "func" not in each.kind and (each.default is None or rng.random() < 0.25)
    }

    def operand(argument):
        stated = attributes.get(argument.type_attr, np.int32)
        dtype = argument.element.dtype if argument.element else stated
        is_free = isinstance(dtype, list) or rng.random() < 0.03
        array = _array(rng.choice(_DTYPES) if is_free else object if dtype == np.dtype("O") else dtype, rng)  # fmt: skip
        if rng.random() < 0.5:
            return g.constant(array)
        feeds[tensor := g.placeholder("x", array.dtype, rng.choice([None, array.shape]))] = array
        return tensor

    inputs = []
    for argument in definition.inputs:
        inputs.append([operand(argument), operand(argument)] if argument.is_list else operand(argument))  # fmt: skip
        attributes.pop(argument.number_attr or (argument.is_list and argument.type_attr), None)
    name = attributes.pop("name", None)
    made = g.op(op_type, *inputs, name=name and "op", **attributes)
    return g, feeds, [made] if isinstance(made, str) else made


def runs_graph(op_type, rng, folder):
    try:
        g, feeds, made = random_graph(op_type, rng)
        fetches = [each for each in made if ":" in each]
        model = tfbridge.load(g.write(folder / "graph.pb"))
        model.prune(list(feeds), fetches, [] if fetches else made)(*feeds.values())
    except tfbridge.Error:
        return False
    return True


def layered_model():
    """Variables, functions, both kinds of conditional, a list and host ops, but no loop to hang."""
    g = linear_model()
    f = g.function("f", a=np.float32)
    f.returns(f.op("ConcatV2", f.op("Split", f.constant(1), "a", num_split=2), f.constant(0)))
    test = g.op("Less", g.op("Sum", "y:0", g.constant([0, 1])), g.constant(0.0))
    y = g.op("If", test, ["y:0"], Tout=[np.float32], then_branch=f, else_branch=f)
    no, yes = g.op("Switch", y, test)
    y, _ = g.op("Merge", [g.op("Neg", no), g.op("Abs", yes)])
    items = g.op("TensorListFromTensor", y, g.constant([1]))
    y = g.op("TensorListGetItem", items, g.constant(0), g.constant([1]), element_dtype=np.float32)
    y = g.op("Reshape", y, g.constant([1, 1, 1, 1]))
    y = g.op("Conv2D", y, y, strides=[1, 1, 1, 1], padding="SAME")
    g.signature({"x": "x:0"}, {"y": g.op("AsString", y)}, "layered")
    return g


def runs_mutated_model(rng, folder, changes=1):
    g = layered_model()
    for _ in range(changes):
        mutate(g.proto, rng)
    try:
        tfbridge.load(g.save(folder)).signatures["layered"](np.float32([[1, 2]]))
    except tfbridge.Error:
        return False
    return True


def runnable_ops():
    names = {*built_in_kernels(), *numpy_kernels()}
    return sorted(name.removeprefix("tf.") for name in names if tf.op_def(name))

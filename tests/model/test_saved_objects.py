"""A model's saved objects, and how arguments choose among the traces of their functions."""

import copy
import pickle

import jax
import numpy as np
import pytest
from support.graph_defs import Graph, linear_model
from support.saved_objects import reusable

import tfbridge
from tfbridge import Ragged, Sparse, mlir
from tfbridge.runtime.routing import Strategy

X = np.float32([[1, 1]])


@pytest.fixture
def model(tmp_path):
    return tfbridge.load(reusable().save(tmp_path / "m"))


def test_python_arguments_choose_the_trace(each_tier, model):
    assert model(X).tolist() == model.root(x=X, training=False).tolist() == [[3, 4]]
    assert model([[1, 1]], True).tolist() == [[4, 5]]
    assert model.variables["Variable_2"] == 2


@pytest.mark.parametrize(
    ("x", "dtype"),
    [
        (np.float32([1]), np.float32),
        ([1], np.int32),
        ([1.0], np.float16),  # The first that takes it, as in TensorFlow.
        (np.float64([1]), np.float32),  # The widest.
        (np.int64([1]), np.int32),
    ],
)
def test_dtypes_choose_the_trace(model, x, dtype):
    got = model.root.inner.negate(x)
    assert (got.dtype, got.tolist()) == (dtype, [-1])


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (
            lambda root: root(X[0]),
            r"training=True(.|\n)*x must be float32\[\?, 2\], not float32\[2\]",
        ),
        (lambda root: root(X, "yes"), "training must be False, not 'yes'"),
        (lambda root: root(X, mask=None), "no argument 'mask'"),
        (lambda root: root(X, False, 1), "at most 2"),
        (lambda root: root(X, x=X), "'x' is given twice"),
        (lambda root: root(), "'x' is missing"),
        (lambda root: root.nested({"a": [1], "b": [[1], 2]}), r"parts\['b'\]\[1\] must be string"),
        (lambda root: root.ragged([1.0]), "lists 2 deep"),
        (lambda root: root.ragged(Ragged([1.0], [0, 2])), "row_splits must rise"),
        (lambda root: root.sparse(Sparse([[0, 0]], [1], [1, 3])), r"not sparse int64\[1, 3\]"),
        (lambda root: root.sparse(Sparse([0], [1], [1, 2])), r"they are \[1\], \[1\], \[2\]"),
        (lambda root: root.never(X), "no trace"),
        (lambda root: root.iner, "did you mean 'inner'"),
    ],
)
def test_misfits(model, call, words):
    with pytest.raises(tfbridge.Error, match=words):
        call(model.root)


def test_nests(model):
    got = model.root.nested({"b": ([2], "abc"), "a": [5]})
    assert (got["sub"].tolist(), got["rest"][0].item(), got["rest"][1:]) == ([3], b"ABC", (None,))


def test_composites(model):
    for rows in ([[1, 2], [], [3]], Ragged([1, 2, 3], [0, 2, 2, 3])):
        assert model.root.ragged(rows).to_list() == [[-1, -2], [], [-3]]
    assert model.root.ragged([]).to_list() == []
    assert model.root.sparse(Sparse([[1, 0]], [7], [2, 2])).tolist() == [[0, 0], [7, 0]]
    assert model.root.sparse(Sparse([], [], [1, 2])).tolist() == [[0, 0]]


def test_composites_in_a_signature(tmp_path):
    g = Graph()
    values, splits = g.placeholder("values"), g.placeholder("splits", np.int64)
    signature = g.signature({}, {})
    for info, first in (
        (signature.inputs["x"], values),
        (signature.outputs["y"], g.op("Neg", values)),
    ):
        info.composite_tensor.type_spec.type_spec_class = "RAGGED_TENSOR_SPEC"
        info.composite_tensor.components.add(name=first)
        info.composite_tensor.components.add(name=splits)
    call = tfbridge.load(g.save(tmp_path)).signatures["serving_default"]
    flat = {"x.0": [1], "x.1": [0, 0, 1]}
    for got in (call([[], [1]]), call(x=Ragged([1], [0, 0, 1])), call(**flat)):
        assert (list(got), got["y"].to_list(), got["y.1"].tolist()) == (
            ["y"],
            [[], [-1]],
            [0, 0, 1],
        )
    with pytest.raises(tfbridge.InvalidInput, match="twice"):
        call(x=[[1]], **flat)


def test_attributes(model):
    root = model.root
    assert root.layers == [None, root.inner] and root.inner.parent is root
    assert callable(root) and not callable(root.inner) and not hasattr(root, "other")
    assert model.variables.trainable == (root.inner.scale.name,) == ("Variable_1",)
    root.shift.assign(5)
    assert (np.asarray(root.shift), root.shift.trainable, model(X).tolist()) == (5, False, [[7, 8]])


def test_the_roots_own_list_says_what_is_trained(tmp_path):
    g = reusable()
    lists = {"user_object": {"identifier": "trackable_list_wrapper"}}
    g.link(g.add(0, "variables", **lists), "0", 2)
    g.add(0, "trainable_variables", **lists)
    assert tfbridge.load(g.save(tmp_path)).variables.trainable == ()


def test_copies_have_a_state_of_their_own(model):
    model(X, training=True)
    for root in (pickle.loads(pickle.dumps(model.root)), copy.deepcopy(model).root):
        assert root(X, training=True).tolist() == [[5, 6]]
    assert pickle.loads(pickle.dumps(model.root.__call__))(X).tolist() == [[4, 5]]


def test_warm_up(model):
    model.root.warm_up((1, 2), training=True)
    assert model.entry_point("__call__#1").function.route([X]).strategy is Strategy.COMPILED
    assert model.root.shift.numpy() == 1


def test_the_background_compiler_can_import_a_trace(model):
    signature = model.entry_point()
    graph = pickle.loads(pickle.dumps(model.source.graph_only()))
    assert graph.tensor_type(signature.stored.inputs["x"].tensor).shape == (None, 2)


def test_as_jax(model):
    function, params = model.root.as_jax()
    gradients = jax.grad(lambda params: function(params, X * 4).sum())(params)
    assert gradients["Variable_1"].tolist() == [4, 4]
    with pytest.raises(tfbridge.InvalidInput, match="updates=True"):
        function(params, X, training=True)
    function = jax.jit(model.root.as_jax(updates=True)[0], static_argnames="training")
    result, updates = function(params, X, training=True)
    assert (result.tolist(), updates) == ([[4, 5]], {"Variable_2": 2})
    function, params = model.root.ragged.as_jax()
    assert jax.jit(function)(params, Ragged([1.0], [0, 0, 1])).to_list() == [[], [-1]]


def test_prune_inside_a_function(model):
    assert model.prune(["x"], ["Mul:0"])(X)[0].tolist() == [[2, 3]]
    assert model.prune(["Mul:0"], ["output_0"], within="__call__")(X)[0].tolist() == [[2, 2]]


def test_a_function_as_mlir(tmp_path):
    module = mlir.import_model(reusable().save(tmp_path), "ragged")
    assert "tf.Neg" in mlir.to_text(module)


def test_reprs(model):
    assert "functions __call__, nested, ragged, sparse; 2 variables" in repr(model)
    assert repr(model.variables).startswith("<2 variables, 3 elements: Variable_1: float32[2]")
    assert "__call__(x: float32[?, 2], training=True) -> float32[?, 2]" in repr(model.root.__call__)


def test_a_model_with_no_objects(tmp_path):
    model = tfbridge.load(linear_model().save(tmp_path))
    assert [each.name for each in model.root.variables] == ["w", "b"]
    with pytest.raises(tfbridge.InvalidInput, match="no __call__; it has serving_default"):
        model(X)


def test_a_damaged_object_graph(tmp_path):
    g = reusable()
    g.link(0, "stray", 1000)
    with pytest.raises(tfbridge.Error, match="damaged at 'stray'"):
        tfbridge.load(g.save(tmp_path))(X)

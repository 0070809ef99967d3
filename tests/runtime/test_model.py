from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from support.graph_defs import Graph, linear_model

import tfbridge
from tfbridge.compiler.progress import PROGRESS
from tfbridge.kernels import user_registry

pytestmark = pytest.mark.usefixtures("each_tier")

EXAMPLE = Path(__file__).parents[2] / "examples" / "shapes"


@pytest.fixture
def model(tmp_path):
    return tfbridge.load(linear_model().save(tmp_path / "model"))


def y_of(model, x=((1, 1),)):
    return model.signatures["serving_default"](x=x)["y"].tolist()


@pytest.mark.parametrize("prefer_tf2xla", [False, True])
def test_the_example_gives_tensorflows_answer_at_any_batch_size(prefer_tf2xla):
    signature = tfbridge.load(EXAMPLE / "model", prefer_tf2xla=prefer_tf2xla).signatures[
        "serving_default"
    ]
    images, expected = np.load(EXAMPLE / "images.npy"), np.load(EXAMPLE / "expected.npy")
    for count in (6, 1, 0):
        got = signature(image=images[:count])["probabilities"]
        np.testing.assert_allclose(got, expected[:count], rtol=1e-3, atol=1e-6)


def test_derived_weights_follow_their_variables():
    model, images = tfbridge.load(EXAMPLE / "model"), np.load(EXAMPLE / "images.npy")
    serve = model.signatures["serving_default"]
    before = serve(image=images)["probabilities"]
    (name,) = (each for each in model.variables if each.endswith("gamma"))
    gamma = model.variables[name]
    model.variables[name] = np.zeros_like(gamma)
    blind = serve(image=images)["probabilities"]
    np.testing.assert_allclose(blind, blind[[0] * 6], atol=1e-6)
    model.variables[name] = gamma
    np.testing.assert_array_equal(serve(image=images)["probabilities"], before)


@pytest.mark.parametrize(
    "x",
    [
        [[1, 1]],
        np.ones((1, 2)),
        np.ones((1, 2), ">f4"),
        np.asfortranarray(np.ones((3, 2), "f"))[:1],
        jnp.ones((1, 2)),
    ],
)
def test_inputs_whose_intent_is_evident(model, x):
    assert y_of(model, x) == [[14, 26]]


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ({}, r"lacks a value for 'x'; it takes x: float32\[\?, 2\]"),
        ({"z": 1}, "has no input 'z'"),
        ({"x": [[1], [1, 2]]}, "not a regular array"),
        ({"x": np.array([["a", "b"]])}, r"but is string\[1, 2\]"),
        ({"x": None}, "must be float32"),
    ],
)
def test_wrong_inputs_are_named(model, arguments, words):
    with pytest.raises(tfbridge.Error, match=words):
        model.signatures["serving_default"](**arguments)


def test_integers_must_fit_and_64_bits_stay(tmp_path):
    g = Graph()
    wide = g.op("Cast", g.placeholder("n", np.int32), DstT=np.int64)
    square = tfbridge.load(g.op("Square", wide, name="y") and g.write(tmp_path / "g.pb")).prune(
        "n:0", "y:0"
    )
    assert square(np.int64(2**30))[0] == 2**60
    assert not jax.config.jax_enable_x64
    with pytest.raises(tfbridge.Error, match="values beyond"):
        square(np.int64(2**40))


def test_a_fed_shape_is_specialised_on(tmp_path):
    g = Graph()
    g.op("Reshape", g.placeholder("x"), g.placeholder("shape", np.int32), name="y")
    reshape = tfbridge.load(g.write(tmp_path / "g.pb"), host_fallback=False).prune(
        ["x", "shape"], ["y"]
    )
    assert [reshape(np.ones(6, "f"), s)[0].shape for s in ([2, 3], [3, -1], [2, 3])] == [
        (2, 3),
        (3, 2),
        (2, 3),
    ]
    with pytest.raises(tfbridge.Error, match=r"y: error: 'tf\.Reshape'"):
        reshape(np.ones(6, "f"), [4, 2])


def test_an_unfed_placeholder_is_named(model):
    with pytest.raises(tfbridge.Error, match=r"x: error: .* not fed"):
        model.prune(fetches=["y:0"])()


def test_variables_are_copied_in_and_out_and_checked(model):
    mine = np.float32([1, 2])
    model.variables["b"] = mine
    mine[:] = model.variables["b"][:] = 0
    assert y_of(model) == [[5, 8]]
    with pytest.raises(tfbridge.Error, match=r"must be float32\[2\]"):
        model.variables.update({"w": np.zeros((2, 2)), "b": [1, 2, 3]})
    assert y_of(model) == [[5, 8]]
    assert sorted(model.variables) == ["b", "w"] and model.variables.get("c") is None


def test_variables_go_to_a_checkpoint_and_back(model, tmp_path):
    model.variables["b"] = [1, 2]
    model.variables.save(tmp_path / "saved")
    fresh = tfbridge.load(tmp_path / "model")
    assert y_of(fresh) == [[14, 26]]
    fresh.variables.restore(tmp_path / "saved")
    assert y_of(fresh) == [[5, 8]]


@pytest.fixture
def tally(tmp_path):
    """Adds [1, 10, 100][i] to a variable."""
    g = Graph()
    total = g.variable("total", np.float32(0))
    picked = g.op(
        "GatherV2",
        g.constant([1.0, 10, 100]),
        g.placeholder("i", np.int32),
        g.constant(0),
        name="pick",
    )
    added = g.op("AssignAddVariableOp", total, g.op("Sum", picked, g.constant(0)))
    g.signature({"i": "i:0"}, {"total": g.op("ReadVariableOp", total, dtype="f", after=[added])})
    return g.save(tmp_path / "tally")


def test_a_failed_check_names_the_node_and_changes_no_variable(tally):
    model = tfbridge.load(tally)
    add = model.signatures["serving_default"]
    assert add(i=[0, 1])["total"] == 11
    for bad in (7, -1):
        with pytest.raises(tfbridge.Error, match=rf"pick: error: .* index {bad}, .*\[0, 3\)"):
            add(i=[0, bad])
    assert model.variables["total"] == 11 and add(i=[2, 2])["total"] == 211


def test_checks_can_be_turned_off(tally):
    unchecked = tfbridge.load(tally, checks=False, tier="compiled").signatures["serving_default"]
    assert unchecked(i=[7])["total"] == 100


def test_calls_from_threads_lose_no_update(tally):
    model = tfbridge.load(tally)
    with ThreadPoolExecutor(4) as pool:
        totals = pool.map(
            lambda _: model.signatures["serving_default"](i=[0])["total"].item(), range(200)
        )
    assert sorted(totals) == list(range(1, 201))


@pytest.fixture
def own_kernels():
    yield
    user_registry.user_kernels().clear()


@pytest.mark.parametrize("name", ["TakeScaled", "tf.TakeScaled"])
def test_a_kernel_for_a_custom_op(name, tmp_path, own_kernels):
    g = Graph()
    g.op("TakeScaled", g.placeholder("x"), g.constant(2), name="y", T=tfbridge.ir.f32, gain=3.0)
    path = g.write(tmp_path / "g.pb")
    with pytest.raises(tfbridge.Error, match="TakeScaled"):
        tfbridge.load(path).prune("x", "y")([1.0])

    @tfbridge.kernel(name)
    def take_scaled(x, count: tfbridge.Const, *, gain):
        tfbridge.check(x >= 0, "needs values of at least 0")
        return gain * x[: int(count)]

    function = tfbridge.load(path).prune("x", "y")
    assert function([1.0, 2, 3])[0].tolist() == [3, 6]
    with pytest.raises(tfbridge.Error, match=r"y: error: 'tf\.TakeScaled' needs values"):
        function([-1.0, 2, 3])


SAVED_MODULE = """module attributes {tf_saved_model.semantics} {
  "tf_saved_model.global_tensor"() {sym_name = "gain", is_mutable, type = tensor<f32>, value = dense<3.0> : tensor<f32>} : () -> ()
  func.func @main(%x: tensor<?xf32> {tf_saved_model.index_path = ["x"]},
      %v: tensor<!tf_type.resource<tensor<f32>>> {tf_saved_model.bound_input = @gain})
      -> (tensor<?xf32> {tf_saved_model.index_path = ["y"]}) attributes {tf_saved_model.exported_names = ["scale"]} {
    %0 = "tf.ReadVariableOp"(%v) : (tensor<!tf_type.resource<tensor<f32>>>) -> tensor<f32>
    %1 = "tf.Mul"(%x, %0) : (tensor<?xf32>, tensor<f32>) -> tensor<?xf32>
    return %1 : tensor<?xf32>
  }
}"""


def test_mlir_is_a_model_too(tmp_path):
    (path := tmp_path / "no_suffix").write_text(SAVED_MODULE)
    model = tfbridge.load(path)
    assert model.signatures["scale"](x=[1, 2])["y"].tolist() == [3, 6]
    model.variables["gain"] = 5
    assert model.signatures["scale"]([1, 2])["y"].tolist() == [5, 10]


def test_a_carried_module_takes_its_symbols_from_the_operands(tmp_path):
    shape = jax.export.symbolic_shape("2 * n")
    exported = jax.export.export(
        jax.jit(
            lambda x: jax.lax.platform_dependent(x.reshape(2, -1), cpu=jnp.sin, default=jnp.cos)
        ),
        platforms=("tpu", "cpu"),
    )(jax.ShapeDtypeStruct(shape, np.float32))
    g = Graph()
    g.op(
        "XlaCallModule", [g.placeholder("x")], name="y", version=9, Sout=[None], Tout=["f"],
        module=tfbridge.ir.from_bytes(exported.mlir_module_serialized), platforms=["TPU", "CPU"],
    )  # fmt: skip
    function = tfbridge.load(g.write(tmp_path / "g.pb")).prune("x", "y")
    for x in (np.arange(4, dtype="f"), np.arange(6, dtype="f")):
        np.testing.assert_allclose(function(x)[0], np.sin(x).reshape(2, -1), rtol=1e-6)
    with pytest.raises(tfbridge.Error, match="does not accept the shapes"):
        function(np.ones(3, "f"))


def test_warming_up_compiles_and_changes_nothing(tally):
    model, stages = tfbridge.load(tally), []
    add = model.signatures["serving_default"]
    add.warm_up(i=(2,))
    assert model.variables["total"] == 0
    with PROGRESS.provided(stages.append):
        assert add(i=[0, 1])["total"] == 11
    assert stages == []


def test_a_loop_may_decide_a_shape_without_the_host(tmp_path):
    g = Graph()
    small, double = g.function("small", n=np.int32), g.function("double", n=np.int32)
    small.returns(small.op("Less", "n", small.constant(5)))
    double.returns(double.op("AddV2", "n", "n"))
    end = g.op("StatelessWhile", [g.placeholder("n", np.int32, ())], cond=small, body=double)
    g.op("Range", g.constant(0), end, g.constant(1), name="y")
    count = tfbridge.load(g.write(tmp_path / "g.pb"), host_fallback=False).prune("n", "y")
    assert [count(n)[0].tolist() for n in (3, 1)] == [list(range(6)), list(range(8))]


def test_a_keras_variable_takes_the_value_saved_for_its_copy(tmp_path):
    g = Graph()
    original = g.op("VarHandleOp", name="kernel", dtype="f", shape=(), shared_name="kernel")
    value = g.op("ReadVariableOp", original, dtype="f", name="Variable/Initializer/ReadVariableOp")
    g.variable("Variable", np.float32(3))
    g.checkpoint["_CHECKPOINTABLE_OBJECT_GRAPH"] = np.array(b"", object)
    model = tfbridge.load(g.save(tmp_path))
    assert model.prune([], [value])() == [3] and list(model.variables) == ["kernel"]


@pytest.mark.parametrize("reduction", ["Max", "Min", "Sum"])
def test_a_reduction_keeps_nan_beside_a_transposed_product(tmp_path, reduction):
    g, given = Graph(), np.ones((4, 5000), "f")
    x, given[0, 2] = g.placeholder("x", np.float32, (None, None)), np.nan
    reduced = g.op(reduction, g.op("Maximum", x, g.constant(0.0)), g.constant(1))
    product = g.op("MatMul", x, x, transpose_b=True)
    y, _ = tfbridge.load(g.save(tmp_path)).prune([x], [reduced, product])(given)
    assert np.isnan(y).tolist() == [True, False, False, False]

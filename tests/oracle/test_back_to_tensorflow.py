"""TensorFlow loads what `export` writes, and `verify` finds where it disagrees."""

import jax
import numpy as np
import pytest
from support.jax_models import MODELS, assert_answers, exported, normal

from tfbridge.cli import main

tf = pytest.importorskip("tensorflow")


def reloaded(source, folder, *flags):
    assert main(["export", str(source), "-o", str(folder / "out"), *flags]) == 0
    return tf.saved_model.load(str(folder / "out"))


def saved(folder, function, spec, **attributes):
    module = tf.Module()
    module.held = attributes
    signature = tf.function(lambda x: {"y": function(x)}, input_signature=[spec])
    tf.saved_model.save(module, str(folder / "in"), signature)
    return folder / "in"


@pytest.mark.parametrize("function", MODELS)
def test_stablehlo(function, tmp_path):
    (source := tmp_path / "jax.mlir").write_text(exported(function).mlir_module())
    model = reloaded(source, tmp_path, "--passes", "tf-legalize-hlo")
    assert_answers(function, model.signatures["serving_default"])


def test_stablehlo_with_an_open_batch_size(tmp_path):
    w = normal(3, 4)
    function = jax.jit(lambda x: jax.nn.softmax(jax.nn.relu(x @ w + 1).reshape(-1, 2, 2)))
    spec = jax.ShapeDtypeStruct(jax.export.symbolic_shape("b, 3"), np.float32)
    (source := tmp_path / "jax.mlir").write_text(jax.export.export(function)(spec).mlir_module())
    model = reloaded(source, tmp_path)
    for x in (normal(1, 3), normal(5, 3)):
        outputs = model.signatures["serving_default"](input0=x)
        np.testing.assert_allclose(outputs["output0"], function(x), 1e-5)


def residual(x, w):
    y = tf.nn.batch_normalization(
        tf.nn.conv2d(x, w[None, None], 1, "SAME"), w[0], 2.0, w[1], 3.0, 0
    )
    return tf.nn.max_pool2d(tf.nn.relu(x + y), 2, 2, "SAME")


def attending(x, w):
    return tf.nn.softmax(tf.matmul(x @ w, x, transpose_b=True)) @ x + tf.gather(w, 1)


def scanning(x, w):
    return tf.scan(lambda state, step: tf.tanh(state @ w + step), x)


@pytest.mark.parametrize("network", [residual, attending, scanning])
def test_networks_after_the_standard_pipeline(network, tmp_path):
    w, x = tf.Variable(normal(3, 3)), normal(2, 4, 4, 3)
    source = saved(tmp_path, lambda x: network(x, w), tf.TensorSpec([None, 4, 4, 3]), w=w)
    model = reloaded(source, tmp_path, "--passes", "tf-standard-pipeline")
    assert len(model.variables) == 1
    expected = network(tf.constant(x), w)
    np.testing.assert_allclose(model.signatures["serving_default"](x=x)["y"], expected, 1e-5, 1e-5)
    assert main(["export", str(source), "-o", str(tmp_path / "frozen.pb")]) == 0
    graph = tf.compat.v1.GraphDef.FromString((tmp_path / "frozen.pb").read_bytes())
    with tf.Graph().as_default(), tf.compat.v1.Session() as session:
        tf.import_graph_def(graph, name="")
        np.testing.assert_allclose(session.run("y:0", {"x:0": x}), expected, 1e-5, 1e-5)


def test_assets_and_tables(tmp_path):
    (vocabulary := tmp_path / "words.txt").write_text("a\nb\n")
    lines = tf.lookup.TextFileInitializer(str(vocabulary), tf.string, -2, tf.int64, -1)
    fixed = tf.lookup.StaticHashTable(lines, -1)
    mutable = tf.lookup.experimental.MutableHashTable(tf.string, tf.int64, 0)
    mutable.insert("b", tf.constant(10, tf.int64))
    spec = tf.TensorSpec([None], tf.string)
    source = saved(tmp_path, lambda x: fixed[x] + mutable.lookup(x), spec, a=fixed, b=mutable)
    model = reloaded(source, tmp_path)
    found = model.signatures["serving_default"](x=tf.constant(["b", "z"]))
    assert found["y"].numpy().tolist() == [11, -1]


def test_verify_names_the_node_inside_a_function(tmp_path, capsys):
    tf.random.set_seed(None)  # With the seed of an earlier test, the noise would match.

    @tf.function
    def noisy(x):
        return x + tf.random.uniform([4], name="noise")

    source = saved(tmp_path, lambda x: tf.tanh(noisy(x * 2)), tf.TensorSpec([4]))
    assert main(["verify", str(source)]) == 1
    assert "'tf.RandomUniform' at" in capsys.readouterr().out
    assert main(["verify", str(saved(tmp_path, tf.tanh, tf.TensorSpec([4])))]) == 0


def test_writes_that_no_output_needs_still_happen(tmp_path):
    total = tf.Variable(0.0)

    @tf.function
    def accumulate(x):
        total.assign_add(x)
        return x * 2

    source = saved(tmp_path, accumulate, tf.TensorSpec([]), total=total)
    model = reloaded(source, tmp_path, "--passes", "tf-standard-pipeline")
    model.signatures["serving_default"](x=tf.constant(3.0))
    assert model.variables[0].numpy() == 3

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from support.graph_defs import Graph
from support.mlir import assert_rejected, op_names, transformed
from support.ops import run_op

import tfbridge

PASS = "tfbridge-seed-random-ops"


def sampler(tmp_path, graph, *fetches, targets=()):
    graph.write(tmp_path / "graph.pb")
    model = tfbridge.load(tmp_path / "graph.pb", host_fallback=False)
    if targets:
        model.prune([], [], targets)()
    return model.prune([], list(fetches))


def philox_uniform(size, key, counter):
    state = np.uint64([key]), np.uint64(counter), np.int32(1)
    return run_op("StatelessRandomUniformV2", np.int32([size]), *state)


def test_it_needs_no_shapes():
    module = transformed(
        """func.func @main(%shape: tensor<*xi32>) -> tensor<*xf32> {
          %0 = "tf.RandomUniform"(%shape) : (tensor<*xi32>) -> tensor<*xf32>
          return %0 : tensor<*xf32>
        }""",
        PASS,
    )
    assert "tf.StatelessRandomUniformV2" in op_names(module)
    assert [op.attributes["shared_name"] for op in module.walk("tf.VarHandleOp")] == [
        "tfbridge/random"
    ]


def test_unseeded_ops_differ_between_ops_calls_and_loads(tmp_path):
    g = Graph()
    twins = [g.op("RandomStandardNormal", g.constant([4]), dtype=np.float32) for _ in range(2)]
    first, second = sampler(tmp_path, g, *twins), sampler(tmp_path, g, *twins)
    assert np.unique([first(), first(), second()]).size == 24


def test_a_seeded_op_follows_the_stream_of_its_seeds(tmp_path):
    g = Graph()
    drawn = g.op("RandomUniform", g.constant([3]), dtype=np.float32, seed=5, seed2=6)
    for _ in range(2):
        draw = sampler(tmp_path, g, drawn)
        assert_array_equal(draw()[0], philox_uniform(3, 5, [0, 6]))
        assert_array_equal(draw()[0], philox_uniform(3, 5, [3 * 256, 6]))


def test_namesakes_in_different_functions_count_apart(tmp_path):
    g = Graph()
    inner = g.function("inner")
    settings = {"dtype": np.float32, "seed": 5, "seed2": 6}
    inner.returns(inner.op("RandomUniform", inner.constant([3]), **settings))
    draw = sampler(tmp_path, g, g.op("inner"), g.op("RandomUniform", g.constant([3]), **settings))
    assert_array_equal(*draw())


def test_each_call_site_has_a_stream(tmp_path):
    g = Graph()
    inner = g.function("inner")
    inner.returns(inner.op("RandomUniform", inner.constant([3]), dtype=np.float32, seed=5, seed2=6))
    first, second = sampler(tmp_path, g, g.op("inner"), g.op("inner"))()
    assert_array_equal([first, second], [philox_uniform(3, 5, [0, 6])] * 2)


def test_shuffles_and_classes_move_on_as_in_tensorflow(tmp_path):
    g = Graph()
    shuffled = g.op("RandomShuffle", g.constant(list(range(6))), seed=5, seed2=6)
    classes = g.op("Multinomial", g.constant([[0.0] * 9]), g.constant(5), seed=5, seed2=6)
    draw = sampler(tmp_path, g, shuffled, classes)
    assert [each.ravel().tolist() for _ in range(2) for each in draw()] == [
        [3, 0, 1, 5, 2, 4],
        [6, 4, 7, 7, 6],
        [3, 1, 5, 4, 2, 0],
        [2, 7, 2, 7, 0],
    ]


def test_shuffles_and_classes_are_fresh(tmp_path):
    g = Graph()
    shuffled = g.op("RandomShuffle", g.constant(list(range(40))))
    classes = g.op("Multinomial", g.constant([[0.0, 0.0]]), g.constant(64))
    draw = sampler(tmp_path, g, shuffled, classes)
    first, second = draw(), draw()
    assert sorted(first[0]) == list(range(40))
    assert set(first[1][0]) == {0, 1}
    assert not any(map(np.array_equal, first, second))


def test_parameters_of_a_truncated_normal_run_along_the_first_axis(tmp_path):
    g = Graph()
    parameters = map(g.constant, ([0.0, 10.0], 1.0, [-1.0, 9.0], [1.0, 11.0]))
    drawn = g.op("ParameterizedTruncatedNormal", g.constant([2, 3, 2]), *parameters)
    (values,) = sampler(tmp_path, g, drawn)()
    assert values.shape == (2, 3, 2)
    assert np.abs(values - np.reshape([0, 10], (2, 1, 1))).max() <= 1


@pytest.fixture
def generator():
    """A graph, and a generator in it whose counter is about to carry."""
    g = Graph()
    handle = g.op("VarHandleOp", dtype=np.int64, shape=(3,), shared_name="state")
    g.op(
        "AssignVariableOp", handle, g.constant(np.int64([-256, 7, 9])), dtype=np.int64, name="init"
    )
    return g, handle


def test_a_generator_draws_and_advances(tmp_path, generator):
    g, handle = generator
    drawn = g.op("StatefulUniform", handle, g.constant(np.int64(1)), g.constant([2]))
    draw = sampler(tmp_path, g, drawn, targets=["init"])
    assert_array_equal(draw()[0], philox_uniform(2, 9, [2**64 - 256, 7]))
    assert_array_equal(draw()[0], philox_uniform(2, 9, [256, 8]))


def test_read_and_skip_returns_the_state_before(tmp_path, generator):
    g, handle = generator
    state = g.op("RngReadAndSkip", handle, g.constant(1), g.constant(np.uint64(1)))
    read = sampler(tmp_path, g, state, targets=["init"])
    assert [read()[0].tolist() for _ in range(3)] == [[-256, 7, 9], [0, 8, 9], [256, 8, 9]]


def test_other_algorithms_are_refused():
    text = """func.func @main(%state: tensor<!tf_type.resource>, %delta: tensor<i64>) {
      %threefry = "tf.Const"() {value = dense<2> : tensor<i64>} : () -> tensor<i64>
      "tf.RngSkip"(%state, %threefry, %delta) : (tensor<!tf_type.resource>, tensor<i64>, tensor<i64>) -> ()
      return
    }"""
    assert_rejected(text, "only Philox is supported", PASS)

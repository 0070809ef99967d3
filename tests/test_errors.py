"""An error's kind tells a caller's bad value from a model that cannot run. Its text is true."""

import json

import numpy as np
import pytest
from support.graph_defs import Graph, linear_model
from support.host import run_host_op, strings

import tfbridge
from tfbridge import cli, ir
from tfbridge.dialects import tf
from tfbridge.runtime.inputs import as_tensor

ONES = np.ones((1, 2), np.float32)


@pytest.fixture
def path(tmp_path):
    return linear_model().save(tmp_path / "model")


@pytest.mark.parametrize(
    "misuse",
    [
        lambda path: tfbridge.load(path, tags="train"),
        lambda path: tfbridge.load(path, device="abacus"),
        lambda path: tfbridge.load(path).signatures["nothing"],
        lambda path: tfbridge.load(path).variables["nothing"],
        lambda path: tfbridge.load(path).prune(fetches=["nothing:0"]),
        lambda path: tfbridge.load(path).signatures["serving_default"](),
        lambda path: tfbridge.load(path).signatures["serving_default"](x=ONES, z=ONES),
        lambda path: tfbridge.load(path).signatures["serving_default"](x=ONES.T),
        lambda path: tfbridge.load(path).signatures["serving_default"](x=[[1, None]]),
    ],
)
def test_a_callers_mistake_is_invalid_input(path, misuse):
    with pytest.raises(tfbridge.InvalidInput):
        misuse(path)


@pytest.mark.parametrize("name", ["m.h5", "m.keras", "m.tflite", "m.onnx"])
def test_a_foreign_format_is_unsupported(tmp_path, name):
    (tmp_path / name).write_bytes(b"model")
    with pytest.raises(tfbridge.Unsupported):
        tfbridge.load(tmp_path / name)


def test_a_limit_of_ours_is_unsupported_and_a_bad_operand_is_not():
    with pytest.raises(tfbridge.Unsupported):
        run_host_op("PrintV2", strings("a"), output_stream="file:///a")
    with pytest.raises(tfbridge.Unsupported):
        run_host_op("AsString", np.int32(1), width=1 << 20)
    with pytest.raises(tfbridge.InvalidInput):
        run_host_op("StringToNumber", strings("a"))


def vector(element):
    return ir.TensorType((None,), element)


def test_whole_floats_serve_for_integers():
    assert as_tensor([3.0, 2**53 + 1], vector(ir.i64), "x").tolist() == [3, 2**53 + 1]
    assert as_tensor(3.0, ir.TensorType((), ir.i32), "x").dtype == np.int32
    assert as_tensor([2**70], vector(ir.f32), "x").tolist() == [2.0**70]


@pytest.mark.parametrize(
    ("value", "element", "words"),
    [
        ([1, None], ir.f32, "has null (None) at [1]"),
        (["a", None], tf.string, "has null (None) at [1]"),
        (None, ir.i32, "is null (None)"),
        (["a", 7], tf.string, "has 7 at [1]"),
        ([["a"], []], tf.string, "is not a regular array"),
        ([{}], ir.f32, "has {} at [0]"),
        ([3.5], ir.i32, "has 3.5 at [0]"),
        ([float("nan")], ir.i32, "has nan at [0]"),
        ([2.0**31], ir.i32, "has 2147483648.0 at [0]"),
        ([2**64], ir.i64, f"has {2**64} at [0]"),
        (np.float32([3]), ir.i32, "is float32[1]"),
    ],
)
def test_a_stray_value_is_named(value, element, words):
    with pytest.raises(tfbridge.InvalidInput) as caught:
        as_tensor(value, vector(element), "x")
    assert str(caught.value).endswith(f"but {words}")


def test_run_writes_what_the_suffix_says(path, tmp_path):
    def run(name, *flags):
        given = f"--input={tmp_path / 'x.json'}"
        return cli.main(["run", str(path), given, "-o", str(tmp_path / name), *flags])

    (tmp_path / "x.json").write_text("[[1, 1]]", "utf-16")
    assert [run("y.npy"), run("y.JSON"), run("y.csv"), run("y.npz", "--json")] == [0, 0, 1, 1]
    assert np.load(tmp_path / "y.npy").tolist() == [[14, 26]]
    assert json.loads((tmp_path / "y.JSON").read_text()) == {"outputs": [[14, 26]]}
    assert sorted(each.name for each in tmp_path.glob("y.*")) == ["y.JSON", "y.npy"]


def test_a_warning_appears_once_for_each_load(tmp_path, caplog):
    g = Graph()
    g.op("Neg", g.placeholder("x"), name="y", stray=1)
    for loads in 1, 2:
        model = tfbridge.load(g.write(tmp_path / "g.pbtxt"))
        for size in 1, 2:
            model.prune("x:0", "y:0")(np.ones((size, 2), np.float32))
        assert caplog.text.count("has no attribute 'stray'") == loads

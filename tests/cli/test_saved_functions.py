"""The commands on a model that has functions and no signatures, and the files that they take."""

import json

import numpy as np
import pytest
from support.graph_defs import Graph
from support.saved_objects import TEXT, reusable

import tfbridge
from tfbridge.reports.tolerances import computing_tolerance


@pytest.fixture
def model(tmp_path):
    return reusable().save(tmp_path / "m")


def test_inspect_lists_them(command, model):
    brief, full = (command("inspect", model, *flags).out for flags in ([], ["-v"]))
    assert "__call__#2(x: float32[?, 2], training=False) -> float32[?, 2]" in brief
    assert "inner.negate#1(x: int32[?])" in brief and "whole graph" not in brief
    assert "Variable_1  float32[2]  trainable" in full and "Variable_1" not in brief
    facts = json.loads(command("inspect", model, "--function", "__call__#1", "--json").out)
    assert facts["traces"]["__call__#1"]["ops"]["AssignAddVariableOp"] == 1


def test_inspect_of_a_model_with_nothing_to_call(command, tmp_path):
    g = reusable()
    del g.objects.nodes[0].children[:]
    out = command("inspect", g.save(tmp_path)).out
    assert "nothing to call" in out and "compiles" not in out


@pytest.mark.parametrize(
    ("flags", "inputs", "outputs"),
    [
        ([], [[1, 1]], [[3, 4]]),
        (["--function", "__call__#1"], [[1, 1]], [[4, 5]]),
        (["--signature", "layers.1.negate#1"], [1], [-1]),
        (
            ["--function", "ragged"],
            {"rows": [[], [1]]},
            {"output_0.0": [-1], "output_0.1": [0, 0, 1]},
        ),
    ],
)
def test_run(command, model, flags, inputs, outputs):
    out = command(
        "run", model, *flags, "--input", "-", "--json", stdin=json.dumps({"inputs": inputs})
    ).out
    assert json.loads(out) == {"outputs": outputs}


def test_names_that_do_not_say_which(command, model):
    assert (
        "inner.negate#3(x: float32[?])" in command("run", model, "--function", "inner.negate").err
    )
    assert "did you mean 'nested'" in command("run", model, "--function", "nest").err


def test_compile_and_export(command, model, tmp_path):
    assert command("compile", model, "--shape", "3,2", "-o", tmp_path / "m.mlir").status == 0
    assert "tensor<3x2xf32>" in (tmp_path / "m.mlir").read_text()
    assert command("export", model, "--function", "__call__#1", "-o", tmp_path / "out").status == 0
    signature = tfbridge.load(tmp_path / "out").signatures["serving_default"]
    assert signature(x=[[1, 1]])["output_0"].tolist() == [[4, 5]]


def test_bench_takes_json(command, model, tmp_path):
    (tmp_path / "x.json").write_text("[[1, 2], [3, 4], [5, 6]]")
    assert (
        "input x: [3, 2]"
        in command("bench", model, "--input", tmp_path / "x.json", "--seconds", "0").out
    )


@pytest.mark.parametrize(
    ("name", "data", "shape", "length"),
    [
        ("cat.jpg", b"\xff\xd8\xff\0\0", (), 5),
        ("story.txt", b'"Hello", she said', (None,), [17]),
        ("story", b"true story", (None, 1), [[10]]),
        ("listed.txt", b'["ab", "c"]', (None,), [2, 1]),
    ],
)
def test_any_file_serves_for_a_string(command, tmp_path, name, data, shape, length):
    g = Graph()
    x = g.placeholder("x", TEXT, shape)
    g.signature({"x": x}, {"y": g.op("StringLength", x)})
    (tmp_path / name).write_bytes(data)
    out = command("run", g.save(tmp_path / "m"), "--input", tmp_path / name, "--json").out
    assert json.loads(out) == {"outputs": length}


@pytest.mark.parametrize(("inner", "tolerance"), [(np.float16, 1e-2), (np.float64, 1e-9)])
def test_the_tolerance_of_verify_goes_by_what_is_computed(tmp_path, inner, tolerance):
    g = Graph()
    x = g.placeholder("x")
    g.signature(
        {"x": x}, {"y": g.op("Cast", g.op("Exp", g.op("Cast", x, DstT=inner)), DstT=np.float32)}
    )
    module = tfbridge.load(g.save(tmp_path)).entry_point().function.import_module()
    assert computing_tolerance(module) == tolerance

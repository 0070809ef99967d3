"""The only failure is `tfbridge.Error`. scripts/fuzz.py goes on for longer."""

import random

import numpy as np
import pytest
from support import fuzzing
from support.graph_defs import Graph
from support.mlir import assert_rejected

import tfbridge
from tfbridge.compiler import driver


def test_mutated_mlir():
    rng, samples = random.Random(0), fuzzing.mlir_samples()
    texts = [fuzzing.mutated_mlir(rng.choice(samples), rng) for _ in range(400)]
    assert set(map(fuzzing.accepts_mlir, texts)) == {True, False}


def test_ops_with_any_operands_and_attributes(tmp_path):
    rng = random.Random(0)
    names = ["Conv2D", "MaxPool", "Mod", "Pack", "StridedSlice", "StringJoin", "Sum", "Tile"]
    assert {fuzzing.runs_graph(name, rng, tmp_path) for name in names * 5} == {True, False}


def test_a_model_with_changed_fields(tmp_path):
    rng = random.Random(0)
    assert fuzzing.runs_mutated_model(rng, tmp_path, changes=0)
    assert not all([fuzzing.runs_mutated_model(rng, tmp_path, changes=2) for _ in range(15)])  # noqa: C419


def test_a_global_tensor_whose_type_is_no_type():
    text = """module attributes {tf_saved_model.semantics} {
      func.func @f(%v: tensor<!tf_type.resource<tensor<f32>>> {tf_saved_model.bound_input = @v})
          attributes {tf_saved_model.exported_names = ["f"]} { return }
      "tf_saved_model.global_tensor"() {sym_name = "v", type = 7} : () -> ()
    }"""
    assert_rejected(text, "needs a tensor type")


def prepared(tmp_path, op_type, value):
    g = Graph()
    g.op(op_type, g.constant(value), g.constant(value), name="y")
    return tfbridge.load(g.write(tmp_path / "graph.pb")).prune(fetches="y:0")


def test_arithmetic_on_strings(tmp_path):
    with pytest.raises(tfbridge.Error, match="Mod' is not supported on strings"):
        prepared(tmp_path, "Mod", "a")()


@pytest.mark.parametrize(
    ("op_type", "value", "raised", "words"),
    [
        ("Fill", [1], tfbridge.Error, "rank 0"),
        ("Atan2", np.int32(1), tfbridge.Error, "not tensor<i32>"),
        ("AddV2", 1.0, KeyError, "our own fault"),
    ],
)
def test_a_crash_is_blamed_on_an_invalid_graph(
    tmp_path, monkeypatch, compiled_tier, op_type, value, raised, words
):
    monkeypatch.setattr(driver, "flatten", lambda _: {}["our own fault"])
    with pytest.raises(raised, match=words):
        prepared(tmp_path, op_type, value)()

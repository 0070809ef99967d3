"""`inspect`, `compile` and `run` on models that need the host."""

import gzip
import json
import shlex
import shutil
import struct
from xml.etree import ElementTree

import numpy as np
import pytest
from support.graph_defs import Graph

from tfbridge.formats.checkpoint.checksum import checksum_bytes

ODD_NAME = 'a"] <b>&amp;\\N\x1b[2J'


@pytest.fixture
def model(tmp_path):
    """As in TensorFlow 2, the work is inside a function."""
    g = Graph()
    f = g.function("serve", text=object)
    column = f.op("Reshape", f.op("StringToNumber", "text", name="parse"), f.constant([-1, 1]))
    y = f.op("MatMul", column, f.constant([[2.0]]), name="double")
    f.returns(y, f.op("AsString", y, precision=0, name="spell"))
    text = g.placeholder("text", object, (None,))
    y, spelled = g.op("StatefulPartitionedCall", [text], f=f, Tout=[np.float32, object])
    g.signature({"text": text}, {"y": y, ODD_NAME: spelled})
    g.signature({"text": text}, {"same": text}, "echo")
    return g.save(tmp_path / "model")


def records(*items):
    lengths = [struct.pack("<Q", len(each)) for each in items]
    parts = (part for pair in zip(lengths, items, strict=True) for part in pair)
    return b"".join(part + checksum_bytes(part) for part in parts)


def test_inspect_says_what_runs_where(command, model):
    facts = json.loads(command("inspect", model, "--json").out)["signatures"]["serving_default"]
    assert facts["clusters"]["cluster0"]["MatMul"] == 1
    assert {"op": "AsString", "reason": "works on strings", "nodes": ["spell"]} in facts["host"]
    out = command("inspect", model, "-v").out
    assert "StringToNumber (1): parse" in out and "\x1b" not in out


@pytest.mark.skipif(not shutil.which("dot"), reason="needs Graphviz")
def test_names_stay_text_in_a_drawing(command, model, tmp_path):
    assert command("inspect", model, "--graph", tmp_path / "g.svg").status == 0
    texts = list(ElementTree.parse(tmp_path / "g.svg").getroot().itertext())
    assert {"XLA: cluster0", "parse", ODD_NAME.replace("\x1b", "\\x1b")} <= set(texts)


def test_compile_suggests_a_cut_that_works(command, model, tmp_path):
    refusal = command("compile", model, "-o", tmp_path / "core.mlir").err
    assert "tf.StringToNumber (1)" in refusal and "tf.AsString (1)" in refusal
    cut = shlex.split(refusal.partition("that has none:")[2].splitlines()[0])
    assert cut == ["--inputs", "Reshape:0", "--outputs", "double:0"]
    assert (
        command("compile", model, *cut, "--shape", "3,1", "-o", tmp_path / "core.mlir").status == 0
    )
    assert "tensor<3x1xf32>" in (tmp_path / "core.mlir").read_text()


def test_a_cut_must_be_closed(command, model):
    outcome = command("run", model, "--inputs", "spell:0", "--outputs", "double:0")
    assert "also depend on the input 'text'" in outcome.err


@pytest.mark.parametrize(
    ("request_", "answer"),
    [
        ({"instances": ["1"]}, {"predictions": [{"y": [2], ODD_NAME: ["2"]}]}),
        (
            {"instances": [{"text": {"b64": "NA=="}}]},
            {"predictions": [{"y": [8], ODD_NAME: ["8"]}]},
        ),
        ({"inputs": {"text": ["0.05"]}}, {"outputs": {"y": [[0.1]], ODD_NAME: [["0"]]}}),
        (
            {"signature_name": "echo", "inputs": ["é", {"b64": "/w=="}]},
            {"outputs": ["é", {"b64": "/w=="}]},
        ),
    ],
)
def test_run_answers_as_tensorflow_serving(command, model, request_, answer):
    out = command("run", model, "--input", "-", "--json", stdin=json.dumps(request_)).out
    assert json.loads(out) == answer


@pytest.mark.parametrize("pack", [bytes, gzip.compress])
def test_run_takes_records(command, model, tmp_path, pack):
    (tmp_path / "in").write_bytes(pack(records(b"one", b"")))
    options = "--signature", "echo", "-o", tmp_path / "out.json"
    assert command("run", model, "--input", f"text={tmp_path / 'in'}", *options).status == 0
    assert json.loads((tmp_path / "out.json").read_text()) == {"outputs": ["one", ""]}


@pytest.mark.parametrize(
    ("contents", "words"),
    [
        (records(b"1", b"2")[:-2], "cut short in record 2"),
        (b'{"instances": [', "not valid JSON"),
        (b'{"rows": []}', 'either "instances" or "inputs"'),
        (b'{"instances": [{"text": "1"}, {"other": "2"}]}', "instance 1"),
        (b'{"inputs": [{"b64": "!"}]}', "not base64"),
        (b'{"inputs": [1]}', "must be string[?]"),
        (b'["one"]', "parse: error"),
    ],
)
def test_bad_inputs(command, model, contents, words):
    outcome = command("run", model, "--input", "-", stdin=contents)
    assert outcome.status == 1 and words in outcome.err

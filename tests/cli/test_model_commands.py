import io
import itertools
import json
import subprocess
import sys
from pathlib import Path

import jax
import numpy as np
import pytest
import safetensors.numpy
from jax.extend.mlir.dialects import stablehlo
from support.graph_defs import Graph, linear_model

import tfbridge
from tfbridge.cli.array_files import read_array

EXAMPLE = Path(__file__).parents[2] / "examples" / "shapes"


@pytest.fixture
def model(tmp_path):
    return linear_model().save(tmp_path / "my modèl")


@pytest.fixture
def x(tmp_path):
    np.save(tmp_path / "x.npy", np.float32([[1, 1]]))
    return tmp_path / "x.npy"


def execute(program, *arguments):
    backend = jax.extend.backend.get_backend()
    executable = backend.compile_and_load(program, backend.local_devices()[:1])
    return [np.asarray(each) for each in executable.execute(list(map(jax.device_put, arguments)))]


def test_inspect(command, model):
    out = command("inspect", model, "-v").out
    assert "input   x  float32[?, 2]" in out and "2 variables, 6 elements" in out
    facts = json.loads(command("inspect", model, "--json").out)
    signature = facts["signatures"]["serving_default"]
    assert signature["inputs"]["x"]["shape"] == [None, 2]
    assert (signature["ops"]["MatMul"], signature["unsupported"]) == (1, [])
    assert facts["variables"]["w"] == {"dtype": "float32", "shape": [2, 2], "trainable": False}


def test_run_writes_or_shows_the_outputs(command, model, x, tmp_path):
    assert command("run", model, "--input", f"x={x}", "-o", tmp_path / "y.npz").status == 0
    assert np.load(tmp_path / "y.npz")["y"].tolist() == [[14, 26]]
    assert command("run", model, "--input", x).out == "y: float32[1, 2]\n  [[14. 26.]]\n"


def test_run_finds_the_ends_of_a_bare_graph(command, x, tmp_path):
    g = Graph()
    g.op("Neg", g.op("AddV2", g.placeholder("x"), g.constant(1.0), name="sum"), name="y")
    path = g.write(tmp_path / "g.pbtxt")
    assert "y:0: float32[1, 2]\n  [[-2. -2.]]" in command("run", path, "--input", f"x={x}").out
    assert "[[2. 2.]]" in command("run", path, "--input", x, "--outputs", "sum:0").out


@pytest.mark.parametrize(
    ("array", "flags", "words"),
    [
        (np.ones((1, 2), "f"), ["--signature", "serve"], "it has serving_default"),
        (np.ones((1, 2), "f"), ["--input", "z=z.npy"], "no input 'z'; the inputs are x"),
        (np.ones((1, 3), "f"), [], "must be float32[?, 2], but is float32[1, 3]"),
        (np.ones((1, 2), "i"), [], "must be float32[?, 2], but is int32[1, 2]"),
        (np.array([{}], object), [], "holds Python objects"),
        (np.ones((1, 2), "f"), ["--device", "tpu"], "no tpu device"),
    ],
)
def test_run_says_what_is_wrong_and_writes_nothing(command, model, x, array, flags, words):
    np.save(x, array)
    status, _, err = command("run", model, "--input", f"x={x}", *flags, "-o", x.with_name("y.npz"))
    assert status == 1 and words in err
    assert not x.with_name("y.npz").exists()


def test_a_cut_array_file_is_named(command, model, x):
    x.write_bytes(x.read_bytes()[:-3])
    assert f"{x} is damaged" in command("run", model, "--input", x).err


@pytest.mark.parametrize("save", [np.save, np.savez, np.savez_compressed])
def test_any_damage_to_an_array_file_is_an_error(tmp_path, save):
    save(buffer := io.BytesIO(), np.float32([[1, 1]]))
    refused, path = 0, tmp_path / "damaged"
    for place, mask in itertools.product(range(buffer.tell()), (0x01, 0x80, 0x5A)):
        data = bytearray(buffer.getvalue())
        data[place] ^= mask
        path.write_bytes(data)
        try:
            read_array(str(path), "x")
        except tfbridge.Error as error:
            assert str(path) in str(error)
            refused += 1
    assert refused > 100


def test_text_that_cannot_be_encoded_is_refused(command, tmp_path):
    g = Graph()
    g.op("StringStrip", g.placeholder("x", object), name="y")
    status, _, err = command("run", g.write(tmp_path / "g.pb"), "--input=-", stdin=r'["\ud800"]')
    assert status == 1 and "UTF-8 cannot hold" in err


def test_compile_does_not_write_over_a_folder(command, model, tmp_path):
    assert "-o names the program" in command("compile", model, "-o", ".").err
    assert "a folder has that name" in command("compile", model, "--shape=1,2", "-o", model).err


def test_progress_shows_on_a_terminal_only(command, model, x, monkeypatch):
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    assert "running graph passes" in command("run", model, "--input", x).err
    monkeypatch.setattr(sys.stderr, "isatty", lambda: False)
    assert command("run", model, "--input", x).err == ""


def test_compile_embeds_weights_and_names_both_ends(command, model, tmp_path):
    assert command("compile", model, "--shape", "x=1,2", "-o", tmp_path / "m.mlir").status == 0
    text = (tmp_path / "m.mlir").read_text()
    assert 'tfbridge.name = "x"' in text and 'tfbridge.name = "y"' in text and "tf." not in text
    assert execute(text, np.float32([[1, 1]]))[0].tolist() == [[14, 26]]


def test_compile_writes_an_artifact_of_the_version_asked(command, model, tmp_path):
    path = tmp_path / "m.mlirbc"
    command("compile", model, "--shape", "1,2", "--target-version", "1.5.0", "-o", path)
    assert b"StableHLO_v1.5.0" in path.read_bytes()[:40]
    program = stablehlo.deserialize_portable_artifact_str(path.read_bytes())
    assert execute(program, np.float32([[1, 1]]))[0].tolist() == [[14, 26]]


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        (["--shape", "x=1,3"], "has the shape [?, 2], not [1, 3]"),
        (["--shape", "x=1,2", "--target-version", "99.0.0"], "this jaxlib writes versions"),
        (["--shape", "x=1,2", "--target-version", "new"], "such as 1.9.0"),
    ],
)
def test_compile_refuses_and_writes_nothing(command, model, tmp_path, flags, words):
    status, _, err = command("compile", model, *flags, "-o", tmp_path / "m.mlir")
    assert status == 1 and words in err
    assert list(tmp_path.iterdir()) == [model]


def test_compile_exports_state_and_its_checks(command, tmp_path):
    g = Graph()
    table, total = g.constant([1.0, 10.0]), g.variable("total", np.float32(5))
    picked = g.op("GatherV2", table, g.placeholder("i", np.int32, ()), g.constant(0), name="pick")
    added = g.op("AssignAddVariableOp", total, picked)
    g.signature({"i": "i:0"}, {"y": g.op("ReadVariableOp", total, dtype="f", after=[added])})
    command("compile", g.save(tmp_path / "m"), "-o", tmp_path / "m.mlir")
    text, state = (
        (tmp_path / "m.mlir").read_text(),
        safetensors.numpy.load_file(tmp_path / "m.safetensors"),
    )
    assert "tf.aliasing_output = 1" in text and list(state) == ["00000/total"]
    assert [each.item() for each in execute(text, np.int32(1), *state.values())] == [15, 15]
    y, total = execute(text, np.int32(2), *state.values())
    assert np.isnan(y) and total == 5


def test_the_example_runs_with_jax_alone(command, tmp_path):
    program = tmp_path / "shapes.mlir"
    command(
        "compile",
        EXAMPLE / "model",
        "--shape",
        "6,20,20,1",
        "--weights",
        "safetensors",
        "-o",
        program,
    )
    script = [
        EXAMPLE / "run_exported.py",
        program,
        EXAMPLE / "images.npy",
        EXAMPLE / "expected.npy",
    ]
    done = subprocess.run([sys.executable, *script], capture_output=True, text=True, check=True)
    assert "[0 1 2 0 1 2]" in done.stdout


def test_bench_reports_start_latency_and_kernels(command):
    status, out, _ = command(
        "bench", EXAMPLE / "model", "--shape", "2,20,20,1", "--seconds", "0", "--tier", "compiled"
    )
    assert status == 0 and "input image: [2, 20, 20, 1]" in out
    assert all(word in out for word in ("running graph passes", "over 5 calls", "p99", "fusion"))


def test_bench_takes_ranges_and_shows_the_tiers(command, model):
    status, out, _ = command("bench", model, "--shape", "x=1-9/2,2", "--seconds", "0")
    assert status == 0 and "5 calls" in out and "the general tier, as its shapes" in out
    assert "the costliest ops" in out
    assert "or ranges" in command("bench", model, "--shape", "x=9-1,2").err


def test_inspect_shows_the_routes(command, model):
    out = command("inspect", model, "-v").out
    assert "new shapes: the general tier" in out and "hot shapes: one XLA program" in out


def test_version(command):
    assert command("--version") == (0, f"tfbridge {tfbridge.__version__}\n", "")

"""The microkernels as `load` uses them in the general tier."""

import subprocess
import sys

import numpy as np
import pytest
from support.general import NATIVE, needs_microkernels
from support.graph_defs import Graph
from support.tuning import normal, weight

import tfbridge
from tfbridge.microkernels import prebuilt
from tfbridge.microkernels.interface import INSTRUCTION_SETS, LAUNCH
from tfbridge.runtime import general
from tfbridge.runtime.routing import History, Strategy
from tfbridge.runtime.tiering import Audit

pytestmark = needs_microkernels


def dense_model(folder, weights):
    g = Graph()
    x = g.placeholder("x", np.float32, (None, len(weights)))
    g.signature({"x": x}, {"y": g.op("Softmax", g.op("MatMul", x, weight(g, weights)))})
    return g.save(folder)


def modules_after_a_call(path, width, object_files="nowhere"):
    script = f"""if True:
        import pathlib, sys, numpy, tfbridge
        from tfbridge.microkernels import prebuilt
        prebuilt.FOLDER = pathlib.Path({str(object_files)!r})
        serve = tfbridge.load({str(path)!r}).signatures["serving_default"]
        assert numpy.allclose(serve(x=numpy.ones((3, {width}), "f"))["y"].sum(1), 1)
        print(*sys.modules)
    """
    return set(subprocess.check_output([sys.executable, "-c", script], text=True).split())


def test_a_warm_start_compiles_nothing(tmp_path, monkeypatch):
    monkeypatch.setenv("TFBRIDGE_CACHE_DIR", str(tmp_path / "cache"))
    path = dense_model(tmp_path / "model", normal(400, 400))
    compilers = {"tfbridge.microkernels.code", "tfbridge.passes.cpu"}
    assert compilers <= modules_after_a_call(path, 400)
    assert not (compilers | {"jax", "llvmlite.binding"}) & modules_after_a_call(path, 400)


def test_a_first_run_takes_the_object_files_of_the_package(tmp_path):
    from tfbridge.microkernels.code.compiling import object_file

    for symbol in (LAUNCH, "layer", "fusion"):
        code = object_file(symbol, NATIVE, INSTRUCTION_SETS[NATIVE])
        (tmp_path / prebuilt.file_name(symbol, NATIVE)).write_bytes(code)
    path = dense_model(tmp_path / "model", normal(400, 400))
    assert "llvmlite" not in modules_after_a_call(path, 400, tmp_path)


def test_a_small_model_never_loads_llvm(tmp_path):
    assert "llvmlite" not in modules_after_a_call(dense_model(tmp_path, normal(8, 8)), 8)


def test_the_tiers_share_packed_weights(tmp_path):
    serve = tfbridge.load(dense_model(tmp_path, normal(400, 400))).signatures["serving_default"]
    x, held = normal(40, 400) / 20, serve.function.compiled.context.weights._on_host
    first, packed = serve(x=x)["y"], set(held)
    serve.warm_up(x=x)
    np.testing.assert_allclose(serve(x=x)["y"], first, rtol=1e-4)
    assert set(held) == packed


def test_a_loop_body_is_fused(tmp_path, monkeypatch):
    planned, runner_for = [], general.runner_for
    monkeypatch.setattr(
        general, "runner_for", lambda op, machine: planned.append(op) or runner_for(op, machine)
    )
    g, weights, dtypes = Graph(), normal(70, 140) / 8, {"n": np.int32, "h": "f", "w": "f"}
    test, body = g.function("test", **dtypes), g.function("body", **dtypes)
    test.returns(test.op("Less", "n", test.constant(3)))
    gate, new = body.op("Split", body.constant(1), body.op("MatMul", "h", "w"), num_split=2)
    state = body.op("Mul", body.op("Sigmoid", gate), body.op("Tanh", new))
    body.returns(body.op("AddV2", "n", body.constant(1)), state, "w")
    x = g.placeholder("x", np.float32, (None, 70))
    _, y, _ = g.op("While", [g.constant(0), x, weight(g, weights)], cond=test, body=body)
    g.signature({"x": x}, {"y": y})
    serve = tfbridge.load(g.save(tmp_path), tier="general").signatures["serving_default"]
    for rows in (1, 9):
        expected = given = normal(rows, 70)
        for _ in range(3):
            gate, new = np.split(expected @ weights, 2, axis=1)
            expected = np.tanh(new) / (1 + np.exp(-gate))
        np.testing.assert_allclose(serve(x=given)["y"], expected, atol=1e-5)
    assert [op.name for op in planned] == ["tfbridge.layer", "tfbridge.fusion"]


@pytest.mark.parametrize("verdict", [History.HOT, History.NO_GAIN])
def test_a_program_from_warm_up_must_beat_the_general_tier(tmp_path, monkeypatch, verdict):
    tiers = []

    def after(audit, seconds, was_compiled):
        tiers.append(was_compiled)
        return None if was_compiled else verdict

    monkeypatch.setattr(Audit, "is_due", property(lambda _: len(tiers) > 1))
    monkeypatch.setattr(Audit, "after", after)
    serve = tfbridge.load(dense_model(tmp_path, normal(400, 400))).signatures["serving_default"]
    serve.warm_up(x=(x := normal(4, 400) / 20))
    answers = [serve(x=x)["y"] for _ in range(5)]
    np.testing.assert_allclose(answers, [answers[0]] * 5, rtol=1e-4)
    assert tiers == [True, True, False]
    assert (serve.function.route([x]).strategy is Strategy.COMPILED) == (verdict is History.HOT)

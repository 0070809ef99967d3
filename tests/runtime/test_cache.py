import os

import numpy as np
import pytest
from support.graph_defs import Graph, linear_model

import tfbridge
from tfbridge.compiler.progress import PROGRESS
from tfbridge.runtime.cache import DiskCache, Entry

pytestmark = pytest.mark.usefixtures("each_tier")


def call(path, x=((1, 1),), **options):
    """The answer of a freshly loaded model, and whether anything was imported or compiled."""
    stages = []
    with PROGRESS.provided(stages.append):
        y = tfbridge.load(path, **options).signatures["serving_default"](x=x)["y"]
    return y.tolist(), "importing the graph" in stages


@pytest.fixture
def model(tmp_path):
    return linear_model().save(tmp_path / "model")


def test_a_hit_skips_import_passes_and_compilation(model):
    assert [call(model), call(model)] == [([[14, 26]], True), ([[14, 26]], False)]


def test_options_are_part_of_the_key_and_so_are_a_programs_shapes(model, each_tier):
    call(model)
    assert call(model, x=np.ones((2, 2)))[1] == (each_tier == "compiled")
    assert call(model, checks=False)[1]


def test_new_weights_reuse_the_program_and_give_their_own_answer(model):
    call(model)
    retrained = linear_model()
    retrained.checkpoint["model/b"] = np.float32([0, 0])
    assert call(retrained.save(model)) == ([[4, 6]], False)


def test_a_frozen_graphs_weights_come_back_with_the_program(tmp_path):
    g, weights = Graph(), np.arange(4000, dtype="f").reshape(2, -1)
    x = g.placeholder("x")
    g.signature({"x": x}, {"y": g.op("MatMul", x, g.constant(weights))})
    path, expected = g.save(tmp_path), [weights.sum(0).tolist()]
    assert [call(path), call(path)] == [(expected, True), (expected, False)]


@pytest.mark.parametrize(
    "damage", [lambda d: d[:10], lambda d: d[:-1], lambda d: d[:-1] + bytes([d[-1] ^ 1])]
)
def test_a_damaged_entry_is_rebuilt(model, private_cache, damage):
    call(model)
    for entry in private_cache.iterdir():
        entry.write_bytes(damage(entry.read_bytes()))
    assert [call(model), call(model)] == [([[14, 26]], True), ([[14, 26]], False)]


def test_an_entry_that_others_could_write_is_not_run(private_cache):
    DiskCache().put("key", Entry(1, [b"code"]))
    assert DiskCache().get("key") == Entry(1, [b"code"])
    next(private_cache.iterdir()).chmod(0o666)
    assert DiskCache().get("key") is None


def test_a_cache_that_cannot_be_written_does_no_harm(model, tmp_path, monkeypatch):
    (tmp_path / "file").touch()
    monkeypatch.setenv("TFBRIDGE_CACHE_DIR", str(tmp_path / "file" / "cache"))
    assert call(model) == ([[14, 26]], True)


def test_the_least_recently_used_entries_go(private_cache, monkeypatch):
    monkeypatch.setenv("TFBRIDGE_CACHE_MB", "1")
    cache, entry = DiskCache(), Entry(None, [bytes(400_000)])
    for age, key in enumerate("ab"):
        cache.put(key, entry)
        os.utime(private_cache / f"{key}.entry", (age, age))
    cache.get("a")
    cache.put("c", entry)
    assert sorted(path.stem for path in private_cache.iterdir()) == ["a", "c"]


def test_a_cache_that_root_built_serves_others(private_cache, monkeypatch, caplog):
    monkeypatch.setattr("tfbridge.runtime.cache._ROOT", os.getuid())
    DiskCache().put("key", Entry(1, [b"code"]))
    assert next(private_cache.iterdir()).stat().st_mode & 0o077 == 0o044
    monkeypatch.setattr(os, "getuid", lambda: 54321)
    assert DiskCache().get("key") == Entry(1, [b"code"])
    monkeypatch.setattr("tfbridge.runtime.cache._ROOT", 12345)
    assert DiskCache().get("key") is DiskCache().get("key") is None
    assert caplog.text.count(f"{private_cache} is passed over") == 1


def test_a_users_kernel_turns_the_cache_off_only_where_it_is_used(model, tmp_path, monkeypatch):
    monkeypatch.setattr("tfbridge.kernels.user_registry._kernels", {})
    call(model)
    g = Graph()
    x = g.placeholder("x")
    g.signature({"x": x}, {"y": g.op("Sin", x)})
    user = g.save(tmp_path / "user")
    tfbridge.kernel("Unrelated")(lambda x: x)
    call(model)
    assert call(model) == ([[14, 26]], False)
    for gain in (2, 3):
        tfbridge.kernel("Sin")(lambda x, gain=gain: x * gain)
        assert call(user) == ([[gain, gain]], True)

"""Preparing weights: on several threads, a slab at a time, and while they are being written."""

import threading

import numpy as np
import pytest
from support.graph_defs import Graph

import tfbridge
from tfbridge.runtime import host_memory
from tfbridge.runtime.preparation import Preparation

SIZE = 384


def chain(count=4):
    """Products whose weights are large, and are all scaled by one small variable."""
    g, rng = Graph(), np.random.default_rng(0)
    y = x = g.placeholder("x", shape=(None, SIZE))
    scale = g.op("ReadVariableOp", g.variable("scale", np.float32(2)), dtype=np.float32)
    weights = [rng.normal(0, SIZE**-0.5, (SIZE, SIZE)).astype("f") for _ in range(count)]
    for number, value in enumerate(weights):
        read = g.op("ReadVariableOp", g.variable(f"w{number}", value), dtype=np.float32)
        y = g.op("MatMul", y, g.op("Mul", read, scale))
    g.signature({"x": x}, {"y": y})
    return g, weights


def check(model, weights, scale):
    x = np.linspace(-1, 1, SIZE, dtype="f")[None]
    expected = np.linalg.multi_dot([x, *[each * scale for each in weights]])
    found = model.signatures["serving_default"](x=x)["y"]
    np.testing.assert_allclose(found, expected, rtol=1e-3, atol=1e-3)


@pytest.mark.parametrize("threads", [1, 3])
def test_each_is_prepared_once_by_no_more_threads_than_allowed(load, monkeypatch, threads):
    (g, weights), compute, seen = chain(), Preparation.compute, []
    together = threading.Barrier(threads, timeout=60)

    def recording(self, key, *rest):
        seen.append((key, threading.get_ident()))
        if len(seen) <= threads:
            together.wait()
        return compute(self, key, *rest)

    monkeypatch.setattr(Preparation, "compute", recording)
    check(load(g, tier="general", threads=threads), weights, 2)
    assert len(seen) == len(dict(seen)) == len(weights)
    assert len(set(dict(seen).values())) == threads
    assert "tfbridge-weights" not in [each.name for each in threading.enumerate()]


def test_damage_that_another_thread_finds_is_reported(tmp_path):
    g, weights = chain()
    (shard,) = g.save(tmp_path / "model").glob("variables/*.data-*")
    data = bytearray(shard.read_bytes())
    data[data.index(weights[-1].tobytes()) + 1000] ^= 1
    shard.write_bytes(data)
    with pytest.raises(tfbridge.Error, match=r"w3.*fails its checksum"):
        check(tfbridge.load(tmp_path / "model", tier="general", threads=3), weights, 2)


def test_a_write_in_the_middle_leaves_nothing_stale(load, monkeypatch):
    (g, weights), compute = chain(), Preparation.compute
    model = load(g, tier="general", threads=1)

    def writing(self, *arguments):
        monkeypatch.setattr(Preparation, "compute", compute)
        result = compute(self, *arguments)
        model.variables["scale"] = 1
        return result

    monkeypatch.setattr(Preparation, "compute", writing)
    model.signatures["serving_default"].function.prepare_general()
    check(model, weights, 1)


def test_a_large_array_is_copied_in_slabs(monkeypatch):
    monkeypatch.setattr(host_memory, "_SLAB", 400)
    array, releases = np.arange(7 * 33, dtype="f").reshape(7, 33), []
    copy = host_memory.aligned_copy(array, lambda: releases.append(None))
    assert np.array_equal(copy, array) and len(releases) == 3
    assert copy.ctypes.data % host_memory.ALIGNMENT == 0 and not copy.flags.writeable

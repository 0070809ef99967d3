"""A model in a process that forks, is interrupted, runs out of memory, and exits."""

import os
import subprocess
import sys

import numpy as np
import pytest
from support.graph_defs import Graph, linear_model

import tfbridge
from tfbridge.runtime import threads

PRELUDE = """
import os, resource, signal, sys, threading, numpy as np, tfbridge
from tfbridge.runtime import background, tiering
def serving(**options): return tfbridge.load("model", **options).signatures["serving_default"]
def answer(serve, rows=1): return serve(x=np.ones((rows, 2), "f"))["y"][0].tolist()
"""


@pytest.fixture
def child(tmp_path):
    def run(graph, code, **environment):
        if not (tmp_path / "model").exists():
            graph.save(tmp_path / "model")
        command = [sys.executable, "-W", "ignore", "-c", PRELUDE + code]
        done = subprocess.run(command, cwd=tmp_path, env=os.environ | environment, timeout=100, capture_output=True, text=True)  # fmt: skip
        assert (done.returncode, done.stderr) == (0, "")

    return run


def test_a_cold_start_needs_no_jax_and_a_warm_one_no_pass(child):
    code = "assert answer(serving()) == [14, 26]; assert not {}"
    child(linear_model(), code.format("'jax' in sys.modules"))
    heavy = "[m for m in sys.modules if m.startswith(('jax', 'tfbridge.passes', 'tfbridge.legal'))]"
    child(linear_model(), code.format(heavy))


def test_a_plain_network_loads_few_families_of_kernels(child):
    rare = "('images', 'text', 'tokenizers', 'sparse', 'parsing', 'random', 'quantization')"
    code = f"answer(serving()); assert not [m for m in {rare} if 'tfbridge.kernels.numpy.' + m in sys.modules]"
    child(linear_model(), code, TFBRIDGE_CACHE_MB="0")


def test_a_forked_worker_answers_or_says_why_it_cannot(child):
    child(linear_model(), """
adaptive, pinned = serving(), serving(tier="compiled")
adaptive.warm_up(x=(1, 2)); answer(adaptive); answer(pinned)
if not os.fork():
    signal.alarm(60)
    assert answer(adaptive) == answer(adaptive, 2) == [14, 26]
    try: answer(pinned)
    except tfbridge.Unsupported as error: os._exit("spawn" not in str(error))
    os._exit(1)
assert os.wait()[1] == 0 and answer(pinned) == [14, 26]
""")  # fmt: skip


def test_a_fork_during_another_threads_write_sees_none_of_it(child):
    child(linear_model(), """
model, is_writing, may_end = tfbridge.load("model"), threading.Event(), threading.Event()
def write():
    with model.context.store.transaction:
        model.variables["b"] = np.float32([0, 0]); is_writing.set(); may_end.wait()
threading.Thread(target=write).start(); is_writing.wait()
if not os.fork():
    signal.alarm(60)
    os._exit(answer(model.signatures["serving_default"]) != [14, 26])
may_end.set()
assert os.wait()[1] == 0
""")  # fmt: skip


@pytest.mark.parametrize("size", [2, 5000], ids=["inline", "on XLA's thread"])
def test_control_c_ends_a_loop_and_leaves_the_model_usable(child, each_tier, size):
    g = Graph()
    x, calls = g.placeholder("x", np.float32, (None,)), g.variable("calls", np.float32(0))
    test, body = g.function("test", v=np.float32), g.function("body", v=np.float32)
    test.returns(test.op("Greater", test.op("Max", "v", test.constant(0)), test.constant(0.0)))
    body.returns(body.op("AddV2", body.op("Abs", body.op("Sin", "v")), body.constant(1.0)))
    count = g.op("AssignAddVariableOp", calls, g.constant(1.0))
    y = g.op("While", [x], cond=test, body=body, after=[count])
    g.signature({"x": x}, {"y": y[0] if isinstance(y, list) else y})
    child(g, f"""
model = tfbridge.load("model"); spin = model.signatures["serving_default"]
spin(x=np.zeros({size}, "f"))
signal.signal(signal.SIGALRM, signal.default_int_handler); signal.setitimer(0, 0.3)
try: spin(x=np.ones({size}, "f")); sys.exit(1)
except KeyboardInterrupt: spin(x=np.zeros({size}, "f"))
assert model.variables["calls"] == 2
""")  # fmt: skip


def test_variables_outlive_a_call_that_runs_out_of_memory(child, each_tier):
    g = Graph()
    x, total = g.placeholder("x", np.float32, (None, 1)), g.variable("total", np.float32(0))
    first = g.op("AssignAddVariableOp", total, g.constant(1.0))
    g.signature({"x": x}, {"y": g.op("MatMul", x, x, transpose_b=True, after=[first])})
    child(g, """
model = tfbridge.load("model"); step = model.signatures["serving_default"]
step(x=[[1]]); resource.setrlimit(resource.RLIMIT_AS, (24 << 30, 24 << 30))
try: step(x=np.ones((150_000, 1), "f")); sys.exit(1)
except tfbridge.Error: step(x=[[1]])
assert model.variables["total"] == 2
""")  # fmt: skip


def test_the_interpreter_exits_in_the_middle_of_a_compilation(child):
    child(linear_model(), """
import functools, hashlib, time
stuck = functools.partial(hashlib.pbkdf2_hmac, "sha512", b"", b"", 2**31 - 1)
background.submit(lambda: background.in_worker(stuck)); time.sleep(1)
""")  # fmt: skip


def test_jaxs_own_cache_does_not_poison_ours(child, tmp_path):
    jaxs = {"JAX_COMPILATION_CACHE_DIR": str(tmp_path / "jax"), "JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS": "0"}  # fmt: skip
    for ours in ("first", "second", "second"):
        code = "assert answer(serving(tier='compiled')) == [14, 26]"
        child(linear_model(), code, TFBRIDGE_CACHE_DIR=str(tmp_path / ours), **jaxs)


def test_a_call_with_no_outputs_is_done_with_the_callers_array(load, each_tier):
    g, batch = Graph(), np.zeros(1 << 21, "f")
    x, total = g.placeholder("x", np.float32, batch.shape), g.variable("total", np.float32(0))
    add = g.op("AssignAddVariableOp", total, g.op("Sum", g.op("Sin", x), g.constant(0)))
    model = load(g)
    for _ in range(5):
        batch[:] = 0
        model.prune([x], [], [add.partition(":")[0]])(batch)
        batch[:] = 1
    assert model.variables["total"] == 0


@pytest.mark.parametrize(
    ("line", "files", "expected"),
    [
        ("0::/a/b", {"a/cpu.max": "250000 100000", "a/b/cpu.max": "max 100000"}, 3),
        ("4:cpu,cpuacct:/", {"cpu,cpuacct/cpu.cfs_quota_us": "50000\n", "cpu,cpuacct/cpu.cfs_period_us": "100000\n"}, 1),
        ("0::/", {}, 16),
    ],
)  # fmt: skip
def test_the_default_threads_respect_a_quota(tmp_path, monkeypatch, line, files, expected):
    for name, text in {"own": line, **files}.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    monkeypatch.setattr(threads, "_CGROUPS", tmp_path)
    monkeypatch.setattr(threads, "_OWN_CGROUPS", tmp_path / "own")
    monkeypatch.setattr(threads, "usable_cores", lambda: 16)
    assert threads.default_threads() == expected


def test_blas_is_bounded_for_a_call_and_then_as_it_was():
    def counts():
        return [each["num_threads"] for each in threads._blas().info()]

    before = counts()
    with threads.blas_limited_to(1), threads.blas_limited_to(2):
        assert counts() == [1] * len(before)
    assert counts() == before


def test_a_copy_of_a_model_reads_its_own_assets(tmp_path):
    for folder, words in (("first", b"a\nb\n"), ("second", b"b\na\n")):
        g = Graph()
        table = g.op("HashTableV2", key_dtype=object, value_dtype=np.int64, shared_name="words")
        path = g.asset("words.txt", words)
        g.initializer(g.op("InitializeTableFromTextFileV2", table, path, key_index=-2, value_index=-1))  # fmt: skip
        found = g.op("LookupTableFindV2", table, g.constant("a"), g.constant(-1, np.int64))
        assert tfbridge.load(g.save(tmp_path / folder)).prune([], [found])() == [folder == "second"]


def test_importing_leaves_the_garbage_collector_as_it_was(child):
    child(linear_model(), """
import gc
gc.freeze()
answer(serving())
assert gc.isenabled() and gc.get_freeze_count() > 10_000
""")  # fmt: skip

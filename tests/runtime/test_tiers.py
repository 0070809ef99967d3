"""Moving between the general and the compiled tier."""

import gc
import logging
import threading
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from support.graph_defs import Graph, linear_model
from support.host import strings

import tfbridge
from tfbridge.compiler import driver
from tfbridge.compiler.progress import PROGRESS
from tfbridge.executor.planner import Executor
from tfbridge.runtime import background, tiering
from tfbridge.runtime.routing import History, Strategy


@pytest.fixture
def eager(monkeypatch):
    """A shape is hot at its second call, and its program always counts as a gain."""
    monkeypatch.setattr(tiering, "_FIXED_COST_S", 0)
    monkeypatch.setattr(tiering, "_COST_AN_OP_S", 0)
    monkeypatch.setattr(tiering.Ledger, "after_compiled", lambda *_: History.HOT)
    yield
    background.wait()


def strategy(signature, *arrays):
    return signature.function.route(arrays).strategy


def serving(load, graph, **options):
    return load(graph, **options).signatures["serving_default"]


def walk():
    """Each call adds its input and seeded noise to a variable, unless an index is out of range."""
    g = Graph()
    x, i = g.placeholder("x", np.float32, (None,)), g.placeholder("i", np.int32, ())
    total = g.variable("total", np.float32(0))
    noise = g.op("RandomUniform", g.op("Shape", x), dtype=np.float32, seed=1, seed2=2)
    step = g.op("AssignAddVariableOp", total, g.op("Sum", g.op("AddV2", x, noise), g.constant(0)))
    picked = g.op("GatherV2", x, i, g.constant(0), after=[step])
    value = g.op("ReadVariableOp", total, dtype=np.float32, after=[step])
    g.signature({"x": x, "i": i}, {"total": value, "picked": picked})
    return g


def test_a_new_shape_compiles_nothing(load, compilations):
    serve = serving(load, linear_model())
    for rows in range(1, 30):
        assert serve(x=np.ones((rows, 2), "f"))["y"].tolist() == [[14, 26]] * rows
    background.wait()
    assert not compilations and strategy(serve, np.ones((1, 2), "f")) is Strategy.GENERAL


def test_state_and_random_streams_go_on_across_a_switch_of_tier(load, eager, compilations):
    x, i = np.float32([1, 2, 3]), np.int32(0)
    pinned, adaptive = serving(load, walk(), tier="general"), serving(load, walk())
    strategies = []
    for _ in range(5):
        strategies.append(strategy(adaptive, np.asarray(i), x))
        np.testing.assert_allclose(adaptive(x=x, i=i)["total"], pinned(x=x, i=i)["total"], 1e-6)
        background.wait()
    assert strategies == [Strategy.GENERAL] * 2 + [Strategy.COMPILED] * 3
    np.testing.assert_allclose(adaptive(x=x[:2], i=i)["total"], pinned(x=x[:2], i=i)["total"], 1e-6)
    assert strategy(pinned, np.asarray(i), x) is Strategy.GENERAL
    assert not compilations, "the compiler has a process of its own"


def test_a_failed_call_changes_neither_variables_nor_streams(load, each_tier):
    failing, clean = serving(load, walk()), serving(load, walk())
    with pytest.raises(tfbridge.InvalidInput, match=r"'tf.GatherV2'.*index 5"):
        failing(x=[1, 2], i=5)
    assert failing(x=[1, 2], i=0)["total"] == clean(x=[1, 2], i=0)["total"]


def test_eight_threads_with_mixed_shapes_during_compilations(load, eager):
    serve, is_done = serving(load, linear_model()), threading.Event()

    def keep_calling(seed):
        random = np.random.default_rng(seed)
        while not is_done.wait(0.002):
            x = random.integers(0, 9, (random.integers(1, 5), 2)).astype("f")
            assert (serve(x=x)["y"] == x @ np.float32([[1, 2], [3, 4]]) + [10, 20]).all()

    with ThreadPoolExecutor(8) as pool:
        callers = [pool.submit(keep_calling, seed) for seed in range(8)]
        for rows in range(1, 5):
            for _ in range(3):
                serve(x=np.ones((rows, 2), "f"))
        background.wait()
        is_done.set()
    assert [each.result() for each in callers] == [None] * 8
    assert {strategy(serve, np.ones((n, 2), "f")) for n in range(1, 5)} == {Strategy.COMPILED}


def test_known_shapes_do_not_wait_for_a_compilation(load):
    serve = serving(load, linear_model(), tier="compiled")
    serve(x=np.ones((1, 2), "f"))

    def call_meanwhile(stage):
        if stage == "compiling with XLA":
            answers.append(pool.submit(serve, x=np.ones((1, 2), "f")).result(30)["y"].tolist())

    answers = []
    with ThreadPoolExecutor(1) as pool, PROGRESS.provided(call_meanwhile):
        serve(x=np.ones((2, 2), "f"))
    assert answers == [[[14, 26]]]


def test_calls_that_only_read_overlap_though_they_have_host_ops(load, each_tier, monkeypatch):
    g = Graph()
    text = g.placeholder("text", object, (None,))
    g.signature({"text": text}, {"y": g.op("StringLength", text)})
    serve, both = serving(load, g), threading.Barrier(2, timeout=30)
    serve(text=["a"])
    run = Executor.run
    monkeypatch.setattr(Executor, "run", lambda *given: (both.wait(), run(*given))[1])
    with ThreadPoolExecutor(2) as pool:
        assert [y["y"].item() for y in pool.map(serve, [["ab"], ["abc"]])] == [2, 3]


def test_the_clusters_of_a_host_model_are_compiled_once_hot(load, eager):
    g = Graph()
    text = g.placeholder("text", object, (None, 2))
    weights = g.op("ReadVariableOp", g.variable("w", np.float32([[1, 2], [3, 4]])), dtype="f")
    g.signature({"text": text}, {"y": g.op("MatMul", g.op("StringToNumber", text), weights)})
    serve, request = serving(load, g), strings([["1", "1"]])
    for _ in range(6):
        assert serve(text=request)["y"].tolist() == [[4, 6]]
        background.wait()
    route = serve.function.route([request])
    assert route.strategy is Strategy.PARTITIONED and "StringToNumber" in route.reason
    (cluster,) = serve.function._divided[Strategy.PARTITIONED]._typed
    assert cluster.route([np.ones((1, 2), "f")]).strategy is Strategy.COMPILED


def test_calls_that_are_quicker_than_xla_can_be_stay_as_they_are(load, eager, compilations, monkeypatch):  # fmt: skip
    monkeypatch.setattr("tfbridge.runtime.tiering._XLA_CALL_S", float("inf"))
    monkeypatch.setattr("tfbridge.runtime.tiering._QUICK_CALLS", 2)
    serve, x = serving(load, linear_model()), np.ones((1, 2), "f")
    for _ in range(5):
        assert serve(x=x)["y"].tolist() == [[14, 26]]
    background.wait()
    assert not compilations and strategy(serve, x) is Strategy.GENERAL


def test_warm_up_compiles_at_once(load, compilations):
    serve = serving(load, linear_model())
    serve.warm_up(x=(3, 2))
    assert len(compilations) == 1 and strategy(serve, np.ones((3, 2), "f")) is Strategy.COMPILED


def test_a_variable_may_change_its_shape_under_the_general_tier(load):
    g = Graph()
    v, new = g.variable("v", np.float32([1, 2])), g.placeholder("new", np.float32, None)
    assign = g.op("AssignVariableOp", v, new)
    size = g.op("Size", g.op("ReadVariableOp", v, dtype=np.float32))
    model = load(g, tier="general")
    assert model.prune([], [size])() == [2]
    model.prune([new], [], [assign.partition(":")[0]])([1, 2, 3])
    assert model.prune([], [size])() == [3]


def test_large_results_are_the_callers_own(load):
    g, ones = Graph(), np.ones(1 << 14, "f")
    x, v = g.placeholder("x", np.float32, (None,)), g.variable("v", ones)
    doubled = g.op("AddV2", x, x)
    fetches = [x, doubled, g.op("Identity", doubled), g.op("ReadVariableOp", v, dtype="f")]
    function = load(g, tier="general").prune([x], fetches)
    for number, result in enumerate(results := function(ones)):
        result += number
    assert [each[0] for each in (*results, ones, function(ones)[3])] == [1, 3, 4, 4, 1, 1]


def test_a_bug_in_a_pass_is_no_slow_path(load, monkeypatch):
    monkeypatch.setattr(driver, "flatten", lambda _: {}["a bug"])
    with pytest.raises(KeyError, match="a bug"):
        serving(load, linear_model()).warm_up(x=(1, 2))


def test_a_bug_in_the_background_is_logged_and_calls_go_on(load, eager, monkeypatch, caplog):
    monkeypatch.setattr(background, "in_worker", lambda _: {}["a bug"])
    serve = serving(load, linear_model())
    for _ in range(3):
        assert serve(x=[[1, 1]])["y"].tolist() == [[14, 26]]
        background.wait()
    assert [each.levelno for each in caplog.records] == [logging.ERROR]
    assert "a bug" in caplog.text


def test_memory_levels_off_over_many_shapes(load):
    g = Graph()
    x = g.placeholder("x", np.float32, (None,))
    g.signature({"x": x}, {"y": g.op("Sum", x, g.constant(0))})
    serve = serving(load, g)

    def held_after(sizes):
        for size in sizes:
            assert serve(x=np.ones(size, "f"))["y"] == size
        gc.collect()
        return tracemalloc.get_traced_memory()[0]

    serve(x=[1])
    tracemalloc.start()
    try:
        assert -held_after(range(2500)) + held_after(range(2500, 5000)) < 100_000
    finally:
        tracemalloc.stop()


def test_only_shapes_that_repeat_and_would_gain_become_hot():
    assert tiering.Ledger(ops=10).after_general(60, 0) is None
    wasteful, efficient = tiering.Ledger(ops=10), tiering.Ledger(ops=10)
    assert [wasteful.after_general(0.6, 0) for _ in range(4)] == [None, None, History.HOT, None]
    assert not any(efficient.after_general(1, 0.95) for _ in range(100))


def test_a_program_that_is_no_faster_is_given_up():
    ledger = tiering.Ledger(ops=10)
    ledger.after_general(1, 0)
    assert [ledger.after_compiled(2) for _ in range(8)] == [None] * 7 + [History.NO_GAIN]
    assert ledger.after_compiled(0.5) is History.HOT


@pytest.mark.parametrize(
    "options",
    [{"tier": "fast"}, {"threads": 0}, {"tier": "general", "host_fallback": False}],
)
def test_options_that_make_no_sense(load, options):
    with pytest.raises(tfbridge.InvalidInput, match=r"tier|threads"):
        load(linear_model(), **options)


def test_an_audit_keeps_the_faster_tier():
    def verdicts(general):
        audit = tiering.Audit()
        while not audit.is_due:
            assert audit.after(0.1, was_compiled=True) is None
        return [audit.after(each, was_compiled=False) for each in general]

    assert verdicts([0.5, 0.12, 0.09]) == [None, None, History.NO_GAIN]
    assert verdicts([0.5, 0.3]) == [None, History.HOT]
    assert verdicts([0.11] * 8) == [None] * 7 + [History.HOT]


def test_calls_give_way_only_while_the_background_thread_runs_python(load, monkeypatch):
    serve, pauses = serving(load, linear_model()), []
    monkeypatch.setattr(background.time, "sleep", pauses.append)
    started, finish = threading.Event(), threading.Event()
    background.submit(lambda: (started.set(), finish.wait()))
    started.wait()
    serve(x=np.ones((1, 2), "f"))
    finish.set()
    background.wait()
    serve(x=np.ones((1, 2), "f"))
    assert len(pauses) == 1


def test_scalar_results_are_the_callers_own(load):
    """Their kernel remembers them."""
    g = Graph()
    x, y = (g.placeholder(name, np.int32, ()) for name in "xy")
    g.signature({"x": x, "y": y}, {"sum": g.op("AddV2", x, y)})
    serve = serving(load, g, tier="general")
    serve(x=2**31 - 1, y=1)["sum"][...] = 0
    assert [serve(x=2**31 - 1, y=y)["sum"] for y in (1, -1)] == [-(2**31), 2**31 - 2]

import signal
import threading

import jax
import numpy as np
import pytest
from support.replicated import Replicated, compiled, loop

import tfbridge
from tfbridge.cli import main
from tfbridge.dialects import tf
from tfbridge.executor.programs import Programs
from tfbridge.runtime.replicas.transfers import Transfers

HOST = {"_xla_outside_compilation": "0"}


def with_digit(nodes, x, digit="1"):
    """Appends a digit to a number, by way of its text."""
    parts = [nodes.op("AsString", x, **HOST), nodes.constant(digit)]
    return nodes.op("StringToNumber", nodes.op("StringJoin", parts, **HOST), out_type=np.int32)


def load(folder, compute, replicas=1, cores=1, dtype=np.int32, **options):
    g = Replicated()
    x = g.placeholder("x", dtype, (None,))
    with g.computation(replicas, cores):
        y = compute(g, g.sharded(g.share(x), "{devices=[2]0,1}") if cores > 1 else g.share(x))
    return g.load(folder, {"x": x}, {"y": g.each(y)}, **options)


def before_each_answer(monkeypatch, action):
    answerer = Transfers._answerer

    def watched(*arguments):
        answer = answerer(*arguments)
        return lambda *given: action() or answer(*given)

    monkeypatch.setattr(Transfers, "_answerer", watched)


@pytest.mark.parametrize("replicas", [1, 2])
def test_it_compiles_once_whatever_the_caller_does_with_jax(tmp_path, caplog, replicas):
    _, signature = load(tmp_path, lambda g, x: g.op("Neg", with_digit(g, g.op("Neg", x))), replicas)

    def check():
        assert signature([1, 2])["y"].ravel().tolist() == [11, 21]

    with jax.log_compiles():
        check()
        with jax.disable_jit():
            check()
        jax.eval_shape(check)
    assert caplog.text.count("XLA compilation of jit(main)") == 1


@pytest.mark.parametrize(("replicas", "cores"), [(1, 1), (2, 1), (1, 2), (2, 2)])
def test_the_host_runs_once_in_each_turn_of_each_replicas_loop(tmp_path, capfd, replicas, cores):
    def step(body, value):
        said = body.op("PrintV2", body.constant("turn"), **HOST)
        return with_digit(body, body.op("Neg", value, after=[said]))

    _, signature = load(tmp_path, lambda g, x: loop(g, g, 2, x, step, np.int32), replicas, cores)
    assert signature([1, 2, 3, 4])["y"].ravel().tolist() == [111, 211, 311, 411]
    assert capfd.readouterr().err.count("turn") == 2 * replicas
    text, devices = compiled(signature)
    assert "callback" in text
    assert devices == replicas * cores


@pytest.mark.parametrize("turns", [0, 3])
def test_a_turn_of_a_loop_calls_the_host_once(tmp_path, monkeypatch, turns):
    def step(body, value):
        return with_digit(body, body.op("Neg", value))

    calls = []
    before_each_answer(monkeypatch, lambda: calls.append(1))
    _, signature = load(tmp_path, lambda g, x: loop(g, g, turns, x, step, np.int32))
    assert signature([2])["y"].tolist() == [[-2111 if turns else 2]]
    assert turns <= len(calls) <= turns + 1


@pytest.mark.parametrize("dtype", [np.float64, np.int64, np.complex128, np.bool_, np.int8])
def test_every_dtype_comes_back_whole(tmp_path, dtype):
    def reverse(g, x):
        return g.op("ReverseV2", x, g.constant([0]), **HOST)

    x = (
        np.array([0, 1 / 3, 2**40 + 1])
        .astype(np.int64 if dtype == np.int8 else dtype)
        .astype(dtype)
    )
    np.testing.assert_array_equal(load(tmp_path, reverse, dtype=dtype)[1](x)["y"], [x[::-1]])


def test_the_host_may_compile_an_op_of_its_own(tmp_path):
    _, signature = load(tmp_path, lambda g, x: g.op("Lgamma", x, **HOST), 2, dtype=np.float32)
    np.testing.assert_allclose(signature([3, 4])["y"], np.log([[2], [6]]), 1e-5)


@pytest.mark.parametrize("checks", [True, False])
def test_a_fault_on_one_replicas_host_ends_the_call_and_writes_nothing(tmp_path, checks):
    g = Replicated()
    x, count = g.placeholder("x", np.int32, (2,)), g.variable("count", np.float32(0))

    def step(body, value):
        return body.op("CrossReplicaSum", with_digit(body, value), body.constant([[0, 1]]))

    with g.computation(2):
        counted = g.op("AssignAddVariableOp", count, g.constant(1.0))
        y = g.op("Identity", loop(g, g, 2, g.share(x), step, np.int32), after=[counted])
    model, signature = g.load(tmp_path, {"x": x}, {"y": g.each(y)}, checks=checks)
    with pytest.raises(tfbridge.Error, match="StringToNumber"):
        signature([1, 2_000_000_000])
    assert model.variables["count"] == 0
    assert signature([1, 2])["y"].tolist() == [[642], [642]]


def test_the_host_uses_a_table_that_an_initializer_fills(tmp_path):
    g = Replicated()
    table = g.op("HashTableV2", shared_name="t", key_dtype=tf.string, value_dtype=np.int64)
    pairs = g.constant(["1", "2"]), g.constant([10, 20], np.int64)
    g.initializer(g.op("LookupTableImportV2", table, *pairs))
    x = g.placeholder("x", np.int32, (2,))
    with g.computation(2):
        keys = g.op("AsString", g.share(x), **HOST)
        y = g.op("LookupTableFindV2", table, keys, g.constant(-1, np.int64), **HOST)
    assert g.load(tmp_path, {"x": x}, {"y": g.each(y)})[1]([2, 3])["y"].tolist() == [[20], [-1]]


def test_a_string_lasts_from_one_host_call_to_the_next(tmp_path):
    def compute(g, x):
        text = g.op("AsString", x, **HOST)
        twice = g.op("Mul", g.op("StringLength", text, **HOST), g.constant(2))
        joined = g.op("StringJoin", [text, g.op("AsString", twice, **HOST)], **HOST)
        return g.op("StringToNumber", joined, out_type=np.int32, **HOST)

    assert load(tmp_path, compute, 2)[1]([7, 123])["y"].tolist() == [[72], [1236]]


@pytest.mark.parametrize("replicas", [1, 2])
def test_strings_enter_and_leave_a_computation(tmp_path, replicas):
    def compute(g, x):
        return g.op("AsString", g.op("Neg", g.op("StringLength", x, **HOST)), **HOST)

    _, signature = load(tmp_path, compute, replicas, dtype=tf.string)
    assert signature([b"ab", b"c"])["y"].ravel().tolist() == [b"-2", b"-1"]


def amid_device_ops(g, x):
    return g.op("Neg", with_digit(g, g.op("Neg", x)))


def test_an_op_that_xla_cannot_compile_needs_no_mark(tmp_path):
    def compute(g, x):
        return g.op("Neg", g.op("StringLength", g.op("AsString", g.op("Neg", x))))

    assert load(tmp_path, compute, 2)[1]([7, 123])["y"].tolist() == [[-2], [-4]]


def test_the_host_runs_a_large_program_of_its_own_while_the_devices_wait(tmp_path):
    def compute(g, x):
        return g.op("Neg", g.op("Lgamma", g.op("Neg", x), **HOST))

    _, signature = load(tmp_path, compute, 4, dtype=np.float32)
    np.testing.assert_allclose(signature(np.full(1 << 20, -4.0))["y"], -np.log(6), 1e-5)


def test_a_check_that_fails_on_a_device_frees_the_hosts(tmp_path):
    def step(body, index):
        found = body.op("GatherV2", body.constant([0, 0, 0]), index, body.constant(0))
        return body.op("CrossReplicaSum", with_digit(body, found), body.constant([[0, 1]]))

    _, signature = load(tmp_path, lambda g, x: loop(g, g, 3, x, step, np.int32), 2)
    with pytest.raises(tfbridge.Error, match=r"GatherV2.* 7"):
        signature([0, 7])
    assert signature([0, 1])["y"].tolist() == [[2], [2]]


@pytest.mark.parametrize("replicas", [1, 2])
def test_ctrl_c_ends_a_loop_that_would_not(tmp_path, monkeypatch, replicas):
    """An only replica calls no host in its loop, so XLA's program itself must give up."""
    g = Replicated()
    x = g.placeholder("x", np.int32, (2,))
    test = g.function("test", value=np.int32)
    test.returns(test.op("Less", test.op("Sum", "value", test.constant(0)), test.constant(1)))
    body = g.function("body", value=np.int32)
    body.returns(body.op("Neg", with_digit(body, "value", "") if replicas > 1 else "value"))
    with g.computation(replicas):
        y = g.op("While", [g.share(x)], cond=test, body=body)
    with g.computation(replicas, name="other"):
        z = amid_device_ops(g, g.share(x))
    _, signature = g.load(tmp_path, {"x": x}, {"y": g.each(y), "z": g.each(z)})
    assert signature([5, 6])["y"].ravel().tolist() == [5, 6]
    execute, once = Programs.execute, threading.Lock()

    def interrupting(*arguments):
        if once.acquire(blocking=False):
            main_thread = threading.main_thread().ident
            threading.Timer(0.1, signal.pthread_kill, (main_thread, signal.SIGINT)).start()
        return execute(*arguments)

    monkeypatch.setattr(Programs, "execute", interrupting)
    with pytest.raises(KeyboardInterrupt):
        signature([0, 0])
    assert signature([5, 6])["y"].ravel().tolist() == [5, 6]


@pytest.mark.parametrize("turns", [0, 1 << 30])
def test_ctrl_c_during_a_call_of_the_host_stays_a_keyboard_interrupt(tmp_path, monkeypatch, turns):
    def step(body, value):
        return body.op("Neg", with_digit(body, body.op("Neg", value), ""))

    def compute(g, x):
        return loop(g, g, turns, x, step, np.int32) if turns else step(g, x)

    once = threading.Lock()

    def interrupt():
        if once.acquire(blocking=False):
            signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)

    before_each_answer(monkeypatch, interrupt)
    with pytest.raises(KeyboardInterrupt):
        load(tmp_path, compute)[1]([1])
    assert signal.getsignal(signal.SIGINT) is signal.default_int_handler


@pytest.mark.parametrize("compute", [with_digit, amid_device_ops])
def test_it_needs_host_fallback(tmp_path, compute):
    with pytest.raises(tfbridge.Error, match="host fallback"):
        load(tmp_path, compute, host_fallback=False)[1]([1])


def test_inspect_lists_it_and_compile_refuses_it(tmp_path, capsys):
    load(tmp_path, amid_device_ops)
    assert main(["inspect", "-v", str(tmp_path)]) == 0
    assert "is outside compilation" in capsys.readouterr().out
    assert main(["compile", str(tmp_path), "--shape", "x=2", "-o", str(tmp_path / "a.mlir")]) == 1
    assert "cannot be exported" in capsys.readouterr().err

"""Runs of microkernels, recorded and replayed."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from support import general
from support.general import Tuned
from support.tuning import normal

from tfbridge.microkernels.calls.recording import Tape

pytestmark = general.needs_microkernels
PLAIN = {"strides": (1,) * 4, "padding": "SAME"}


@pytest.fixture
def replays(monkeypatch):
    """The tapes that are played."""
    general.however_small(monkeypatch)
    monkeypatch.setattr("tfbridge.executor.segments._LONGEST_S", np.inf)
    played, play = [], Tape.__call__
    monkeypatch.setattr(Tape, "__call__", lambda tape, xs: played.append(tape) or play(tape, xs))
    return played


def network():
    first, second = normal(3, 3, 32, 32) / 16, normal(64, 5)

    def formula(op, x):
        y = op("ConcatV2", [op("Relu", op("Conv2D", x, first, **PLAIN)), x], 3)
        rows = op("Reshape", y, op("Pack", [op("GatherV2", op("Shape", x), 0, 0), -1, 64]))
        scores = op("Softmax", op("BatchMatMulV2", rows, second))
        return [op("Transpose", scores, (0, 2, 1)), op("Shape", scores), y]

    return Tuned(formula, [(None, None, None, 32)], general.NATIVE)


def test_each_layout_gets_a_tape_and_earlier_results_stay(replays):
    model = network()
    makers = [
        lambda: normal(1, 12, 14, 32),
        lambda: normal(2, 3, 1, 32),
        lambda: normal(2, 3, 1, 32)[::-1],
    ]
    inputs = [make() for _ in range(6) for make in makers]
    kept = [model.check_in_executor(x) for x in inputs]
    assert (len(replays), len(set(map(id, replays)))) == (9, 3)
    for x, results in zip(inputs, kept, strict=True):
        np.testing.assert_array_equal(results[2], model(x)[2])


def test_a_replay_that_meets_an_infinity_runs_again(replays):
    model, x = network(), normal(1, 12, 14, 32)
    for turn in range(6):
        x[0, 3, 3, 3] = np.inf if turn == 4 else 1
        model.check_in_executor(x)
    assert len(replays) == 3


def test_new_weights_get_new_tapes(replays):
    model, x = network(), normal(1, 2, 2, 32)
    for turn in range(10):
        if turn == 5:
            model._weights = [each * 2 for each in model._weights]
        model.check_in_executor(x)
    assert len(replays) == 4


def test_inputs_that_share_memory_are_not_confused(replays):
    def formula(op, x, y):
        return op("Softmax", op("MatMul", op("Sub", op("Exp", x), y), y))

    model, x, y = Tuned(formula, [(None, None)] * 2, general.NATIVE), normal(4, 4), normal(4, 4) + 1
    for turn in range(8):
        model.check_in_executor(x, x if turn < 4 else y)


def test_work_that_numpy_does_splits_a_segment(replays):
    weights = normal(6, 6)

    def formula(op, x):
        y = op("Softmax", op("BatchMatMulV2", x, weights))
        y = op("Reshape", op("Transpose", y, (1, 0, 2)), (-1, 6))
        return op("Softmax", op("MatMul", y, weights))

    model = Tuned(formula, [(None, None, 6)], general.NATIVE)
    for turn in range(8):
        model.check_in_executor(normal(2, 3, 6) * turn)
    assert len(set(map(id, replays))) == 2


def test_sizes_from_before_a_segment_tell_its_tapes_apart(replays):
    weights = normal(6, 6)

    def formula(op, x, other):
        count = op("Cast", op("Shape", other), DstT=general.ir.f32)
        y = op("MatMul", op("ReverseV2", x, (0,)), weights)
        return op("Softmax", op("Mul", y, count))

    model = Tuned(formula, [(None, 6), (None,)], general.NATIVE)
    for turn in range(12):
        model.check_in_executor(normal(2, 6), normal(1 + turn % 2))
    assert len(set(map(id, replays))) == 2


def test_threads_replay_one_tape_at_once(replays):
    model = network()
    with ThreadPoolExecutor(8) as callers:
        list(callers.map(model.check_in_executor, [normal(1, 12, 14, 32) * n for n in range(64)]))
    assert replays

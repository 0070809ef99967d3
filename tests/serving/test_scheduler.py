"""The queue, and the merging of calls."""

import asyncio
import threading

import numpy as np
import pytest
from support.graph_defs import Graph

import tfbridge
from tfbridge.runtime import background
from tfbridge.serving import scheduler as scheduling
from tfbridge.serving.config import Batching, Limits
from tfbridge.serving.endpoints import Endpoint
from tfbridge.serving.methods import Call
from tfbridge.serving.scheduler import Scheduler
from tfbridge.serving.status import Code


class Recorded(Endpoint):
    """Notes how many rows each run has."""

    def __call__(self, arrays):
        self.runs.append(len(arrays[0]))
        self.thread = threading.current_thread()
        return super().__call__(arrays)


@pytest.fixture
def endpoint(tmp_path):
    g = Graph()
    i = g.placeholder("i", np.int32)
    looked_up = g.op("GatherV2", g.constant([0, 10, 20, 30]), i, g.constant(0))
    count = g.variable("count", np.int32(0))
    add = g.op("AssignAddVariableOp", count, g.constant(1))
    outputs = {
        "lookup": looked_up,
        "mixes": g.op("Cumsum", i, g.constant(0)),
        "clips": g.op("Minimum", i, g.op("Min", g.op("AddV2", i, g.constant(5)), g.constant(0))),
        "reduces": g.op("Sum", i, g.constant(0)),
        "writes": g.op("Identity", i, after=[add]),
    }
    for name, tensor in outputs.items():
        g.signature({"i": i}, {"y": tensor}, name)
    model = tfbridge.load(g.save(tmp_path), tier="general")

    def made(name, proved=([0], [[0]])):
        found = Recorded(model, name, model.signatures[name].stored)
        found.runs = []
        for each in proved:
            found.keeps_rows_apart([np.int32(each)])
            background.wait()
        return found

    return made


def answers(endpoint, inputs, batching=Batching(), limits=Limits(), cancelled=()):  # noqa: B008
    """The first call takes the only worker, and the others arrive while it has it."""

    async def run():
        scheduler = Scheduler(1, limits, batching)
        calls = [Call(endpoint, [np.int32(each)]) for each in inputs]
        tasks = [asyncio.create_task(scheduler.run(call)) for call in calls]
        for number in cancelled:  # Once all have been queued, and before any has finished.
            asyncio.get_running_loop().call_soon(tasks[number].cancel)
        results = await asyncio.gather(*tasks, return_exceptions=True)
        assert scheduler.queued == 0
        return results

    return [r if isinstance(r, BaseException) else r["y"].tolist() for r in asyncio.run(run())]


def test_waiting_calls_of_one_shape_are_merged(endpoint):
    lookup = endpoint("lookup")
    got = answers(lookup, [[0], [1, 2], [[3]], [3], [1, 1]], Batching(3, allowed_sizes=(4,)))
    assert got == [[0], [10, 20], [[30]], [30], [10, 10]]
    assert lookup.runs == [1, 4, 1, 2]


def test_a_full_batch_does_not_wait(endpoint):
    lookup = endpoint("lookup")
    assert answers(lookup, [[1], [2]], Batching(2, timeout_seconds=9999)) == [[10], [20]]
    assert answers(lookup, [[1]], Batching(2, timeout_seconds=0.001)) == [[10]]


def test_a_bad_input_fails_its_caller_alone(endpoint):
    *good, bad, last = answers(endpoint("lookup"), [[0], [1], [2], [99], [3]])
    assert (good, last) == ([[0], [10], [20]], [30])
    assert isinstance(bad, tfbridge.InvalidInput)


def test_calls_that_write_are_never_merged(endpoint):
    assert answers(writes := endpoint("writes"), [[1], [2], [3]]) == [[1], [2], [3]]
    assert writes.runs == [1, 1, 1]


@pytest.mark.parametrize(("name", "want"), [("mixes", [[1], [2], [3]]), ("reduces", [1, 2, 3])])
def test_a_signature_that_mixes_rows_is_never_merged(endpoint, name, want):
    assert answers(found := endpoint(name), [[1], [2], [3]]) == want
    assert found.runs == [1, 1, 1]


def test_nor_is_one_that_mixes_them_only_for_some_values(endpoint):
    clips = endpoint("clips")
    for _ in range(8):
        assert answers(clips, [[1], [2], [3]]) == [[1], [2], [3]]
    assert answers(clips, [[1], [2], [30]]) == [[1], [2], [30]]


def test_calls_run_alone_and_do_not_wait_until_the_proof_is_made(endpoint, monkeypatch):
    lookup, proofs = endpoint("lookup", proved=()), []
    monkeypatch.setattr(background, "submit", proofs.append)
    assert answers(lookup, [[1], [2], [3]], Batching(timeout_seconds=9999)) == [[10], [20], [30]]
    (prove,) = proofs
    prove()
    assert answers(lookup, [[1], [2], [3]]) == [[10], [20], [30]]
    assert lookup.runs == [1, 1, 1, 1, 2]


@pytest.mark.parametrize(
    ("name", "has_writer", "limit", "then", "skips"),
    [
        ("lookup", False, 9999, [2], True),
        ("lookup", False, 9999, [2, 2], False),
        ("lookup", False, 0, [2], False),
        ("lookup", True, 9999, [2], False),
        ("mixes", False, 9999, [2], False),
    ],
)
def test_only_a_call_that_is_sure_to_be_quick_skips_the_workers(
    endpoint, monkeypatch, name, has_writer, limit, then, skips
):
    (found := endpoint(name)).may_wait_for_writer = has_writer
    monkeypatch.setattr(scheduling, "_QUICK_SECONDS", limit)

    async def run():
        scheduler = Scheduler(1, Limits(), None)
        await scheduler.run(Call(found, [np.int32([1])]))
        return scheduler.run_if_quick([Call(found, [np.int32(then)])])

    outputs = asyncio.run(run())
    assert (found.thread is threading.current_thread()) == skips
    assert outputs == ([{"y": [20]}] if skips else None)


@pytest.mark.parametrize(
    ("batching", "limits"),
    [
        (None, Limits(queued_requests=1)),
        (None, Limits(queued_bytes=4)),
        (Batching(1, max_batches=1), Limits()),
    ],
)
def test_a_full_queue_refuses(endpoint, batching, limits):
    *good, refused = answers(endpoint("lookup"), [[1], [2], [3]], batching, limits)
    assert (good, refused.code) == ([[10], [20]], Code.RESOURCE_EXHAUSTED)


def test_a_call_that_is_given_up_never_runs(endpoint):
    writes = endpoint("writes")
    assert answers(writes, [[1], [2, 2], [3]], cancelled=[1])[::2] == [[1], [3]]
    assert writes.runs == [1, 1]

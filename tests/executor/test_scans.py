"""Counted loops that a tape repeats give what the loop gives, an iteration at a time."""

import numpy as np
import pytest
from support import general
from support.graph_defs import Graph

import tfbridge
from tfbridge.dialects import tf
from tfbridge.executor import segments

pytestmark = general.needs_microkernels
F, I = np.float32, np.int32  # noqa: E741
LIST, WIDTH = tf.VariantType(()), 16
rng = np.random.default_rng(0)
W, U = rng.normal(size=(2, WIDTH, WIDTH)).astype(F) / 4


@pytest.fixture
def repeats(monkeypatch):
    """How many iterations each native call has run."""
    general.however_small(monkeypatch)
    monkeypatch.setattr(segments, "_LONGEST_S", 1e6)
    counts, repeated = [], segments.repeated

    def counted(*arguments):
        results = repeated(*arguments)
        counts.extend([len(results[0])] if results else [])
        return results

    monkeypatch.setattr(segments, "repeated", counted)
    return counts


def recurrent(folder, keeps_all=True):
    """Two states, which start apart and are then one value, a mask, and a list of outputs."""
    g = Graph()
    x, mask = (
        g.placeholder("x", F, (None, None, WIDTH)),
        g.placeholder("mask", bool, (None, None, 1)),
    )
    first, stop, length = (g.placeholder(name, I, ()) for name in ("first", "stop", "length"))
    h, older = (g.placeholder(name, F, (None, WIDTH)) for name in ("h", "older"))
    state = {"t": I, "turns": I, "h": F, "older": F, "out": LIST, "x": F, "mask": bool, "stop": I}
    test, body = g.function("test", **state), g.function("body", **state)
    test.returns(test.op("Less", "t", "stop"))
    op, zero, one = body.op, body.constant(0), body.constant(1)
    row, is_kept = (op("GatherV2", each, "t", zero) for each in ("x", "mask"))
    total = op("AddV2", op("MatMul", row, body.constant(W)), op("MatMul", "h", body.constant(U)))
    new = op("SelectV2", is_kept, op("Tanh", op("Sub", total, "older")), "h")
    out = op("TensorListSetItem", "out", "t" if keeps_all else zero, op("Mul", new, new))
    counters = (op("AddV2", each, one) for each in ("t", "turns"))
    body.returns(*counters, new, new, out, "x", "mask", "stop")
    shape = g.constant([-1, WIDTH])
    empty = g.op("TensorListReserve", shape, length, element_dtype=F)
    by_time = g.op("Transpose", x, g.constant([1, 0, 2]))
    start = [first, g.constant(7), h, older, empty, by_time, mask, stop]
    t, turns, last, _, out, *_ = g.op("While", start, cond=test, body=body)
    outputs = {"t": t, "turns": turns, "last": last}
    outputs["all"] = g.op("TensorListStack", out, g.op("Shape", last), element_dtype=F)
    inputs = {"x": x, "mask": mask, "first": first, "stop": stop, "length": length}
    g.signature(inputs | {"h": h, "older": older}, outputs)
    return tfbridge.load(g.save(folder), tier="general").signatures["serving_default"]


def request(batch, steps, **changes):
    return {
        "x": rng.normal(size=(batch, steps, WIDTH)).astype(F),
        "mask": rng.random((steps, batch, 1)) < 0.8,
        "h": rng.normal(size=(batch, WIDTH)).astype(F),
        "older": rng.normal(size=(batch, WIDTH)).astype(F),
        "first": 0,
        "stop": steps,
        "length": steps,
    } | changes


def check(signature, given, keeps_all=True):
    h, older, turns = given["h"], given["older"], range(given["first"], given["stop"])
    outputs = np.zeros((given["length"], len(given["x"]), WIDTH), F)
    for t in turns:
        h = older = np.where(given["mask"][t], np.tanh(given["x"][:, t] @ W + h @ U - older), h)
        outputs[t if keeps_all else 0] = h * h
    got = signature(**given)
    assert (got["t"], got["turns"]) == (given["first"] + len(turns), 7 + len(turns))
    np.testing.assert_allclose(got["last"], h, atol=2e-3)
    np.testing.assert_allclose(got["all"], outputs, atol=2e-3)
    return got


@pytest.mark.parametrize("keeps_all", [True, False])
def test_all_but_the_first_iteration_are_one_call(tmp_path, repeats, keeps_all):
    signature = recurrent(tmp_path, keeps_all)
    for batch in (1, 5):
        check(signature, request(batch, 12), keeps_all)
        repeats.clear()
        for steps in (9, 30, 4):
            check(signature, request(batch, steps), keeps_all)
        check(signature, request(batch, 20, first=5, stop=17), keeps_all)
        assert repeats == [8, 29, 3, 11]


def test_the_bits_are_the_same_with_and_without_a_tape(tmp_path, repeats, monkeypatch):
    signature, given = recurrent(tmp_path), request(3, 25)
    first = check(signature, given)
    monkeypatch.setattr("tfbridge.executor.scans._LEAST_ITERATIONS", 100)
    repeats.clear()
    np.testing.assert_equal(dict(signature(**given)), dict(first))
    assert not repeats


def test_a_long_loop_goes_in_pieces(tmp_path, repeats, monkeypatch):
    monkeypatch.setattr("tfbridge.microkernels.calls.repeating._MOST_BYTES", 8000)
    check(recurrent(tmp_path), request(2, 40))
    assert len(repeats) > 2


@pytest.mark.parametrize("stop", [-1, 0, 1, 2])
def test_few_iterations_or_none(tmp_path, repeats, stop):
    check(recurrent(tmp_path), request(2, 6, stop=stop))


def test_a_state_may_grow_in_the_first_iteration(tmp_path, repeats):
    small = np.ones((1, WIDTH), F)
    check(recurrent(tmp_path), request(4, 20, h=small, older=small))
    assert repeats


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"stop": 21, "length": 30}, r"'tf.GatherV2' got the index 20"),
        ({"first": -1}, r"'tf.GatherV2' got the index -1"),
        ({"length": 15}, r"'tf.TensorListSetItem' has the index 15, but there are 15"),
    ],
)
def test_an_index_out_of_range_is_the_loops_own_error(tmp_path, repeats, changes, message):
    signature = recurrent(tmp_path)
    check(signature, request(2, 20))
    with pytest.raises(tfbridge.InvalidInput, match=message):
        signature(**request(2, 20, **changes))


def looping(folder, step, extra=()):
    """`step(op, c)` gives the next `h`, and the next of each `extra` start, by name.

    The body has `t`, `x`, `ids`, `lengths`, and a TensorArray of the rows of `x` and one to fill.
    """
    g = Graph()
    inputs = {"x": g.placeholder("x", F, (None, None, WIDTH))}
    inputs |= {name: g.placeholder(name, I, (None,)) for name in ("ids", "lengths")}
    inputs["h"] = g.placeholder("h", F, (None, WIDTH))
    zero, shape = g.constant(0), (None, WIDTH)
    stop = g.op("GatherV2", g.op("Shape", inputs["x"]), g.constant(1), zero)
    (rows, flow), (out, out_flow) = (
        g.op("TensorArrayV3", stop, dtype=F, element_shape=shape) for _ in range(2)
    )
    places, by_time = (
        g.op("Range", zero, stop, g.constant(1)),
        g.op("Transpose", inputs["x"], g.constant([1, 0, 2])),
    )
    flow = g.op("TensorArrayScatterV3", rows, places, by_time, flow)
    fixed = {"stop": stop, "rows": rows, "flow": flow, "out": out}
    fixed |= {name: inputs[name] for name in ("x", "ids", "lengths")}
    varying = {"t": zero, "h": inputs["h"], "out_flow": out_flow}
    varying |= {name: g.constant(value) for name, value in dict(extra).items()}
    start = varying | fixed
    types = {name: g.elements[each] for name, each in start.items()}
    test, body = g.function("test", **types), g.function("body", **types)
    test.returns(test.op("Less", "t", "stop"))
    new = step(body.op, body.constant)
    new["t"] = body.op("AddV2", "t", body.constant(1))
    new["out_flow"] = body.op("TensorArrayWriteV3", "out", "t", new["h"], "out_flow")
    body.returns(*(new.get(name, name) for name in start))
    ends = dict(zip(start, g.op("While", [*start.values()], cond=test, body=body), strict=True))
    outputs = {name: ends[name] for name in ("t", "h", *dict(extra))}
    outputs["all"] = g.op("TensorArrayGatherV3", out, places, ends["out_flow"], dtype=F)
    g.signature(inputs, outputs)
    return tfbridge.load(g.save(folder), tier="general").signatures["serving_default"]


def cell(op, c, row):
    both = op("ConcatV2", [row, "h"], c(1))
    return op("Tanh", op("MatMul", both, c(np.concatenate([W, U]))))


def dynamic_rnn(op, c):
    new = cell(op, c, op("TensorArrayReadV3", "rows", "t", "flow", dtype=F))
    return {"h": op("Select", op("GreaterEqual", "t", "lengths"), "h", new)}


def column(op, c, **masks):
    begin, end = (op("Pack", [c(0), t]) for t in ("t", op("AddV2", "t", c(1))))
    return op("StridedSlice", "x", begin, end, c([1, 1]), **masks)


def attention(op, c):
    scores = op("Softmax", op("BatchMatMulV2", op("ExpandDims", "h", c(1)), "x", adj_y=True))
    context = op("Reshape", op("BatchMatMulV2", scores, "x"), op("Shape", "h"))
    row = column(op, c, begin_mask=1, end_mask=1, shrink_axis_mask=2)
    return {"h": cell(op, c, op("AddV2", row, context))}


def embedding(op, c):
    ids = op("AddV2", op("GatherV2", "ids", "t", c(0)), "lengths")
    return {"h": cell(op, c, op("GatherV2", c(np.tile(W, (8, 1))), ids, c(0)))}


def growing(op, c):
    """What runs ahead has another shape in each iteration."""
    so_far = op("GatherV2", "x", op("Range", c(0), op("AddV2", "t", c(1)), c(1)), c(1))
    weights = op("BatchMatMulV2", op("ExpandDims", "h", c(1)), so_far, adj_y=True)
    return {"h": cell(op, c, op("Squeeze", op("BatchMatMulV2", weights, so_far), squeeze_dims=[1]))}


def votes(op, c):
    """Two values that only follow the recurrence, of which one lags behind the other."""
    h = dynamic_rnn(op, c)["h"]
    vote = op("Sum", op("ArgMax", h, c(1), output_type=I), c(0))
    return {"h": h, "total": op("AddV2", "total", op("Mul", vote, "t")), "earlier": "total"}


def feedback(op, c):
    """The recurrence passes through NumPy, so it is no scan."""
    return {"h": cell(op, c, op("GatherV2", c(W), op("ArgMax", "h", c(1)), c(0)))}


def sequence(batch, steps):
    given = {name: each for name, each in request(batch, steps).items() if name in ("x", "h")}
    ids, lengths = rng.integers(0, 50, steps, I), rng.integers(0, steps, batch, I)
    return given | {"ids": ids, "lengths": lengths}


@pytest.mark.parametrize(
    ("step", "extra", "is_repeated"),
    [
        (dynamic_rnn, {}, True),
        (attention, {}, True),
        (embedding, {}, True),
        (votes, {"total": 0, "earlier": 0}, True),
        (growing, {}, False),
        (feedback, {}, False),
    ],
)
def test_work_before_and_after_the_recurrence(
    tmp_path, repeats, monkeypatch, step, extra, is_repeated
):
    monkeypatch.setattr("tfbridge.executor.scans._MOST_ITERATIONS", 13)
    signature = looping(tmp_path, step, extra)
    for given in (sequence(1, 14), sequence(3, 30)):
        repeats.clear()
        scanned = signature(**given)
        assert bool(repeats) == is_repeated
        with monkeypatch.context() as patch:
            patch.setattr("tfbridge.executor.scans._LEAST_ITERATIONS", 100)
            np.testing.assert_equal(dict(scanned), dict(signature(**given)))


def test_lengths_stop_rows_as_in_numpy(tmp_path, repeats):
    given = sequence(5, 20)
    h, outputs = given["h"], []
    for t in range(20):
        new = np.tanh(given["x"][:, t] @ W + h @ U)
        outputs.append(h := np.where((t >= given["lengths"])[:, None], h, new))
    np.testing.assert_allclose(looping(tmp_path, dynamic_rnn)(**given)["all"], outputs, atol=1e-3)


def test_faults_ahead_of_the_recurrence_and_in_it(tmp_path, repeats):
    given = sequence(2, 20)
    given["ids"][15] = 1000
    with pytest.raises(tfbridge.InvalidInput, match=r"'tf.GatherV2' got the index 10\d\d"):
        looping(tmp_path / "a", embedding)(**given)
    with pytest.raises(tfbridge.InvalidInput, match=r"'tf.Select'"):
        looping(tmp_path / "b", dynamic_rnn)(**given | {"lengths": I([3])})

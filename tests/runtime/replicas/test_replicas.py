import numpy as np
import pytest
from support.graph_defs import Graph
from support.replicated import Replicated, compiled, loop, training_step

import tfbridge
from tfbridge.compiler.splitting import split
from tfbridge.dialects import tf

BATCH = np.arange(24, dtype=np.float32).reshape(8, 3) / 24
ROWS = np.arange(16, dtype=np.float32).reshape(4, 4)


def run_each(folder, compute, x=ROWS, replicas=4, cores=1):
    g = Replicated()
    fed = g.placeholder("x", x.dtype, (None, *x.shape[1:]))
    with g.computation(replicas, cores):
        y = compute(g, g.share(fed))
    _, signature = g.load(folder, {"x": fed}, {"y": g.each(y)})
    return signature(x)["y"], signature


@pytest.mark.parametrize("replicas", [1, 2, 4])
def test_a_step_applies_the_summed_gradient_once(tmp_path, replicas):
    plain, plain_step = training_step(tmp_path / "plain", 0)
    model, step = training_step(tmp_path / "replicated", replicas, host_fallback=False)
    for _ in range(3):
        np.testing.assert_allclose(step(BATCH)["loss"], plain_step(BATCH)["loss"], 1e-5)
    np.testing.assert_allclose(model.variables["w"], plain.variables["w"], 1e-5)
    text, devices = compiled(step)
    assert devices == replicas
    assert ("all-reduce" in text) == (replicas > 1)
    assert "all-gather" not in text


def test_a_program_for_several_devices_comes_back_from_the_cache(tmp_path):
    first = training_step(tmp_path, 2)[1](BATCH)
    step = tfbridge.load(tmp_path).signatures["serving_default"]
    assert step(BATCH) == first
    assert step.function._artifacts.definition._flattened is None


PAIRS = [[0, 1], [2, 3]]
COLLECTIVES = {
    "sum in groups": (
        lambda g, x: g.op("CrossReplicaSum", x, g.constant([[0, 2], [1, 3]])),
        (ROWS + ROWS[[2, 3, 0, 1]])[:, None],
    ),
    "mean": (
        lambda g, x: g.op(
            "XlaAllReduce", x, g.constant(PAIRS), reduce_op="Mean", mode="CrossReplica"
        ),
        ((ROWS + ROWS[[1, 0, 3, 2]]) / 2)[:, None],
    ),
    "maximum": (
        lambda g, x: g.op(
            "XlaAllReduce", x, g.constant(PAIRS), reduce_op="Max", mode="CrossReplica"
        ),
        ROWS[[1, 1, 3, 3], None],
    ),
    "scatter": (
        lambda g, x: g.op(
            "XlaReduceScatter", x, g.constant([[0, 1, 2, 3]]), g.constant(1), reduce_op="Add"
        ),
        ROWS.sum(0).reshape(4, 1, 1),
    ),
    "all to all": (
        lambda g, x: g.op(
            "AllToAll",
            x,
            g.constant([[0, 1, 2, 3]]),
            split_dimension=1,
            concat_dimension=0,
            split_count=4,
        ),
        ROWS.T[:, :, None],
    ),
    "permute": (
        lambda g, x: g.op("CollectivePermute", x, g.constant([[0, 1], [1, 2], [3, 0]])),
        (ROWS[[3, 0, 1, 0]] * [[1], [1], [1], [0]])[:, None],
    ),
    "id": (lambda g, x: g.op("XlaReplicaId"), np.arange(4)),
}


@pytest.mark.parametrize("cores", [1, 2])
@pytest.mark.parametrize("name", COLLECTIVES)
def test_collectives(tmp_path, name, cores):
    compute, expected = COLLECTIVES[name]

    def halved(g, x):
        return compute(g, g.sharded(x, "{devices=[1,2]0,1}") if cores > 1 else x)

    np.testing.assert_array_equal(run_each(tmp_path, halved, cores=cores)[0], expected)


@pytest.mark.parametrize("replicas", [1, 2])
def test_groups_must_fit_the_replicas(tmp_path, replicas):
    with pytest.raises(tfbridge.Error, match="replica"):
        run_each(tmp_path, COLLECTIVES["mean"][0], replicas=replicas)


def test_mirrored_variables_are_each_replicas_own_and_a_shared_one_is_the_firsts(
    tmp_path, each_tier
):
    g = Replicated()
    x = g.placeholder("x", np.float32, (2,))
    first, second, shared = (g.variable(n, np.float32([v])) for v, n in enumerate("abc", 1))
    with g.computation(2):
        mine, mirrored = g.share(x), g.own([first, second], is_mirrored_variable=True)
        writes = [g.op("AssignAddVariableOp", each, mine) for each in (mirrored, shared)]
        y = g.read(mirrored, after=writes)
    model, signature = g.load(tmp_path, {"x": x}, {"y": g.each(y)})
    assert signature([10, 20])["y"].tolist() == [[11], [22]]
    assert [model.variables[name].item() for name in "abc"] == [11, 22, 13]


def test_variables_pass_between_programs_on_different_devices(tmp_path):
    model, step = training_step(tmp_path, 2)
    look = model.prune(fetches=["ReadVariableOp:0"])
    for _ in range(2):
        step(BATCH)
        np.testing.assert_array_equal(look()[0], model.variables["w"])


def test_replicas_draw_different_numbers(tmp_path, each_tier):
    def draw(g, x):
        return g.op("RandomUniform", g.constant([4]), dtype=np.float32)

    first, signature = run_each(tmp_path, draw)
    assert len(np.unique([first, signature(ROWS)["y"]], axis=None)) > 28


def test_a_check_that_fails_in_one_replica_stops_them_all(tmp_path):
    def step(body, index):
        found = body.op("GatherV2", body.constant([0, 1, 0]), index, body.constant(0))
        return body.op("CrossReplicaSum", found, body.constant([[0, 1]]))

    def compute(g, index):
        return loop(g, g, 3, index, step, np.int32)

    answer, signature = run_each(tmp_path, compute, np.int32([1, 0]), replicas=2)
    assert answer.tolist() == [[0], [0]]
    with pytest.raises(tfbridge.Error, match=r"GatherV2.* 7"):
        signature(np.int32([0, 7]))


def test_a_computation_in_a_loop_of_the_host(tmp_path):
    g = Replicated()
    x = g.placeholder("x", np.float32, ())

    def step(body, value):
        mark = {"_tpu_replicate": "step"}
        metadata = body.op("TPUReplicateMetadata", num_replicas=2, **mark)
        own = body.op("TPUReplicatedInput", [value, body.constant(1.0)])
        total = body.op("CrossReplicaSum", own, body.constant([[0, 1]]), after=[metadata], **mark)
        return body.op("TPUReplicatedOutput", total, num_replicas=2)[1]

    assert g.load(tmp_path, {"x": x}, {"y": loop(g, g, 3, x, step)})[1](5)["y"] == 8


def test_strings_on_the_host_before_and_after_replicas(tmp_path):
    g = Replicated()
    text = g.placeholder("text", tf.string, (2,))
    numbers = g.op("StringToNumber", text, out_type=np.int32)
    seen = g.variable("seen", np.int32([100]))
    with g.computation(2):
        total = g.total(g.share(numbers))
        counted = g.op("AssignAddVariableOp", seen, total)
        y = g.op("AddV2", total, g.op("XlaReplicaId"), after=[counted])
    model, signature = g.load(tmp_path, {"text": text}, {"y": g.op("AsString", g.each(y))})
    assert signature([b"3", b"40"])["y"].tolist() == [[b"43"], [b"44"]]
    assert model.variables["seen"] == 143


def test_a_size_that_all_replicas_share_is_known_at_compile_time(tmp_path):
    def compute(g, x):
        shapes = [Graph.op(g, "Shape", "x:0") for _ in range(2)]
        return g.op("Fill", g.own(shapes), g.op("XlaReplicaId"))

    assert run_each(tmp_path, compute, replicas=2)[0].sum((1, 2)).tolist() == [0, 16]


@pytest.mark.parametrize(
    ("replicas", "cores", "up", "down"),
    [
        (1, 2, "{devices=[1,2]0,1}", "{devices=[2,1]1,0}"),
        (1, 4, "{devices=[2,2]0,2,1,3}", "{devices=[2,1,2]0,1,2,3 last_tile_dim_replicate}"),
        (1, 3, "{devices=[1,3]0,1,2}", "{devices=[3,1]0,1,2}"),
        (2, 2, "{devices=[1,2]0,1}", "{devices=[2,1]0,1}"),
    ],
)
def test_xla_partitions_by_the_shardings(tmp_path, each_tier, replicas, cores, up, down):
    weights = np.arange(32, dtype=np.float32).reshape(4, 8)
    g = Replicated()
    x, w = g.placeholder("x", np.float32, (4, 4)), g.variable("w", weights)
    v = g.variable("v", weights.T.copy())
    with g.computation(replicas, cores):
        hidden = g.op("MatMul", g.share(x), g.sharded(g.read(w), up))
        y = g.sharded(g.op("MatMul", hidden, g.sharded(g.read(v), down)), "{replicated}")
    _, signature = g.load(tmp_path, {"x": x}, {"y": g.each(y)})
    np.testing.assert_allclose(signature(ROWS)["y"].reshape(4, 4), ROWS @ weights @ weights.T)
    text, devices = compiled(signature)
    assert devices == replicas * cores
    assert "all-reduce" in text


def test_a_partitioned_variable_is_read_and_written_by_parts(tmp_path, each_tier):
    g = Replicated()
    parts = [g.variable(name, np.float32([value])) for value, name in enumerate("ab", 1)]
    x = g.placeholder("x", np.float32, (2,))
    whole = g.op(
        "TPUPartitionedInputV2", parts, partition_dims=[2], _XlaSharding="{devices=[2]0,1}"
    )
    with g.computation(1, 2):
        y = g.read(whole, after=[g.op("AssignAddVariableOp", whole, x)])
    model, signature = g.load(tmp_path, {"x": x}, {"y": g.each(y)})
    assert signature([10, 20])["y"].tolist() == [[11, 22]]
    assert [model.variables[name].item() for name in "ab"] == [11, 22]


def test_a_serving_export_that_chooses_its_core(tmp_path):
    g = Replicated()
    g.initializer(g.op("ConfigureDistributedTPU"))
    body, mark = g.function("body", x=np.float32), {"_tpu_replicate": "cluster"}
    metadata = body.op("TPUReplicateMetadata", num_replicas=1, **mark)
    status = body.op("TPUCompilationResult", after=[metadata], _tpu_compilation_status="cluster")
    y = body.op("Square", body.op("TPUReplicatedInput", ["x"]), after=[metadata], **mark)
    body.returns(body.op("TPUReplicatedOutput", y, num_replicas=1), after=[status])
    x = g.placeholder("x", np.float32, (None,))
    y = g.op("TPUPartitionedCall", [x], g.op("TPUOrdinalSelector"), f=body, Tout=[np.float32])
    model, signature = g.load(tmp_path, {"x": x}, {"y": y}, host_fallback=False)
    model.prune(targets=["init"])()
    assert signature([2, 3])["y"].tolist() == [4, 9]


def test_too_few_devices(tmp_path):
    with pytest.raises(tfbridge.Error, match=r"needs 16 devices.* 8 cpu devices.*--cpu-devices 16"):
        training_step(tmp_path, 16)[1](np.ones((16, 3), np.float32))


def test_tpu_embeddings_are_refused(tmp_path):
    def receive(g, x):
        return g.op("RecvTPUEmbeddingActivations", num_outputs=1, config="")

    with pytest.raises(tfbridge.Error, match="embedding hardware"):
        run_each(tmp_path, receive)


@pytest.mark.parametrize("rows", [8, 5, 1])
def test_an_ordinary_step_spread_by_batch_gives_the_same(tmp_path, rows):
    plain, plain_step = training_step(tmp_path, 0)
    model, step = training_step(tmp_path, 0, spread_batch=True)
    for _ in range(2):
        np.testing.assert_allclose(
            step(BATCH[:rows])["loss"], plain_step(BATCH[:rows])["loss"], 1e-5
        )
    np.testing.assert_allclose(model.variables["w"], plain.variables["w"], 1e-5)
    text, devices = compiled(step)
    assert devices == 8
    assert ("all-reduce" in text) == (rows > 1)


@pytest.mark.parametrize(("must_compile", "clusters"), [(True, 1), (False, 0)])
def test_a_cheap_call_among_host_ops_is_compiled_if_it_must_be(tmp_path, must_compile, clusters):
    g = Replicated()
    body = g.function("negate", x=np.int32)
    body.returns(body.op("Neg", "x"))
    x = g.placeholder("x", np.int32, (None,))
    y = g.op("PartitionedCall", [x], f=body, Tout=[np.int32], _XlaMustCompile=must_compile)
    _, signature = g.load(tmp_path, {"x": x}, {"y": g.op("AsString", y)})
    assert signature([1, 2])["y"].tolist() == [b"-1", b"-2"]
    module = split(signature.function.import_module(), open_control_flow=False)
    assert len(list(module.walk("tf_device.cluster_func"))) == clusters


def test_a_call_that_must_be_compiled_still_runs_where_its_shapes_follow_data(tmp_path):
    g = Replicated()
    body = g.function("search", x=np.int32)
    body.returns(body.op("Where", body.op("Neg", "x")))
    x = g.placeholder("x", np.int32, (None,))
    y = g.op("PartitionedCall", [x], f=body, Tout=[np.int64], _XlaMustCompile=True)
    assert g.load(tmp_path, {"x": x}, {"y": y})[1]([1, 0, 2])["y"].tolist() == [[0], [2]]

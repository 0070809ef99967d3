"""What `tf-tpu-bridge` prints runs, in each of its forms."""

from collections import Counter

import numpy as np
import pytest
from support.replicated import Replicated, compiled, loop, training_step

import tfbridge
from tfbridge import mlir
from tfbridge.cli import main
from tfbridge.dialects import tf
from tfbridge.executor import coroutine_planner, tasks
from tfbridge.executor.planner import Planner

HOST = {"_xla_outside_compilation": "0"}
RESOURCE = tf.ResourceType(())
BATCH = np.arange(24, dtype=np.float32).reshape(8, 3) / 24
BRIDGE = "tfbridge-assume-tpus, tf-tpu-bridge"
FORMS = [BRIDGE, f"{BRIDGE}, tf-dialect-to-executor-v2", f"{BRIDGE}, tf-dialect-to-executor-v1"]


@pytest.fixture
def ran(monkeypatch):
    """Counts the ops that the executor runs by itself."""
    names, storing = [], Planner._storing

    def noting(self, op, compute):
        return storing(self, op, lambda registers: names.append(op.name) or compute(registers))

    def noting_coroutine(plan):
        def planned(planner, op):
            start = plan(planner, op)
            return lambda registers: names.append(op.name) or start(registers)

        return plan and planned

    find = coroutine_planner.get
    monkeypatch.setattr(Planner, "_storing", noting)
    monkeypatch.setattr(coroutine_planner, "get", lambda name: noting_coroutine(find(name)))
    return lambda: Counter(name[3:] for name in names if name.startswith("tf."))


def counting_digits(folder, replicas=2, cores=1, **options):
    """Twice, each replica has its host count the characters of a number, and all add those up."""
    g = Replicated()
    x, calls = g.placeholder("x", np.int32, (None,)), g.variable("calls", np.int32(0))

    def step(body, value):
        length = body.op("StringLength", body.op("AsString", body.op("Neg", value), **HOST), **HOST)
        total = body.op("CrossReplicaSum", length, body.constant([list(range(replicas))]))
        return body.op("AddV2", body.op("Mul", value, body.constant(10)), total)

    with g.computation(replicas, cores):
        counted = g.op("AssignAddVariableOp", calls, g.constant(1))
        own = g.sharded(g.share(x), "{devices=[2]0,1}") if cores > 1 else g.share(x)
        y = g.op("Identity", loop(g, g, 2, own, step, np.int32), after=[counted])
    return g.load(folder, {"x": x}, {"y": g.each(y)}, **options)


def after(pipeline, folder, edit=lambda text: text):
    path = folder / "model.mlir"
    assert (
        main(["translate", "-savedmodel-signaturedefs-to-mlir", str(folder), "-o", str(path)]) == 0
    )
    mlir.run_pipeline(module := mlir.parse(path.read_text()), pipeline)
    path.write_text(edit(mlir.to_text(module)))
    return path


def test_load_runs_the_compile_execute_send_and_receive_ops(tmp_path, ran):
    assert counting_digits(tmp_path)[1]([1, 20])["y"].tolist() == [[157], [2057]]
    counts = ran()
    assert counts["_TPUCompileMlir"] == counts["TPUCompileSucceededAssert"] >= 1
    assert counts["TPUExecute"] + counts["TPUExecuteAndUpdateVariables"] == 2
    assert counts["_XlaSendFromHostV2"] == 2 * 2
    assert counts["_XlaRecvAtHostV2"] == 2 * (2 + 3)  # With the loop's conditions.


def test_the_general_tier_links_no_program(tmp_path, ran):
    plain, plain_step = training_step(tmp_path / "plain", 0)
    model, step = training_step(tmp_path / "replicated", 4, tier="general")
    for _ in range(2):
        np.testing.assert_allclose(step(BATCH)["loss"], plain_step(BATCH)["loss"], 1e-5)
    np.testing.assert_allclose(model.variables["w"], plain.variables["w"], 1e-5)
    assert ran()["TPUExecute"] + ran()["TPUExecuteAndUpdateVariables"] == 2 * 4
    text, devices = compiled(step)
    assert (devices, "all-reduce" in text) == (4, True)


def test_a_program_that_the_host_executes_comes_back_from_the_cache(tmp_path, monkeypatch):
    first = training_step(tmp_path, 2, tier="general")[1](BATCH)
    monkeypatch.delattr("tfbridge.compiler.driver.run_passes")
    assert tfbridge.load(tmp_path, tier="general").signatures["serving_default"](BATCH) == first


@pytest.mark.parametrize("pipeline", FORMS)
@pytest.mark.parametrize(("replicas", "cores"), [(1, 1), (2, 2)])
def test_transfers_in_a_loop(tmp_path, pipeline, replicas, cores):
    x = [1, 20, 300, 4000]
    expected = counting_digits(tmp_path, replicas, cores)[1](x)["y"]
    model = tfbridge.load(after(pipeline, tmp_path))
    np.testing.assert_array_equal(model.signatures["serving_default"](x)["y"], expected)
    assert [each.item() for each in model.variables.values()] == [1]


def test_the_bridges_output_can_be_exported(tmp_path):
    training_step(tmp_path, 2)
    out = tmp_path / "out.mlir"
    assert main(["compile", str(after(BRIDGE, tmp_path)), "--shape", "x=8,3", "-o", str(out)]) == 0
    assert "stablehlo.all_reduce" in out.read_text()


@pytest.mark.parametrize("tier", ["auto", "general"])
def test_mirrored_variables_that_a_training_loop_reshards(tmp_path, tier):
    g = Replicated()
    x = g.placeholder("x", np.float32, ())
    handles = [g.variable(name, np.float32(n)) for n, name in enumerate("ab")]
    kinds = {"i": np.int32, "x": np.float32, "a": RESOURCE, "b": RESOURCE}
    test, body = g.function("test", **kinds), g.function("body", **kinds)
    test.returns(test.op("Less", "i", test.constant(3)))
    mark = {"_tpu_replicate": "step"}
    metadata = body.op("TPUReplicateMetadata", num_replicas=2, **mark)
    own = body.op("TPUReplicatedInput", ["a", "b"], is_mirrored_variable=True)
    added = body.op("AssignAddVariableOp", own, "x", after=[metadata], **mark)
    body.returns(body.op("AddV2", "i", body.constant(1)), "x", "a", "b", after=[added])
    turns = g.op("While", [g.constant(0), x, *handles], cond=test, body=body)[0]
    g.load(tmp_path, {"x": x}, {"turns": turns})
    path = after(BRIDGE, tmp_path)
    assert "TPUReshardVariables" in path.read_text()
    for model in (tfbridge.load(each, tier=tier) for each in (path, tmp_path)):
        assert model.signatures["serving_default"](10)["turns"] == 3
        assert sorted(each.item() for each in model.variables.values()) == [30, 31]


KEY = "tensor<3x!tf_type.string>"
PROGRAM = r"""func.func @main(%x: tensor<i32>) -> tensor<i32> {
  \"tf.XlaSendToHost\"(%x) {key = \"up\"} : (tensor<i32>) -> ()
  %y = \"tf.XlaRecvFromHost\"() {key = \"down\", shape = #tf_type.shape<>} : () -> tensor<i32>
  return %y : tensor<i32>
}""".replace("\n", " ")
BY_HAND = f"""func.func @main(%x: tensor<i32>) -> tensor<i32> {{
  %status, %key = "tf._TPUCompileMlir"() {{metadata = "", mlir_module = "{PROGRAM}"}}
      : () -> (tensor<!tf_type.string>, {KEY})
  "tf.TPUCompileSucceededAssert"(%status) : (tensor<!tf_type.string>) -> ()
  %layout = "tf.TPUGetLayoutOp"(%key) {{index = 0, is_output = false}} : ({KEY}) -> tensor<?xi64>
  %laid = "tf.TPUCopyWithLayout"(%x, %layout) : (tensor<i32>, tensor<?xi64>) -> tensor<i32>
  %y = "tf_device.parallel_execute"() ({{
    %got = "tf._XlaRecvAtHost"(%key) {{key = "up", device_ordinal = 0}} : ({KEY}) -> tensor<i32>
    %square = "tf.Square"(%got) : (tensor<i32>) -> tensor<i32>
    "tf._XlaSendFromHost"(%square, %key) {{key = "down", device_ordinal = 0}}
        : (tensor<i32>, {KEY}) -> ()
    tf_device.return
  }}, {{
    %result = "tf.TPUExecute"(%laid, %key) : (tensor<i32>, {KEY}) -> tensor<i32>
    tf_device.return %result : tensor<i32>
  }}) : () -> tensor<i32>
  return %y : tensor<i32>
}}"""


def run_text(folder, text, *inputs):
    (path := folder / "model.mlir").write_text(text)
    return [each.tolist() for each in tfbridge.load(path).signatures["main"](*inputs).values()]


def test_layouts_and_single_transfers(tmp_path):
    assert run_text(tmp_path, BY_HAND, 7) == [49]


@pytest.mark.parametrize(
    ("old", "new", "complaint"),
    [
        ('key = "up",', 'key = "other",', "nothing is left to send"),
        ('key = "down",', 'key = "other",', "nothing is left to send"),
        (
            'metadata = ""',
            r'metadata = "\18\02"',
            "rest of its program's 2 replicas|nothing is left",
        ),
        ("func.func @main(%x: tensor<i32>) -> tensor<i32> {   ", "nonsense", "mlir_module"),
    ],
)
def test_sides_that_cannot_meet_are_an_error(tmp_path, old, new, complaint):
    assert old in BY_HAND
    with pytest.raises(tfbridge.Error, match=complaint):
        run_text(tmp_path, BY_HAND.replace(old, new), 7)


def test_a_replica_that_no_host_answers_does_not_hold_the_others_for_ever(tmp_path, monkeypatch):
    def for_the_first_only(text):
        send = next(line for line in text.splitlines() if "_XlaSendFromHostV2" in line)
        ordinal = send.partition(")")[0].rpartition(" ")[2]
        zero = '%zero = "tf.Const"() {value = dense<0> : tensor<i64>} : () -> tensor<i64>\n'
        return text.replace(send, zero + send.replace(f"{ordinal})", "%zero)"))

    monkeypatch.setattr(tasks, "PATIENCE", 0.2)
    counting_digits(tmp_path)
    model = tfbridge.load(after(BRIDGE, tmp_path, for_the_first_only))
    with pytest.raises(tfbridge.Error, match="nothing is left to send"):
        model.signatures["serving_default"]([1, 2])
    assert [each.item() for each in model.variables.values()] == [0]


def test_a_fault_on_the_host_ends_a_program_that_loops_for_ever(tmp_path):
    g = Replicated()
    x = g.placeholder("x", np.int32, ())
    test, body = (g.function(name, value=np.int32) for name in ("test", "body"))
    test.returns(test.op("Less", "value", test.constant(1)))
    body.returns(body.op("Neg", "value"))
    with g.computation():
        y = g.op("While", [g.own([x])], cond=test, body=body)
    y = g.op("TPUReplicatedOutput", y, num_replicas=1)
    g.load(tmp_path, {"x": x}, {"y": y, "z": g.op("FloorDiv", g.constant(6), x)})
    signature = tfbridge.load(after(FORMS[1], tmp_path), tier="general").signatures[
        "serving_default"
    ]
    assert signature(2) == {"y": 2, "z": 3}
    with pytest.raises(tfbridge.InvalidInput, match="FloorDiv"):
        signature(0)


def test_a_host_computation_in_a_plain_function_runs_its_host_func(tmp_path, each_tier):
    inner = r"""func.func @host_func(%a: tensor<*xi32>) -> tensor<*xi32> {
      %b = \"tf.Neg\"(%a) : (tensor<*xi32>) -> tensor<*xi32>
      return %b : tensor<*xi32>
    }""".replace("\n", " ")
    text = f"""func.func @main(%x: tensor<2xi32>) -> tensor<2xi32> {{
      %y = "tf._XlaHostComputeMlir"(%x) {{send_key = "a", recv_key = "b",
          host_mlir_module = "{inner}"}} : (tensor<2xi32>) -> tensor<2xi32>
      return %y : tensor<2xi32>
    }}"""
    assert run_text(tmp_path, text, [1, 2]) == [[-1, -2]]

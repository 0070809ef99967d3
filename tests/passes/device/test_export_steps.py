import pytest
from support.graphs import ALIASES, control_edges, in_graph, in_island, nodes
from support.mlir import assert_rejected, op_names, transformed

from tfbridge.dialects import tf

MODERN = "{legacy-graph-export=false}"
TPUS = '["/task:0/device:TPU:4", "/task:0/device:TPU:5"]'
END = "tf_device.return"


def replicate(body):
    devices = f"devices = {{TPU_REPLICATED_CORE_0 = {TPUS}}}"
    return f"tf_device.replicate([%x, %y] as %i: !t) {{n = 2 : i32, {devices}}} {{ {body}\n{END} }}"


def launch(body, device="TPU_REPLICATED_CORE_0"):
    return f'"tf_device.launch"() ({{ {body}\n{END} }}) {{device = "{device}"}} : () -> ()'


def function(body):
    return f"{ALIASES}func.func @f(%x: !t, %y: !t) {{ {body}\nreturn }}"


def attributes(module, op_name, name):
    return [op.attributes.get(name) for op in module.walk(op_name)]


USE = '"tf.A"(%i) : (!t) -> ()'
PARALLEL = f""""tf_device.parallel_execute"() (
    {{ "tf.A"() : () -> ()
       "tf.B"() : () -> ()
       {END} }},
    {{ "tf.C"() : () -> ()
       {END} }}) : () -> ()"""


def test_each_replica_gets_its_operand_its_device_and_its_ordinal():
    ordinal = '%o = "tf._TPUDeviceOrdinalPlaceholder"() {logical_core = 0} : () -> tensor<i64>\n'
    module = transformed(in_island(replicate(ordinal + launch(USE))), "tf-replicate-to-island")
    assert [op.operands[0].index for op in module.walk("tf.A")] == [0, 1]
    assert [name[-5:] for name in attributes(module, "tf_device.launch", "device")] == [
        "TPU:4",
        "TPU:5",
    ]
    assert [tf.constant_ints(op.result) for op in module.walk("tf.Const")] == [[4], [5]]


def test_an_ordinal_needs_its_core():
    body = '%o = "tf._TPUDeviceOrdinalPlaceholder"() {logical_core = 1} : () -> tensor<i64>'
    assert_rejected(in_island(replicate(body)), "TPU_REPLICATED_CORE_1", "tf-replicate-to-island")


def test_unused_branches_are_fetched():
    module = transformed(
        in_graph(f"%c = @island {{ {PARALLEL} }}"), "tf-parallel-execute-to-islands"
    )
    assert control_edges(module) == ["A+B>fetch", "C>fetch"]


def test_successive_parallel_groups_have_different_ids():
    text = in_graph(f"%c = @island {{ {PARALLEL} }}\n%d = @island {{ {PARALLEL} }}")
    module = transformed(text, "tf-parallel-execute-to-islands" + MODERN)
    assert nodes(module) == ["A", "B", "C"] * 2
    assert attributes(module, "tf.C", "_parallel_execution_ids") == ["p0:1", "p1:1"]


@pytest.mark.parametrize(("replicas", "ordinals"), [([0, 1, 2], [0, 1, 0]), ([1], [0])])
def test_device_ordinals_wrap_round(replicas, ordinals):
    name = "tf.EnqueueTPUEmbeddingArbitraryTensorBatch"
    ops = "\n".join(
        f'"{name}"(%s) {{_xla_replica_id = {n}}} : (tensor<!tf_type.string>) -> ()'
        for n in replicas
    )
    text = f"""module attributes {{tf.devices = {TPUS}}} {{
      func.func @f(%s: tensor<!tf_type.string>) {{ {ops}\nreturn }}
    }}"""
    module = transformed(text, "tf-replica-id-to-device-ordinal")
    assert attributes(module, name, "device_ordinal") == ordinals


def test_a_device_attribute_becomes_a_launch_and_comes_back():
    text = function('%a = "tf.A"() {device = "/cpu:0"} : () -> !t\n"tf.B"(%a) : (!t) -> ()')
    there = "tf-device-attribute-to-launch"
    assert attributes(transformed(text, there), "tf_device.launch", "device") == ["/cpu:0"]
    assert str(transformed(text, f"{there},tf-launch-to-device-attribute")) == str(
        transformed(text)
    )


def test_a_launch_cannot_overrule_an_op():
    text = function(launch('"tf.A"() {device = "/gpu:0"} : () -> ()', "/cpu:0"))
    assert_rejected(text, "is placed on '/gpu:0'", "tf-launch-to-device-attribute")


def test_only_what_all_replicas_share_is_hoisted():
    body = f"""%s = "tf.Shape"(%i) : (!t) -> tensor<0xi32>
        "tf.Shared"(%s) : (tensor<0xi32>) -> ()
        {launch('"tf.B"() : () -> ()')}
        {USE}"""
    module = transformed(function(replicate(body)), "tf-replicate-invariant-op-hoisting")
    assert op_names(module)[1:4] == ["tf.Shape", "tf.Shared", "tf_device.replicate"]

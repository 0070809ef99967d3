import pytest
from support.flow import only
from support.mlir import assert_rejected, assert_unchanged, op_names, transformed

HOST = "/job:w/replica:0/task:0/device:CPU:0"
OC = '_xla_outside_compilation = "a"'
T, S = "tensor<4xf32>", "tensor<!tf_type.string>"
EXTRACT = "tf-extract-outside-compilation"


def cluster(body, attributes="", after=""):
    """A cluster that returns `%r`, and may use `%x`, `%p` and `%i`."""
    devices = ", ".join(f'"{HOST.replace("CPU", kind)}"' for kind in ("CPU", "TPU", "TPU_SYSTEM"))
    return f"""
    module attributes {{tf.devices = [{devices}]}} {{
      func.func @main(%x: {T}, %p: tensor<i1>, %i: tensor<i32>) -> {T} {{
        %c = "tf_device.cluster"() ({{
          {body}
          tf_device.return %r : {T}
        }}) {{{attributes} num_cores_per_replica = 1, topology = "", device_assignment = []}}
          : () -> {T}
        return %c : {T}
      }}
      {after}
    }}"""


def unary(result, name, operand, attributes=""):
    return f'%{result} = "tf.{name}"(%{operand}) {{{attributes}}} : ({T}) -> {T}\n'


def conditional(result, operand):
    branch = f'{{ {unary("t", "Neg", operand)} "tf.Yield"(%t) : ({T}) -> () }}'
    return (
        f'%{result} = "tf.IfRegion"(%p) ({branch}, {branch}) {{is_stateless = true}}'
        f" : (tensor<i1>) -> {T}\n"
    )


def marked(module):
    return [op.name for op in module.walk() if "_xla_outside_compilation" in op.attributes]


SANDWICH = unary("a", "Abs", "x") + unary("b", "Sin", "a", OC) + unary("r", "Cos", "b")


def test_ops_without_a_lowering_are_marked_or_refused():
    body = unary("a", "Mystery", "x") + unary("r", "Cos", "a")
    flag = "tf-mark-ops-for-outside-compilation"
    soft = transformed(cluster(body, "allow_soft_placement = true,"), flag)
    assert marked(soft) == ["tf.Mystery"]
    assert_rejected(cluster(body), "cannot be compiled by XLA", flag)


def test_leading_identity_joins_its_host_user():
    body = unary("a", "Identity", "x") + unary("r", "Sin", "a", OC)
    module = transformed(cluster(body), "tf-tpu-host-computation-expansion")
    assert marked(module) == ["tf.Identity", "tf.Sin"]


def test_host_launches_come_and_go_in_called_functions_too():
    callee = (
        f"func.func private @f(%x: {T}) -> {T} {{ {unary('r', 'Sin', 'x', OC)} return %r : {T} }}"
    )
    text = cluster(f"%r = func.call @f(%x) : ({T}) -> {T}", after=callee)
    there = "tf-outside-compiled-to-host-launch"
    module = transformed(text, there)
    assert only(module, "tf_device.launch").attributes["device"] == HOST
    assert not marked(module)
    module = transformed(text, f"{there},tf-device-host-launch-to-outside-compiled")
    assert marked(module) == ["tf.Sin"]
    assert "tf_device.launch" not in op_names(module)


def test_head_and_tail_leave_the_cluster():
    body = unary("a", "Abs", "x", OC) + unary("b", "Sin", "a") + unary("r", "Cos", "b", OC)
    module = transformed(cluster(body), "tf-extract-head-tail-outside-compilation")
    wrappers = only(module, "func.func").body.without_terminator
    assert [op.body.first.name for op in wrappers] == ["tf.Abs", "tf.Sin", "tf.Cos"]
    assert only(module, "tf.Cos").operands[0].op.name == "tf_device.cluster"


def test_both_sides_of_a_transfer_have_one_key():
    module = transformed(cluster(SANDWICH), EXTRACT)
    keys = only(module, "tf._XlaHostComputeMlir").attributes
    assert only(module, "tf._XlaRecvAtHost").attributes["key"] == keys["send_key"]
    assert only(module, "tf._XlaSendFromHost").attributes["key"] == keys["recv_key"]
    assert only(module, "tf.Sin").parent_op.name == "tf_device.launch"


def test_host_follows_the_device_through_a_case():
    body = f"""
      %k = "tf.Abs"(%i) : (tensor<i32>) -> tensor<i32>
      %r = "tf.CaseRegion"(%k) ({{ {unary("a", "Sin", "x", OC)} "tf.Yield"(%a) : ({T}) -> () }},
        {{ "tf.Yield"(%x) : ({T}) -> () }}) {{is_stateless = true}} : (tensor<i32>) -> {T}"""
    mirror = only(transformed(cluster(body), EXTRACT), "tf.Sin").parent_op
    assert mirror.name == "tf.CaseRegion"
    assert mirror.operands[0].op.name == "tf._XlaRecvAtHost"


@pytest.mark.parametrize(
    ("first", "second", "words"), [(OC, "", "from the host"), ("", OC, "from the device")]
)
def test_strings_cannot_cross(first, second, words):
    body = f"""%s = "tf.Make"() {{{first}}} : () -> {S}
      %r = "tf.Take"(%s) {{{second}}} : ({S}) -> {T}"""
    assert_rejected(cluster(body), words, EXTRACT)


def test_shape_function_survives_preparation_for_export():
    text = cluster(SANDWICH).replace(T, "tensor<?xf32>")
    computation = only(transformed(text, f"{EXTRACT},tf-device-cluster-outlining"), "tf.Abs")
    module = transformed(str(computation.parent_op), "prepare-tpu-computation-for-tf-export")
    compute = only(module, "tf.XlaHostCompute")
    graph = module.body.symbol(compute.attributes["shape_inference_graph"].name)
    assert op_names(graph)[1:4] == ["tf._XlaRecvAtHost", "tf.Sin", "tf._XlaSendFromHost"]
    assert compute.attributes["_xla_token_input_nodes"] == ("_xla_token_arg_node",)


def test_conditionals_merge_unless_an_op_must_run_between():
    flag = "tf-merge-control-flow"
    module = transformed(cluster(conditional("a", "x") + conditional("r", "a")), flag)
    first, second, _ = only(module, "tf.IfRegion").body
    assert second.operands[0] is first.result
    between = conditional("a", "x") + unary("b", "Abs", "a") + conditional("r", "b")
    assert_unchanged(cluster(between), flag)


def test_embedding_mode_and_rewrite():
    layer = '_tpu_embedding_layer = "l"'
    text = f"""func.func @f(%i: tensor<2xi32>, %w: {T}, %m: {S}) {{
      "tf.EnqueueTPUEmbeddingSparseTensorBatch"(%i, %i, %w, %m) {{{layer}, table_ids = [0]}}
        : (tensor<2xi32>, tensor<2xi32>, {T}, {S}) -> ()
      %a = "tf.RecvTPUEmbeddingActivations"() {{{layer}, config = "c"}} : () -> {T}
      "tf.SendTPUEmbeddingGradients"(%a)
        {{{layer}, config = "c", operandSegmentSizes = array<i32: 1, 0>}} : ({T}) -> ()
      return
    }}"""
    flags = "tf-tpu-update-embedding-enqueue-op-inputs,tf-rewrite-tpu-embedding-ops"
    module = transformed(text, flags)
    assert only(module, "tf.Const").attributes["value"].array.item() == b"train"
    assert only(module, "tf.XlaRecvTPUEmbeddingDeduplicationData").result.use_count == 2

import pytest
from support.flow import only
from support.mlir import assert_becomes, assert_rejected, op_names, transformed
from support.tpu import TPU, TYPES, metadata, module, names, run

from tfbridge.dialects import func
from tfbridge.dialects.tf_device import Replicate
from tfbridge.formats.shardings import on_core

FORM = "tf-tpu-cluster-formation"
ROWS, COLUMNS = "{devices=[2,1]0,1}", "{devices=[1,2]0,1}"


def test_the_legacy_attribute_survives_a_round_trip():
    text = 'func.func @f() { "tf.A"() {_tpu_replicate = "c"} : () -> ()\n return }'
    there = "tf-canonicalize-compile-and-replicate-attributes"
    assert_becomes(text, there, text.replace('_tpu_replicate = "c"', TPU))
    assert_becomes(text, f"{there},tf-convert-to-legacy-compile-and-replicate-attributes", text)


def test_ops_among_a_computation_go_to_the_side_that_their_effects_need():
    text = f"""func.func @f(%a: !r, %b: !r, %x: !t) {{
      {metadata()}
      %0 = "tf.ReadVariableOp"(%a) {{{TPU}}} : (!r) -> !t
      "tf.AssignAddVariableOp"(%a, %x) : (!r, !t) -> ()
      "tf.AssignSubVariableOp"(%b, %x) : (!r, !t) -> ()
      "tf.AssignVariableOp"(%b, %0) {{{TPU}, device = "/device:TPU:0"}} : (!r, !t) -> ()
      return
    }}"""
    function = run(text, FORM).body.first
    assert names(function.body) == [
        "AssignSubVariableOp",
        "cluster",
        "AssignAddVariableOp",
        "return",
    ]
    assert not only(function, "tf.AssignVariableOp").attributes.keys() & {
        "device",
        "_replication_info",
    }


def test_a_value_cannot_leave_a_computation_and_come_back():
    text = f"""func.func @f(%x: !t) {{
      {metadata()}
      %0 = "tf.Neg"(%x) {{{TPU}}} : (!t) -> !t
      %1 = "tf.Exp"(%0) : (!t) -> !t
      %2 = "tf.Neg"(%1) {{{TPU}}} : (!t) -> !t
      return
    }}"""
    assert_rejected(module(text), "'tf.Exp' uses a result of a TPU computation", FORM)


SHARDED_REPLICAS = f"""func.func @f(%a: !t, %b: !t, %c: !t, %d: !t) -> (!t, !t, !t, !t) {{
  {metadata(replicas=2, cores=2)}
  %p = "tf.TPUPartitionedInput"(%a, %b) {{partition_dim = -1}} : (!t, !t) -> !t
  %q = "tf.TPUPartitionedInput"(%c, %d) {{partition_dim = -1}} : (!t, !t) -> !t
  %x = "tf.TPUReplicatedInput"(%p, %q) {{is_mirrored_variable = true}} : (!t, !t) -> !t
  %y = "tf.Neg"(%x) {{{TPU}}} : (!t) -> !t
  %o:2 = "tf.TPUReplicatedOutput"(%y) : (!t) -> (!t, !t)
  %i = "tf.Identity"(%o#0) : (!t) -> !t
  %u:2 = "tf.TPUPartitionedOutput"(%i) {{partition_dim = -1}} : (!t) -> (!t, !t)
  %v:2 = "tf.TPUPartitionedOutput"(%o#1) {{partition_dim = -1}} : (!t) -> (!t, !t)
  return %u#0, %u#1, %v#0, %v#1 : !t, !t, !t, !t
}}"""
PREPARE = "tf-tpu-partitioned-op-conversion,tf-tpu-reorder-replicate-partitioned-inputs"


def test_each_shard_of_each_replica_keeps_its_place():
    function = run(SHARDED_REPLICAS, f"{PREPARE},{FORM}").body.first
    op = only(function, "tf_device.replicate")
    assert names(function.body) == ["replicate", "return"]
    assert names(op.body) == [
        "TPUPartitionedInputV2",
        "cluster",
        "TPUPartitionedOutputV2",
        "return",
    ]
    shards = [[each.index for each in Replicate(op).operands(a)] for a in op.body.arguments]
    assert shards == [[0, 2], [1, 3]]
    assert [each.index for each in function.body.terminator.operands] == [0, 2, 1, 3]
    assert op.attributes["_mirrored_variable_indices"] == (0, 1)


@pytest.mark.parametrize(
    ("old", "new", "words"),
    [
        ('%v:2 = "tf.TPUPartitionedOutput"', '%v:2 = "tf.Other"', "one like it for each of 2"),
        ("(%p, %q)", "(%p, %d)", "all of its inputs to be partitioned"),
        ("num_cores_per_replica = 2", "num_cores_per_replica = 3", "a replica has 3 cores"),
        (f'"tf.Neg"(%x) {{{TPU}}}', '"tf.Neg"(%x)', "belongs to no TPU computation"),
        ("%p = ", f"{metadata()}\n%p = ", "the second one for the computation 'c'"),
    ],
)
def test_inconsistent_replication(old, new, words):
    assert_rejected(module(SHARDED_REPLICAS.replace(old, new)), words, f"{PREPARE},{FORM}")


def test_identities_go_from_a_cluster_and_its_callees_unless_they_change_a_returned_type():
    text = """func.func @f(%x: !t) {
      %i = "tf.Identity"(%x) : (!t) -> !t
      "tf_device.cluster"() ({
        %j = "tf.IdentityN"(%i) : (!t) -> !t
        %k = func.call @g(%j) : (!t) -> tensor<*xf32>
        tf_device.return
      }) : () -> ()
      return
    }
    func.func @g(%x: !t) -> tensor<*xf32> {
      %i = "tf.Identity"(%x) : (!t) -> !t
      %j = "tf.Identity"(%i) : (!t) -> tensor<*xf32>
      return %j : tensor<*xf32>
    }"""
    for function in run(text, "tf-tpu-identity-pruning").body:
        assert [name for name in op_names(function) if "Identity" in name] == ["tf.Identity"]


def sharded(first, second, spmd="true"):
    return f"""!m = tensor<4x4xf32>
    {TYPES}func.func @f(%x: !m) {{
      %r:2 = "tf_device.cluster_func"(%x, %x) {{func = @g, num_cores_per_replica = 2,
          use_spmd_for_xla_partitioning = {spmd}}} : (!m, !m) -> (!m, !m)
      return
    }}
    func.func @g(%x: !m {{tf.aliasing_output = 1}}, %y: !m) -> (!m, !m) {{
      %e = "tf.Exp"(%x) : (!m) -> !m
      %s = "tf.XlaSharding"(%e) {{_XlaSharding = "{first}"}} : (!m) -> !m
      %p = "tf.MatMul"(%s, %y) {{_XlaSharding = "{second}"}} : (!m, !m) -> !m
      %q = "tf.MatMul"(%y, %y) : (!m, !m) -> !m
      return %p, %q : !m, !m
    }}"""


@pytest.mark.parametrize(
    ("first", "inputs", "outputs", "spmd"),
    [
        (ROWS, (ROWS, ""), (COLUMNS, ROWS), True),
        ("{maximal device=1}", (on_core(0),) * 2, (on_core(0),) * 2, False),
        ("{devices=[1,1,2]0,1}", (on_core(0),) * 2, (on_core(0),) * 2, False),
    ],
)
def test_shardings_spread_to_the_edges_unless_spmd_cannot_take_them(first, inputs, outputs, spmd):
    result = transformed(sharded(first, COLUMNS), "tf-tpu-sharding-identification")
    attributes = only(result, "tf_device.cluster_func").attributes
    assert attributes["input_sharding_configuration"] == inputs
    assert attributes["output_sharding_configuration"] == outputs
    assert attributes["use_spmd_for_xla_partitioning"] is spmd
    assert (
        tuple(each["mhlo.sharding"] for each in func.result_attributes(result.body.last)) == outputs
    )


def test_one_variable_has_one_sharding():
    text = sharded(ROWS, COLUMNS).replace("aliasing_output = 1", "aliasing_output = 0")
    assert_rejected(text, "which are one variable", "tf-tpu-sharding-identification")


def test_what_is_equal_in_all_replicas():
    text = """func.func @f(%a: !r, %b: !r, %x: !t) {
      tf_device.replicate([%a, %b] as %own: !r, [%a, %b] as %mirror: !r)
          {n = 2 : i32, _mirrored_variable_indices = [1]} {
        %0 = "tf.ReadVariableOp"(%own) : (!r) -> !t
        %1 = "tf.ReadVariableOp"(%mirror) : (!r) -> !t
        "tf_device.cluster_func"(%0, %1, %x) {func = @g} : (!t, !t, !t) -> ()
      }
      return
    }
    func.func private @g(!t, !t, !t)"""
    callee = run(text, "tf-annotate-parameter-replication").body.last
    assert [bool(each) for each in func.argument_attributes(callee)] == [False, True, True]

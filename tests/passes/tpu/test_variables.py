import pytest
from support.flow import only
from support.mlir import op_names
from support.tpu import names, quoted, run

from tfbridge.dialects import func
from tfbridge.formats import protos
from tfbridge.passes.tpu.lowering.compile_metadata import read_metadata

CORES = 'devices = {TPU_REPLICATED_CORE_0 = ["/device:TPU:0", "/device:TPU:1"]}'


def assign(handle, value):
    return f'"tf.AssignVariableOp"({handle}, {value}) : (!r, !t) -> ()'


def read(name, handle):
    return f'{name} = "tf.ReadVariableOp"({handle}) : (!r) -> !t'


def test_a_variable_that_is_only_written_is_read_and_aliased_too():
    text = f"""func.func @f(%a: !r, %b: !r) {{
      {read("%x", "%a")}
      %r:2 = "tf_device.cluster_func"(%x) {{func = @g}} : (!t) -> (!t, !t)
      {assign("%b", "%r#0")}
      {assign("%a", "%r#1")}
      return
    }}
    func.func @g(%x: !t) -> (!t, !t) {{ return %x, %x : !t, !t }}"""
    result = run(text, "tf-tpu-resource-read-for-write,tf-device-mark-input-output-aliases")
    assert [each["tf.aliasing_output"] for each in func.argument_attributes(result.body.last)] == [
        1,
        0,
    ]


def test_shards_are_read_where_the_variable_was():
    text = f"""func.func @f(%a: !r, %b: !r, %y: !t) {{
      %v = "tf.TPUPartitionedInputV2"(%a, %b) {{partition_dims = []}} : (!r, !r) -> !r
      "tf.AssignAddVariableOp"(%a, %y) : (!r, !t) -> ()
      {read("%x", "%v")}
      %r = "tf_device.cluster_func"(%x) {{func = @g, use_spmd_for_xla_partitioning = true}}
          : (!t) -> !t
      {assign("%v", "%r")}
      return
    }}
    func.func private @g(!t) -> !t"""
    assert names(run(text, "tf-tpu-resource-partition").body.first.body) == [
        "AssignAddVariableOp",
        *["ReadVariableOp"] * 2,
        "TPUPartitionedInputV2",
        "cluster_func",
        "TPUPartitionedOutputV2",
        *["AssignVariableOp"] * 2,
        "return",
    ]


def test_a_shared_variable_is_written_once():
    text = f"""func.func @f(%shared: !r, %a: !r, %b: !r, %x: !t) {{
      tf_device.replicate([%a, %b] as %own: !r) {{n = 2 : i32}} {{
        {assign("%shared", "%x")}
        {assign("%own", "%x")}
      }}
      return
    }}"""
    function = run(text, "tf-hoist-replicate-invariant-resource-writes").body.first
    replicate, write, _ = function.body
    assert list(write.operands) == [function.body.arguments[0], replicate.results[0]]
    assert names(replicate.body) == ["AssignVariableOp", "return"]


@pytest.mark.parametrize(("between", "results"), [("", 0), (read("%old", "%a"), 1)])
def test_a_write_sinks_unless_it_would_overtake_a_read(between, results):
    text = f"""func.func @f(%a: !r, %x: !t) {{
      %r = "tf_device.parallel_execute"() ({{ tf_device.return }}, {{ tf_device.return %x : !t }})
          : () -> !t
      {between}
      {assign("%a", "%r")}
      return
    }}"""
    result = run(text, "tf-tpu-parallel-execute-sink-resource-write")
    parallel = only(result, "tf_device.parallel_execute")
    assert len(parallel.results) == results
    assert parallel.contains(only(result, "tf.AssignVariableOp")) == (not results)


def step(before="", after=""):
    return f"""{read("%x", "%v")}
      {before}
      %r = "tf_device.launch"() ({{
        %e = "tf.TPUExecute"(%x, %c#1) : (!t, !k) -> !t
        tf_device.return %e : !t
      }}) {{device = "TPU_REPLICATED_CORE_0"}} : () -> !t
      {after}
      {assign("%v", "%r")}"""


def training(body, beside=""):
    message = protos.TPUCompileMetadataProto(args=[{}], num_cores_per_replica=1)
    return f"""func.func @f(%packed: !r, %y: !t, %go: tensor<i1>) {{
      "tf.WhileRegion"() ({{ "tf.Yield"(%go) : (tensor<i1>) -> () }}, {{
        %c:2 = "tf_device.launch"() ({{
          %p:2 = "tf._TPUCompileMlir"() {{metadata = {quoted(message)}}} : () -> (!s, !k)
          tf_device.return %p#0, %p#1 : !s, !k
        }}) {{device = "/cpu:0"}} : () -> (!s, !k)
        {beside}
        tf_device.replicate(%packed as %v: !r)
            {{n = 2 : i32, _mirrored_variable_indices = [0], {CORES}}} {{
          {body}
        }}
        "tf.Yield"() : () -> ()
      }}) {{is_stateless = false}} : () -> ()
      return
    }}"""


MERGE = "tf-tpu-merge-variables-with-execute"


@pytest.mark.parametrize(
    ("before", "after", "updates"),
    [
        ("", "", (0,)),
        (read("%other", "%v"), "", (0,)),
        ("", read("%other", "%v"), (-1,)),
        (assign("%v", "%y"), "", None),
    ],
)
def test_accesses_merge_with_the_execution_if_none_comes_between(before, after, updates):
    result = run(training(step(before, after)), MERGE)
    execute = next(result.walk("tf.TPUExecute", "tf.TPUExecuteAndUpdateVariables"))
    assert execute.attributes.get("device_var_updates_indices") == updates
    assert len(execute.results) == (updates != (0,))


def test_a_packed_variable_is_accessed_on_its_tpu():
    result = run(training(step()), "tf-tpu-colocate-composite-resource-ops")
    for access in ("tf.ReadVariableOp", "tf.AssignVariableOp"):
        assert only(result, access).parent_op.attributes["device"] == "TPU_REPLICATED_CORE_0"


def test_variables_change_format_for_a_loop_and_back():
    pipeline = f"{MERGE},tf-tpu-variable-runtime-reformatting"
    function = run(training(step()), pipeline).body.first
    assert names(function.body) == [
        *["VarHandleOp"] * 2,
        "WhileRegion",
        "Const",
        "replicate",
        "return",
    ]
    assert len({op.attributes["shared_name"] for op in function.walk("tf.VarHandleOp")}) == 2
    assert op_names(function).count("tf.TPUReshardVariables") == 2
    (argument,) = read_metadata(only(function, "tf._TPUCompileMlir")).args
    assert (argument.enable_xla_sharding, argument.retval_index_for_sharding) == (2, 0)
    watched = run(training(step(), read("%peek", "%packed")), pipeline)
    assert "tf.TPUReshardVariables" not in op_names(watched)

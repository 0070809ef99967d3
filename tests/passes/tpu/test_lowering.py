import numpy as np
import pytest
from support.flow import only
from support.mlir import assert_rejected, op_names, parse
from support.tpu import HOST, TPU, module, names, placement, quoted, run

from tfbridge import ir
from tfbridge.dialects import tf
from tfbridge.formats import protos
from tfbridge.passes.tpu.lowering.compile_metadata import read_metadata

REWRITE = "tf-tpu-rewrite"
GRID = "{devices=[2,2]3,2,1,0}"


def computation(sharding="", cores=1, type="tensor<5x7xf32>"):
    return f"""func.func @main(%x: {type}) -> ({type}, !s) {{
      %s = "tf.TPUCompilationResult"() {{_tpu_compilation_status = "c"}} : () -> !s
      %r = "tf_device.cluster_func"(%x) {{func = @g, {TPU}, {placement(cores, cores)},
          input_sharding_configuration = ["{sharding}"], step_marker_location = "",
          output_sharding_configuration = ["{sharding}"], use_spmd_for_xla_partitioning = true}}
          : ({type}) -> {type}
      return %r, %s : {type}, !s
    }}
    func.func private @g(%x: {type}) -> {type} {{
      %r = "tf.Op"(%x) {{f = @h}} : ({type}) -> {type}
      return %r : {type}
    }}
    func.func @h() {{ return }}
    func.func @unrelated() {{ return }}"""


def test_the_program_parses_again_with_all_that_it_refers_to():
    text = computation().replace("@main", "@outer").replace("@h", "@main")
    compile = only(run(text, REWRITE, tpus=1), "tf._TPUCompileMlir")
    program = parse(compile.attributes["mlir_module"])
    assert {ir.symbol_name(each): ir.is_public(each) for each in program.body} == {
        "main": True,
        "main_0": False,
    }
    op = only(program, "tf.Op")
    assert op.attributes["f"] == ir.SymbolRef("main_0")
    assert op.location.in_file.file == "test.mlir"


def test_the_metadata_says_what_runs_where():
    result = run(computation(GRID, 4, "tensor<?x8xf32>"), REWRITE, tpus=4)
    compile = only(result, "tf._TPUCompileMlir")
    metadata = read_metadata(compile)
    assert [each.size for each in metadata.args[0].shape.dim] == [-1, 8]
    assert list(metadata.retvals[0].sharding.tile_assignment_devices) == [3, 2, 1, 0]
    ids = [list(each.replica_device_ids) for each in metadata.device_assignment.computation_devices]
    assert ids == [[3], [2], [1], [0]]
    assert [each.op.name for each in compile.operands] == ["tf.Shape"]
    devices = [each.parent_op.attributes["device"] for each in result.walk("tf.TPUExecute")]
    assert devices == [f"{HOST}/device:TPU:{number}" for number in (3, 2, 1, 0)]
    assert result.body.first.body.terminator.operands[1] is compile.parent_op.results[0]


def evaluate(function, x):
    """With programs that hand their input back. Also returns what each core was given."""
    values, given = {function.body.arguments[0]: x}, []
    rules = {
        "tf.Pad": lambda op, value, amounts: [np.pad(value, amounts)],
        "tf.Split": lambda op, axis, value: np.split(value, len(op.results), axis),
        "tf.Concat": lambda op, axis, *parts: [np.concatenate(parts, axis)],
        "tf.Slice": lambda op, value, _, sizes: [value[tuple(map(slice, sizes))]],
        "tf.TPUExecute": lambda op, value, _: given.append(value) or [value],
        "tf.Const": lambda op: [tf.constant_array(op.result)],
    }
    for op in function.walk(post_order=True):
        if op.name in rules:
            results = rules[op.name](op, *map(values.get, op.operands))
            assert [each.shape for each in results] == [each.shape for each in op.result_types]
        else:
            results = [values.get(v) for r in op.regions for v in r.entry.terminator.operands]
        values.update(zip(op.results, results, strict=False))
    return values[function.body.terminator.operands[0]], given


@pytest.mark.parametrize(
    ("sharding", "corners"),
    [
        (GRID, [25, 21, 4, 0]),
        ("{devices=[1,4]<=[4]}", [0, 2, 4, 6]),
        ("{devices=[2,1,2]0,2,1,3 last_tile_dim_replicate}", [0, 21, 0, 21]),
        ("{replicated}", [0, 0, 0, 0]),
        ("{maximal device=2}", [0]),
    ],
)
def test_tiles_reach_their_cores_and_join_up_again(sharding, corners):
    function = run(computation(sharding, 4), REWRITE, tpus=4).body.first
    for idle in [op for op in function.walk("tf.TPUExecute") if not op.results]:
        idle.erase()
    x = np.arange(35, dtype=np.float32).reshape(5, 7)
    result, given = evaluate(function, x)
    np.testing.assert_array_equal(result, x)
    assert [each[0, 0] for each in given] == corners


@pytest.mark.parametrize(
    ("old", "new", "words"),
    [
        ("TPU_SYSTEM", "CPU", "needs a TPU_SYSTEM device"),
        ("TPU:3", "GPU:3", "but tf.devices lists 1 of 3"),
        ("[3, 0, 0, 0,", "[4, 0, 0, 0,", "outside the mesh"),
        ("[3, 0, 0, 0,", "[2, 0, 0, 0,", "twice in its device_assignment"),
        ("[3, 0, 0, 0,", "[", "has 12 numbers in its device_assignment"),
        ('topology = "', 'topology = "", was = "', "but no topology"),
        ('topology = "', 'topology = "\\FF', "not a TopologyProto"),
        (GRID, "{devices=[2,1]0,1}", "is for the cores [0, 1]"),
        (GRID, "{devices=[1,1,4]<=[4]}", "cuts a dimension that tensor<5x7xf32> lacks"),
        (GRID, "{maximal device=4}", "names core 4"),
        (GRID, "{manual}", "is manual"),
        (GRID, "nonsense", "no valid XLA sharding"),
        ('location = ""', 'location = "LATER"', "unknown step_marker_location"),
        ("tf.versions", "tf.other", "needs the attribute tf.versions"),
        ("5x7xf32", "5x7xi3", "cannot pass operand 0"),
    ],
)
def test_what_cannot_be_placed(old, new, words):
    assert_rejected(module(computation(GRID, 4), tpus=4).replace(old, new), words, REWRITE)


def fed_by_iterator(device):
    message = protos.TPUCompileMetadataProto(args=[{}, {}], num_cores_per_replica=1)
    return f"""func.func @f(%it: !r {{tf.device = "{device}"}}, %x: !t) {{
      %c:2 = "tf_device.launch"() ({{
        %p:2 = "tf._TPUCompileMlir"() {{metadata = {quoted(message)}}} : () -> (!s, !k)
        tf_device.return %p#0, %p#1 : !s, !k
      }}) {{device = "/cpu:0"}} : () -> (!s, !k)
      %n = "tf.IteratorGetNext"(%it) : (!r) -> !t
      "tf_device.launch"() ({{
        "tf.TPUExecute"(%x, %n, %c#1) : (!t, !t, !k) -> ()
        tf_device.return
      }}) {{device = "/device:TPU:0"}} : () -> ()
      return
    }}"""


def test_the_compiler_chooses_the_layout_of_data_from_the_host():
    result = run(fed_by_iterator("/cpu:0"), "tf-tpu-dynamic-layout-pass")
    copy = only(result, "tf.TPUExecute").operands[1].op
    assert (copy.name, copy.attributes["device"]) == ("tf.TPUCopyWithLayout", "/device:TPU:0")
    assert copy.operands[1].op.attributes["index"] == 1
    arguments = read_metadata(only(result, "tf._TPUCompileMlir")).args
    assert [each.unrestricted_layout for each in arguments] == [False, True]
    on_device = run(fed_by_iterator("/device:TPU:0"), "tf-tpu-dynamic-layout-pass")
    assert "tf.TPUCopyWithLayout" not in op_names(on_device)


def test_each_host_compiles_for_itself():
    executes = "\n".join(
        f'"tf.TPUExecute"(%p#1) {{device = "/job:w/task:{task}/device:TPU:{tpu}"}} : (!k) -> ()'
        for task in (0, 1)
        for tpu in (0, 1)
    )
    text = f"""func.func @f() {{
      %p:2 = "tf._TPUCompileMlir"() {{metadata = "", device = "/job:w/task:0/device:CPU:0"}}
          : () -> (!s, !k)
      {executes}
      return
    }}"""
    function = run(text, "tf-tpu-compile-replication").body.first
    assert names(function.body)[:3] == [*["_TPUCompileMlir"] * 2, "TPUCompileSucceededAssert"]
    hosts = [op.operands[0].op.attributes["device"] for op in function.walk("tf.TPUExecute")]
    assert hosts == [f"/job:w/task:{task}/device:CPU:0" for task in (0, 0, 1, 1)]

from support.flow import only
from support.mlir import op_names, parse
from support.tpu import HOST, TPU, metadata, names, run

from tfbridge.dialects import func
from tfbridge.dialects.tf_device import Replicate

STEP = f"""func.func @main(%a: !r, %b: !r, %x: !t) -> !t {{
  {metadata(replicas=2)}
  %v = "tf.TPUReplicatedInput"(%a, %b) {{is_mirrored_variable = true}} : (!r, !r) -> !r
  %two = "tf.Const"() {{value = dense<2.0> : !t, {TPU}}} : () -> !t
  %y = "tf.Mul"(%x, %two) {{{TPU}}} : (!t, !t) -> !t
  "tf.AssignAddVariableOp"(%v, %y) {{{TPU}}} : (!r, !t) -> ()
  %o:2 = "tf.TPUReplicatedOutput"(%y) : (!t) -> (!t, !t)
  return %o#1 : !t
}}""".replace(TPU, '_tpu_replicate = "c"')


def test_a_step_is_compiled_once_and_updates_each_replica_in_place():
    (function,) = run(STEP, "tf-tpu-bridge").body
    assert names(function.body) == ["launch", "launch", "replicate", "return"]
    replicate = only(function, "tf_device.replicate")
    tpus = Replicate(replicate).devices["TPU_REPLICATED_CORE_0"]
    assert tpus == (f"{HOST}/device:TPU:1", f"{HOST}/device:TPU:0")
    execute = only(replicate, "tf.TPUExecuteAndUpdateVariables")
    assert execute.attributes["device_var_updates_indices"] == (1,)
    (program,) = parse(only(function, "tf._TPUCompileMlir").attributes["mlir_module"]).body
    assert op_names(program) == ["tf.Const", "tf.Mul", "tf.AddV2", "func.return"]
    assert all(
        each["mhlo.is_same_data_across_replicas"] for each in func.argument_attributes(program)
    )


def test_the_output_can_be_exported():
    result = run(STEP, "tf-tpu-bridge,tf-dialect-to-executor-v2")
    devices = [op.attributes["device"] for op in result.walk("tf.TPUExecuteAndUpdateVariables")]
    assert devices == [f"{HOST}/device:TPU:1", f"{HOST}/device:TPU:0"]

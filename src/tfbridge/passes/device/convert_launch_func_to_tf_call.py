"""Lowering of outlined launches to an op that TensorFlow's runtime knows."""

from tfbridge.dialects import tf_device
from tfbridge.dialects.tf import calls
from tfbridge.dialects.tf.building import partitioned_call
from tfbridge.ir import Builder, Operation, module_pass


@module_pass("tf-device-convert-launch-func-to-tf-call")
def convert_launch_func_to_tf_call(module: Operation) -> None:
    """Replaces each `launch_func` by a `tf.PartitionedCall` on the same device."""
    for launch in module.walk(tf_device.LAUNCH_FUNC):
        b, callee = Builder.before(launch), launch.attributes["func"]
        if function := calls.find_function(launch, callee):
            calls.mark_if_stateful(function)
        call = partitioned_call(b, callee, launch.operands, launch.result_types, stateful=False)
        call.attributes["device"] = launch.attributes["device"]
        launch.replace(call.results)

from tfbridge.dialects import tf_device
from tfbridge.ir import Builder, Operation, module_pass


@module_pass("tf-device-convert-launch-func-to-tf-call")
def convert_launch_func_to_tf_call(module: Operation) -> None:
    """Replaces each `launch_func` by a `tf.PartitionedCall` on the same device."""
    for launch in module.walk(tf_device.LAUNCH_FUNC):
        attributes = {"f": launch.attributes["func"], "device": launch.attributes["device"]}
        attributes |= dict.fromkeys(("config", "config_proto", "executor_type"), "")
        call = Builder.before(launch).create(
            "tf.PartitionedCall", launch.operands, launch.result_types, attributes
        )
        launch.replace(call.results)

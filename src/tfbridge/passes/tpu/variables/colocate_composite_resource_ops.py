"""Placement of the accesses to variables that span devices."""

from tfbridge.analysis.tpu.dataflow import EXECUTE, EXECUTE_AND_UPDATE, launch_of, parent_named
from tfbridge.analysis.tpu.markers import core_alias
from tfbridge.dialects import tf_device
from tfbridge.dialects.tf.variables import ASSIGN, READ
from tfbridge.dialects.tf_device import Replicate
from tfbridge.ir import Operation, Value, function_pass


@function_pass("tf-tpu-colocate-composite-resource-ops")
def tpu_colocate_composite_resource_ops(function: Operation) -> None:
    """Launches the reads and writes of a packed variable on each replica's own TPU.

    A packed handle stands for one variable on every device, and the device picks which is meant.
    """
    device = core_alias(0)
    for op in function.walk(tf_device.REPLICATE):
        replicate = Replicate(op)
        executes = op.walk(EXECUTE, EXECUTE_AND_UPDATE)
        if device not in replicate.devices or not any(map(launch_of, executes)):
            continue
        pending: list[Value] = [*replicate.packed_arguments]
        while pending:
            for user, number in pending.pop().uses:
                is_access = user.name in (READ, ASSIGN) and number == 0
                if user.name == "tf.Identity":
                    pending.append(user.result)
                elif is_access and not parent_named(user, tf_device.LAUNCH):
                    tf_device.wrap_in_launch(user, device)

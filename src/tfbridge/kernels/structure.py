"""The ops that the executor runs by itself."""

from tfbridge.dialects import tf_device
from tfbridge.dialects.tf import calls

STRUCTURE = frozenset(
    {*calls.CALLS, *calls.REGION_CONTROL_FLOW}
    | {tf_device.CLUSTER_FUNC, tf_device.LAUNCH, "tensor.cast"}
)
"""The ops that need no kernel, beside constants, terminators and those of `tf_executor`."""

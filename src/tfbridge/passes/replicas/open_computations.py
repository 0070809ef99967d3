"""Removal of computations' boundaries, once a whole function is to be one program."""

from tfbridge.dialects import tf_device
from tfbridge.dialects.tf_device.structure import inline_wrapper
from tfbridge.ir import Operation, function_pass
from tfbridge.passes.replicas.marks import FUNCTION_REPLICAS, REPLICAS


@function_pass("tfbridge-open-computations")
def open_computations(function: Operation) -> None:
    """Inlines the launches that keep computations whole, and notes how many replicas they have."""
    for launch in function.walk(tf_device.LAUNCH):
        if (replicas := launch.attributes.get(REPLICAS)) is None:
            continue
        if replicas > 1:
            others = function.attributes.setdefault(FUNCTION_REPLICAS, replicas)
            if others != replicas:
                raise launch.error(
                    f"has {replicas:d} replicas, but an earlier computation has {others:d}",
                    "put the two in different signatures",
                )
        inline_wrapper(launch)

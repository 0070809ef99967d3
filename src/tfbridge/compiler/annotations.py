"""Sending a module through the bridge, if it needs that."""

from tfbridge.compiler.running import run_passes
from tfbridge.dialects.tf import traits
from tfbridge.ir import Operation
from tfbridge.passes.replicas.marks import (
    CORES,
    FUNCTION_REPLICAS,
    HOST_CALL,
    REPLICAS,
    SHARDING,
)


def bridged(module: Operation) -> Operation:
    """Changes it in place. A cluster of a module that has been through is left as it is."""
    if not any(module.walk(*traits.TPU, *traits.COLLECTIVE)):
        return module
    if not any(REPLICAS in op.attributes for op in module.walk()):
        run_passes(module, "tfbridge-replicas")
    return module


def is_for_devices(function: Operation) -> bool:
    """Whether a flattened function has replicas, shardings over cores, or host calls."""
    return FUNCTION_REPLICAS in function.attributes or any(
        op.name == HOST_CALL or op.attributes.get(CORES, 1) > 1
        for op in function.walk(HOST_CALL, SHARDING)
    )

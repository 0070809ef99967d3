"""Sending a module through the bridge, if it needs that."""

from tfbridge.ir import Operation
from tfbridge.legalize.host_ops import RUNS_IN_NUMPY
from tfbridge.passes.replicas.marks import (
    COLLECTIVES,
    CORES,
    FUNCTION_REPLICAS,
    HOST_CALL,
    REPLICAS,
    SHARDING,
)


def bridged(module: Operation) -> Operation:
    """Changes it in place. A cluster of a module that has been through is left as it is."""
    names = {op.name for op in module.walk()}
    if not any("TPU" in name or name in COLLECTIVES for name in names):
        return module
    if not any(REPLICAS in op.attributes for op in module.walk()):
        from tfbridge.runtime.compiler import run_passes
        from tfbridge.runtime.host.single_ops import runs_in_numpy

        with RUNS_IN_NUMPY.provided(runs_in_numpy):
            run_passes(module, "tfbridge-replicas")
    return module


def is_for_devices(function: Operation) -> bool:
    """Whether a flattened function has replicas, shardings over cores, or host calls."""
    return FUNCTION_REPLICAS in function.attributes or any(
        op.name == HOST_CALL or op.attributes.get(CORES, 1) > 1
        for op in function.walk(HOST_CALL, SHARDING)
    )

"""What a module's annotations for devices call for."""

from tfbridge.dialects.tf import traits
from tfbridge.ir import Operation
from tfbridge.passes.replicas.marks import CORES, FUNCTION_REPLICAS, HOST_CALL, REPLICAS, SHARDING


def bridged(module: Operation, pipeline: str) -> str:
    """The pipeline, after the bridge if the module needs that and has not been through it."""
    needs_it = any(module.walk(*traits.TPU, *traits.COLLECTIVE))
    is_due = needs_it and not any(REPLICAS in op.attributes for op in module.walk())
    return f"tfbridge-replicas, {pipeline}" if is_due else pipeline


def is_for_devices(function: Operation) -> bool:
    """Whether a flattened function has replicas, shardings over cores, or host calls."""
    return FUNCTION_REPLICAS in function.attributes or any(
        op.name == HOST_CALL or op.attributes.get(CORES, 1) > 1
        for op in function.walk(HOST_CALL, SHARDING)
    )

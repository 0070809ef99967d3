"""What a module's annotations for devices call for."""

from tfbridge.analysis.tpu.dataflow import COMPILE
from tfbridge.dialects.tf import traits
from tfbridge.ir import Operation
from tfbridge.passes.replicas.assume_tpus import computations
from tfbridge.passes.replicas.marks import CORES, FUNCTION_REPLICAS, HOST_CALL, REPLICAS, SHARDING


def is_for_tpus(module: Operation) -> bool:
    """Whether it is written for TPUs or for replicas, at whatever stage of the bridge."""
    return any(map(_is_annotated, module.walk())) or bool(computations(module))


def _is_annotated(op: Operation) -> bool:
    is_marked = REPLICAS in op.attributes or CORES in op.attributes
    return is_marked or op.name in traits.TPU or op.name in traits.COLLECTIVE


def has_tpu_programs(module: Operation) -> bool:
    """Whether the bridge will leave compile and execute ops in it, or has done so."""
    return any(module.walk(COMPILE)) or bool(computations(module))


def through_bridge(module: Operation) -> list[str]:
    """The passes that lower its TPU computations, if it has any."""
    return ["tfbridge-prepare-for-bridge", "tf-tpu-bridge{strict}"] if computations(module) else []


def bridged(module: Operation, pipeline: str) -> str:
    """The pipeline, after the bridge and the linking of its programs if the module needs those."""
    if not is_for_tpus(module) or any(REPLICAS in op.attributes for op in module.walk()):
        return pipeline
    return ", ".join([*through_bridge(module), "tfbridge-replicas", pipeline])


def is_for_devices(function: Operation) -> bool:
    """Whether a flattened function has replicas, shardings over cores, or host calls."""
    return FUNCTION_REPLICAS in function.attributes or any(
        op.name == HOST_CALL or op.attributes.get(CORES, 1) > 1
        for op in function.walk(HOST_CALL, SHARDING)
    )

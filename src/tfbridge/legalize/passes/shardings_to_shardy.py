"""Lowering of sharding annotations for Shardy, XLA's partitioner."""

from tfbridge.dialects import tf
from tfbridge.formats.shardings import Kind, read_sharding
from tfbridge.ir import Builder, Operation, function_pass
from tfbridge.legalize.devices.mesh import mesh_of
from tfbridge.passes.replicas.marks import CORES, FUNCTION_CORES, SHARDING
from tfbridge.passes.replicas.spell_shardings import stated_sharding


@function_pass("tfbridge-shardings-to-shardy")
def shardings_to_shardy(function: Operation) -> None:
    """Turns each `XlaSharding` of a computation with several cores into a Shardy constraint.

    A value that is meant for one core goes wherever the partitioner likes.
    """
    annotations = [op for op in function.walk(SHARDING) if op.attributes.get(CORES, 1) > 1]
    if not annotations:
        return
    function.attributes[FUNCTION_CORES] = max(op.attributes[CORES] for op in annotations)
    mesh = mesh_of(function)
    for op in annotations:
        x, sharding = op.operands[0], read_sharding(stated_sharding(op))
        if sharding is None:
            raise op.error("has a sharding that cannot be read")
        if max(sharding.devices, default=0) >= mesh.cores:
            raise op.error(f"names core {max(sharding.devices)}, but a replica has {mesh.cores}")
        if x.type.is_static and sharding.kind in (Kind.TILED, Kind.REPLICATED):
            if max(sharding.cuts, default=-1) >= (rank := len(x.type.dims)):
                raise op.error(f"cuts dimension {max(sharding.cuts)} of a tensor of rank {rank}")
            spelled = mesh.sharding(sharding, rank, tf.attribute(op, "unspecified_dims"))
            x = Builder.before(op).value("sdy.sharding_constraint", [x], x.type, sharding=spelled)
        op.replace([x])

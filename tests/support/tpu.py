"""A shorthand for the IR of the TPU bridge."""

from support.mlir import transformed
from tfbridge import ir
from tfbridge.formats import protos

HOST = "/job:w/replica:0/task:0"
TPU = '_replication_info = "c", _xla_compile_device_type = "TPU"'
TYPES = """!t = tensor<f32>
!r = tensor<!tf_type.resource<tensor<f32>>>
!s = tensor<!tf_type.string>
!k = tensor<3x!tf_type.string>
"""


def module(functions, tpus=2):
    names = ["CPU:0", "TPU_SYSTEM:0", *(f"TPU:{number}" for number in range(tpus))]
    devices = ", ".join(f'"{HOST}/device:{name}"' for name in names)
    attributes = f"tf.devices = [{devices}], tf.versions = {{producer = 1 : i32}}"
    return f"{TYPES}module attributes {{{attributes}}} {{\n{functions}\n}}"


def run(functions, pipeline, tpus=2):
    return transformed(module(functions, tpus), pipeline)


def quoted(message):
    return ir.spell_attribute(ir.from_bytes(message.SerializeToString()))


def placement(tpus, cores):
    """The attributes for a row of `tpus` chips, given to the replicas from the last one down."""
    positions = [[x, 0, 0, 0] for x in range(tpus)]
    topology = protos.TopologyProto(
        mesh_shape=[tpus, 1, 1, 1],
        num_tasks=1,
        num_tpu_devices_per_task=tpus,
        device_coordinates=[number for each in positions for number in each],
    )
    wanted = [number for each in reversed(positions) for number in each]
    return (
        f"topology = {quoted(topology)}, device_assignment = {wanted}, "
        f"num_cores_per_replica = {cores}"
    )


def metadata(replicas=1, cores=1, spmd=False):
    return f""""tf.TPUReplicateMetadata"() {{{TPU}, num_replicas = {replicas},
        {placement(replicas * cores, cores)}, step_marker_location = "",
        use_spmd_for_xla_partitioning = {str(spmd).lower()}}} : () -> ()"""


def names(block):
    """Of the ops directly in it, without their dialects."""
    return [op.name.partition(".")[2] for op in block]

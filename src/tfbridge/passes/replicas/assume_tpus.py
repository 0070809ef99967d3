"""A made-up TPU system, for the bridge to place a graph on where there is none."""

from tfbridge.analysis.tpu import markers
from tfbridge.analysis.tpu.dataflow import METADATA
from tfbridge.dialects import tf_device
from tfbridge.dialects.tf.devices import DEVICES
from tfbridge.dialects.tf.names import VERSIONS
from tfbridge.formats import protos
from tfbridge.ir import Operation, from_bytes, module_pass

_HOST = "/job:localhost/replica:0/task:0/device:"
_MOST_CORES = 1 << 16
_DEFAULTS = {markers.CORES_PER_REPLICA: 1, markers.USE_SPMD: False, "step_marker_location": ""}


@module_pass("tfbridge-assume-tpus")
def assume_tpus(module: Operation) -> None:
    """Declares one host with a row of TPUs, and assigns each computation the first of them.

    The graph's own topology is dropped, which changes no value. Soft placement is allowed.
    """
    sizes = {op: _devices_needed(op) for op in computations(module)}
    count = max(sizes.values(), default=1)
    names = ["CPU:0", "TPU_SYSTEM:0", *(f"TPU:{number}" for number in range(count))]
    module.attributes[DEVICES] = tuple(_HOST + each for each in names)
    module.attributes.setdefault(VERSIONS, {})
    topology = protos.TopologyProto(
        mesh_shape=[count, 1, 1, 1],
        num_tasks=1,
        num_tpu_devices_per_task=count,
        device_coordinates=_row(count),
    )
    for op, size in sizes.items():
        op.attributes = _DEFAULTS | op.attributes
        op.attributes |= {
            markers.TOPOLOGY: from_bytes(topology.SerializeToString()),
            markers.DEVICE_ASSIGNMENT: _row(size),
            markers.SOFT_PLACEMENT: True,
        }


def computations(module: Operation) -> list[Operation]:
    """What stands for each TPU computation that the bridge has not yet lowered."""
    return [
        op
        for op in module.walk(METADATA, tf_device.CLUSTER, tf_device.CLUSTER_FUNC)
        if op.name == METADATA or op.attributes.get(markers.COMPILE_DEVICE_TYPE) == "TPU"
    ]


def _devices_needed(op: Operation) -> int:
    replicate = op.enclosing(tf_device.REPLICATE)
    replicas = (
        tf_device.Replicate(replicate).n if replicate else op.attributes.get("num_replicas", 1)
    )
    count = int(replicas * op.attributes.get(markers.CORES_PER_REPLICA, 1))
    if count > _MOST_CORES:
        raise op.error(f"asks for {count} devices, and no system has more than {_MOST_CORES}")
    return max(count, 1)


def _row(count: int) -> tuple[int, ...]:
    return tuple(each for number in range(count) for each in (number, 0, 0, 0))

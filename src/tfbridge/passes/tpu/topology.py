"""Which devices compile and run a cluster, from `tf.devices` and the cluster's TPU topology."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from google.protobuf.message import DecodeError

from tfbridge.analysis.tpu.markers import (
    CORES_PER_REPLICA,
    DEVICE_ASSIGNMENT,
    REPLICATED_CORE,
    TOPOLOGY,
)
from tfbridge.dialects import tf_device
from tfbridge.dialects.tf.devices import DeviceName, module_devices, parse_device
from tfbridge.errors import plural
from tfbridge.formats import protos
from tfbridge.ir import Operation, symbol_table, to_bytes

_MESH_RANK = 4

Position = tuple[int, ...]
"""Of a core in the mesh: x, y, z, and its number on the chip."""


def host_alias(core: int) -> str:
    """What launches inside a replicate call the host of a logical core."""
    return f"TPU_REPLICATED_HOST_{core}"


def logical_core(device: str) -> int | None:
    """The number in a device such as `/device:TPU_REPLICATED_CORE:1`; None for other devices."""
    name = parse_device(device)
    return (name.id or 0) if name is not None and name.type == REPLICATED_CORE else None


def host_of(device: DeviceName) -> str:
    return str(device._replace(type="CPU", id=0))


@dataclass(frozen=True)
class Assignment:
    """The devices that compile and run a cluster."""

    compilation_device: str
    tpus: Sequence[Sequence[DeviceName]]
    """For each replica, the TPU of each logical core."""
    ids: Sequence[Sequence[int]] | None = None
    """XLA's numbers for the same, if there is a topology."""

    def devices(self, core: int) -> list[str]:
        """One logical core's TPU in each replica."""
        return [str(replica[core]) for replica in self.tpus]

    def hosts(self, core: int) -> list[str]:
        return [host_of(replica[core]) for replica in self.tpus]


def assign_devices(cluster: Operation, replicas: int = 1) -> Assignment:
    """For a cluster or a `cluster_func`, with the attributes of its `TPUReplicateMetadata`."""
    cores = cluster.required(CORES_PER_REPLICA, int)
    topology = cluster.required(TOPOLOGY, str)
    wanted = cluster.required(DEVICE_ASSIGNMENT, tuple)
    if not all(isinstance(each, int) for each in wanted):
        raise cluster.error(f"needs only integers in its {DEVICE_ASSIGNMENT}")
    if cores < 1:
        raise cluster.error(f"needs 1 or more as its {CORES_PER_REPLICA}")
    compiler, tasks = _tpu_system(cluster)
    if not topology:
        if wanted:
            raise cluster.error(f"has a {DEVICE_ASSIGNMENT}, but no {TOPOLOGY} to read it by")
        return Assignment(compiler, _one_core_each(cluster, tasks, replicas, cores))

    mesh, tpus = _read_topology(cluster, topology, tasks)
    if len(wanted) != replicas * cores * _MESH_RANK:
        raise cluster.error(
            f"has {len(wanted)} numbers in its {DEVICE_ASSIGNMENT}, but needs {_MESH_RANK} "
            f"for each of {plural(cores, 'core')} in {plural(replicas, 'replica')}"
        )
    positions = _positions(cluster, DEVICE_ASSIGNMENT, wanted, mesh)
    if missing := [each for each in positions if each not in tpus]:
        raise cluster.error(f"asks for the core at {missing[0]}, which its {TOPOLOGY} lacks")
    rows = [positions[start : start + cores] for start in range(0, len(positions), cores)]
    ids = [[((z * mesh[1] + y) * mesh[0] + x) * mesh[3] + c for x, y, z, c in row] for row in rows]
    return Assignment(compiler, [[tpus[each] for each in row] for row in rows], ids)


def core_hosts(cluster: Operation) -> list[str]:
    """Where the host side of each logical core runs. Inside a replicate these are aliases."""
    if cluster.enclosing(tf_device.REPLICATE):
        cores = cluster.attributes.get(CORES_PER_REPLICA, 1)
        return [host_alias(core) for core in range(cores)]
    return [host_of(tpu) for tpu in assign_devices(cluster).tpus[0]]


def host_device(cluster: Operation) -> str:
    """Where the outside-compiled ops of a cluster run, whether or not it is for a TPU."""
    devices = module_devices(symbol_table(cluster))
    if cluster.enclosing(tf_device.REPLICATE) or any(each.type == "TPU" for each in devices):
        return core_hosts(cluster)[0]
    hosts = [each for each in devices if each.type == "CPU" and each.id == 0]
    if not hosts:
        raise cluster.error("needs a host, but the module's tf.devices lists no CPU:0")
    return str(next((each for each in reversed(hosts) if each.job == "chief"), hosts[0]))


def _tpu_system(cluster: Operation) -> tuple[str, list[list[DeviceName]]]:
    """The device that compiles, and the TPUs of each task."""
    devices = module_devices(symbol_table(cluster))
    systems = [each for each in devices if each.type == "TPU_SYSTEM" and each.id == 0]
    if not systems:
        raise cluster.error("needs a TPU_SYSTEM device, but the module's tf.devices lists none")
    if len({(each.job, each.replica) for each in systems}) > 1:
        raise cluster.error("needs all the TPU_SYSTEM devices to be of one job and one replica")
    systems.sort(key=lambda each: each.task or 0)
    by_host: dict[str, list[DeviceName]] = {host_of(each): [] for each in systems}
    for tpu in sorted((each for each in devices if each.type == "TPU"), key=lambda d: d.id or 0):
        by_host.get(host_of(tpu), []).append(tpu)
    tasks = list(by_host.values())
    if len(counts := {len(task) for task in tasks}) > 1:
        raise cluster.error(f"needs as many TPUs on every host, but they have {sorted(counts)}")
    return host_of(systems[0]), tasks


def _one_core_each(
    cluster: Operation, tasks: list[list[DeviceName]], replicas: int, cores: int
) -> list[list[DeviceName]]:
    tpus = [tpu for task in tasks for tpu in task]
    if cores != 1:
        raise cluster.error(f"needs a {TOPOLOGY} to place {cores} cores for each replica")
    if not tpus or replicas not in (1, len(tpus)):
        raise cluster.error(
            f"has {plural(replicas, 'replica')} for {plural(len(tpus), 'TPU')}",
            f"without a {TOPOLOGY} there must be one replica, or one for every TPU",
        )
    return [[tpu] for tpu in tpus[:replicas]]


def _read_topology(
    cluster: Operation, serialized: str, tasks: list[list[DeviceName]]
) -> tuple[Position, dict[Position, DeviceName]]:
    """The shape of the mesh, and the TPU at each position."""
    try:
        topology = protos.TopologyProto.FromString(to_bytes(serialized))
    except DecodeError:
        raise cluster.error(f"has a {TOPOLOGY} that is not a TopologyProto") from None
    mesh, tpus = tuple(topology.mesh_shape), [tpu for task in tasks for tpu in task]
    if len(mesh) != _MESH_RANK or min(mesh) < 1:
        raise cluster.error(f"needs {_MESH_RANK} positive sizes for its mesh, but has {mesh}")
    if (topology.num_tasks, topology.num_tpu_devices_per_task) != (len(tasks), len(tasks[0])):
        raise cluster.error(
            f"has a {TOPOLOGY} for {plural(topology.num_tasks, 'host')} of "
            f"{plural(topology.num_tpu_devices_per_task, 'TPU')}, "
            f"but tf.devices lists {len(tasks)} of {len(tasks[0])}"
        )
    if len(topology.device_coordinates) != len(tpus) * _MESH_RANK:
        raise cluster.error(f"needs {_MESH_RANK} coordinates for each TPU in its {TOPOLOGY}")
    positions = _positions(cluster, TOPOLOGY, topology.device_coordinates, mesh)
    return mesh, dict(zip(positions, tpus, strict=True))


def _positions(
    cluster: Operation, source: str, numbers: Sequence[int], mesh: Position
) -> list[Position]:
    positions: dict[Position, None] = {}
    for start in range(0, len(numbers), _MESH_RANK):
        position = tuple(map(int, numbers[start : start + _MESH_RANK]))
        if not all(0 <= each < size for each, size in zip(position, mesh, strict=True)):
            raise cluster.error(f"has {position} in its {source}, outside the mesh of {mesh}")
        if position in positions:
            raise cluster.error(f"has {position} twice in its {source}")
        positions[position] = None
    return list(positions)

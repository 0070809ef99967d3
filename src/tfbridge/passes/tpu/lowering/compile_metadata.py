"""The `TPUCompileMetadataProto` that describes a program's inputs, outputs and devices."""

import contextlib
from collections.abc import Iterator

from google.protobuf.message import DecodeError

from tfbridge.analysis.tpu import markers
from tfbridge.dialects import func, tf
from tfbridge.dialects.tf import calls
from tfbridge.dialects.tf.types import enum_from_type
from tfbridge.errors import Error, plural
from tfbridge.formats import protos
from tfbridge.formats.protos import Message
from tfbridge.formats.shardings import Kind, read_sharding, sharding_message
from tfbridge.formats.tensors import write_shape
from tfbridge.ir import Operation, from_bytes, to_bytes
from tfbridge.passes.tpu.topology import Assignment

_STEP_MARKER, _OPTIONS = "step_marker_location", "tpu_compile_options_proto"


def build_metadata(cluster: Operation, assignment: Assignment) -> Message:
    metadata = protos.TPUCompileMetadataProto(
        num_replicas=len(assignment.tpus),
        num_cores_per_replica=len(assignment.tpus[0]),
        use_spmd_for_xla_partitioning=cluster.required(markers.USE_SPMD, bool),
        use_shardy_partitioner=cluster.attributes.get("use_shardy_partitioner") is True,
    )
    marker = cluster.required(_STEP_MARKER, str)
    try:
        metadata.step_marker_location = marker or "STEP_MARK_AT_ENTRY"
    except ValueError:
        raise cluster.error(f"has the unknown {_STEP_MARKER} {marker!r}") from None
    if _OPTIONS in cluster.attributes:
        _parse_into(metadata.compile_options, cluster, _OPTIONS)
    if assignment.ids is not None:
        devices = metadata.device_assignment
        devices.replica_count = len(assignment.ids)
        devices.computation_count = len(assignment.ids[0])
        for ids in zip(*assignment.ids, strict=True):
            devices.computation_devices.add(replica_device_ids=ids)
    _add_arguments(metadata, cluster)
    for sharding in _shardings(cluster, markers.OUTPUT_SHARDINGS, len(cluster.results)):
        metadata.retvals.add(sharding=sharding)
    return metadata


def read_metadata(compile: Operation) -> Message:
    """That of a `_TPUCompileMlir`."""
    return _parse_into(protos.TPUCompileMetadataProto(), compile, "metadata")


@contextlib.contextmanager
def editing_metadata(compile: Operation) -> Iterator[Message]:
    yield (metadata := read_metadata(compile))
    compile.attributes["metadata"] = from_bytes(metadata.SerializeToString())


def metadata_argument(compile: Operation, metadata: Message, core: int, number: int) -> Message:
    """The entry for one operand of a core's execution. A core gets only what it holds."""
    held = metadata.args
    if metadata.num_cores_per_replica > 1:
        held = [each for each in held if _is_on(each.sharding, core)]
    if number >= len(held):
        raise compile.error(f"describes too few inputs in its metadata for core {core}")
    return held[number]


def _is_on(sharding: Message, core: int) -> bool:
    return sharding.type != Kind.MAXIMAL or core in sharding.tile_assignment_devices


def _parse_into(message: Message, op: Operation, name: str) -> Message:
    try:
        message.ParseFromString(to_bytes(op.required(name, str)))
    except DecodeError:
        raise op.error(f"needs a {message.DESCRIPTOR.name} as its attribute {name}") from None
    return message


def _add_arguments(metadata: Message, cluster: Operation) -> None:
    attributes = func.argument_attributes(calls.function_of(cluster, "func"))
    if len(attributes) != len(cluster.operands):
        raise cluster.error(f"calls a function of {plural(len(attributes), 'argument')}")
    shardings = _shardings(cluster, markers.INPUT_SHARDINGS, len(cluster.operands))
    bounded = set(cluster.attributes.get("_dynamic_arg_index", ()))
    for number, type in enumerate(cluster.operand_types):
        try:
            dtype = enum_from_type(type.element)
        except Error:
            raise cluster.error(f"cannot pass operand {number}, a {type}, to a TPU") from None
        is_same = attributes[number].get(markers.SAME_ACROSS_REPLICAS) is True
        argument = metadata.args.add(
            dtype=dtype,
            kind="VARIABLE" if tf.is_resource(type) else "PARAMETER",
            sharding=shardings[number],
            is_same_data_across_replicas=is_same,
            is_bounded_dynamic_dim=[number in bounded],
        )
        write_shape(argument.shape, type.shape)


def _shardings(cluster: Operation, name: str, count: int) -> list[Message]:
    listed = cluster.required(name, tuple)
    if len(listed) != count:
        raise cluster.error(f"needs {plural(count, 'sharding')} in {name}, but has {len(listed)}")
    for number, each in enumerate(listed):
        if read_sharding(each) is None:
            raise cluster.error(f"has no valid XLA sharding as entry {number} of {name}")
    return [sharding_message(each) for each in listed]

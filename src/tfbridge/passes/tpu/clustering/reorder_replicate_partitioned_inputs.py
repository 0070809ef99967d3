"""Preparation of inputs that are both replicated and sharded, before cluster formation."""

from tfbridge.analysis.tpu.dataflow import (
    METADATA,
    PARTITIONED_INPUT,
    REPLICATED_INPUT,
    is_packed,
    shards_of,
)
from tfbridge.analysis.tpu.markers import CORES_PER_REPLICA, XLA_SHARDING
from tfbridge.dialects import tf
from tfbridge.ir import Block, Builder, Operation, Value, function_pass


@function_pass("tf-tpu-reorder-replicate-partitioned-inputs")
def tpu_reorder_replicate_partitioned_inputs(function: Operation) -> None:
    """Turns a replicated input of partitioned inputs into a partitioned input of replicated ones.

    Each shard can then become an argument of the replicate.
    """
    cores: dict[Block, int] = {}
    for metadata in function.walk(METADATA):
        cores.setdefault(metadata.block, tf.attribute(metadata, CORES_PER_REPLICA))
    for op in function.walk(REPLICATED_INPUT):
        if replicas := [each for v in op.operands if (each := v.defined_by(PARTITIONED_INPUT))]:
            _check_alike(op, replicas)
            _swap(op, replicas[0], [shards_of(each, cores.get(op.block)) for each in replicas])
    for op in function.walk(PARTITIONED_INPUT):
        op.erase_if_unused()


def _check_alike(op: Operation, replicas: list[Operation]) -> None:
    if len(replicas) != len(op.operands):
        raise op.error("needs all of its inputs to be partitioned, or none")
    first = replicas[0]
    for other in replicas[1:]:
        for name in ("partition_dims", "is_packed"):
            if tf.attribute(other, name) != tf.attribute(first, name):
                raise other.error(f"differs from the first replica's input in {name}")
        if len(other.operands) != len(first.operands):
            raise other.error(f"needs {len(first.operands)} operands, like the first replica's")
        if other.attributes.get(XLA_SHARDING) != first.attributes.get(XLA_SHARDING):
            raise op.error("needs the same sharding on the input of every replica")


def _swap(op: Operation, first: Operation, shards: list[list[Value]]) -> None:
    b, per_core = Builder.before(op), []
    for values in zip(*shards, strict=True):
        packed = is_packed(op) or (is_packed(first) and len(set(values)) == 1)
        attributes = {**op.attributes, "is_packed": packed}
        operands = values[:1] if packed else values
        per_core.append(b.value(REPLICATED_INPUT, operands, values[0].type, **attributes))
    b.location = first.location
    attributes = {**first.attributes, "is_packed": False}
    op.replace([b.value(PARTITIONED_INPUT, per_core, op.result.type, **attributes)])

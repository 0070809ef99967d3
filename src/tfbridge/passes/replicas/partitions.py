"""Partitioned inputs and outputs as plain joins and splits. XLA decides where the parts lie."""

import math
from collections.abc import Sequence

from tfbridge.dialects import tf
from tfbridge.formats.shardings import read_sharding
from tfbridge.ir import Builder, Operation, Value
from tfbridge.passes.replicas.spell_shardings import stated_sharding
from tfbridge.passes.tpu.dataflow import PARTITIONED_INPUT, PARTITIONED_OUTPUT, is_packed


def lower_partitions(function: Operation) -> None:
    for op in reversed(list(function.walk(PARTITIONED_INPUT, PARTITIONED_OUTPUT))):
        if not op.is_used:
            op.erase()
        elif tf.is_resource(op.operands[0].type):
            raise op.error("partitions a variable, which needs use_spmd_for_xla_partitioning")
        else:
            op.replace(_joined(op) if op.name == PARTITIONED_INPUT else _split(op))


def _cuts(op: Operation) -> list[tuple[int, int]]:
    return [(axis, n) for axis, n in enumerate(tf.attribute(op, "partition_dims")) if n > 1]


def _tiles(op: Operation, cores: int) -> Sequence[int]:
    """For each core, the number of the tile that it holds."""
    count = math.prod(parts for _, parts in _cuts(op))
    if cores % count:
        raise op.error(f"cannot share {count} parts among {cores} cores")
    sharding = read_sharding(stated_sharding(op))
    is_stated = sharding is not None and sorted(sharding.devices) == list(range(cores))
    order = sharding.devices if sharding and is_stated else range(cores)
    return [order.index(core) // (cores // count) for core in range(cores)]


def _joined(op: Operation) -> list[Value]:
    b, cuts = Builder.before(op), _cuts(op)
    if is_packed(op):
        parts = [op.operands[0]] * math.prod(count for _, count in cuts)
    else:
        held = list(zip(_tiles(op, len(op.operands)), op.operands, strict=True))
        first_holders = dict(reversed(held))
        parts = [first_holders[tile] for tile in sorted(first_holders)]
    for axis, count in reversed(cuts):
        rows = (parts[start : start + count] for start in range(0, len(parts), count))
        parts = [tf.build(b, "ConcatV2", row, tf.constant(b, axis)) for row in rows]
    return parts


def _split(op: Operation) -> list[Value]:
    b, parts = Builder.before(op), [op.operands[0]]
    for axis, count in _cuts(op):
        splits = [tf.build_op(b, "Split", tf.constant(b, axis), p, num_split=count) for p in parts]
        parts = [part for split in splits for part in split.results]
    return [parts[tile] for tile in _tiles(op, len(op.results))]

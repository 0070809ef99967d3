"""Unrolling of replicas into the executor dialect, on the way to export."""

from tfbridge.analysis.tpu.host_transfers import DEVICE_ORDINAL
from tfbridge.analysis.tpu.markers import core_alias
from tfbridge.dialects import tf, tf_device
from tfbridge.dialects.tf import traits
from tfbridge.dialects.tf.devices import device_of, parse_device
from tfbridge.dialects.tf_device import Replicate
from tfbridge.ir import Builder, Operation, Value, function_pass, i64
from tfbridge.passes.device.unrolling import branch_island, replace_by_branches, wrapped_ops

REPLICA_ID = "_xla_replica_id"


@function_pass("tf-replicate-to-island")
def replicate_to_island(function: Operation, *, legacy_graph_export: bool = True) -> None:
    """Makes an island of each replica of a replicate that has an island to itself.

    With `legacy-graph-export=false`, each op gets its own island and `_parallel_execution_ids`.
    """
    for number, op in enumerate(wrapped_ops(function, tf_device.REPLICATE)):
        replicate = Replicate(op)
        replicas = [_replica_island(replicate, replica) for replica in range(replicate.n)]
        returned = range(len(op.body.terminator.operands))
        outputs = [island.results[position] for position in returned for island in replicas]
        replace_by_branches(op, replicas, outputs, None if legacy_graph_export else f"r{number}")


def _replica_island(replicate: Replicate, replica: int) -> Operation:
    copies: dict[Value, Value] = {}
    body = replicate.op.regions[0].clone(copies).entry
    for argument in replicate.op.body.arguments:
        copies[argument].replace_uses(replicate.operand(argument, replica))
    for op in body.walk():
        if op.name in traits.EMBEDDING_ENQUEUE:
            op.attributes[REPLICA_ID] = replica
        elif op.name == DEVICE_ORDINAL:
            ordinal = tf.constant(Builder.before(op), _ordinal(replicate, replica, op), i64)
            ordinal.type = op.result.type
            op.replace([ordinal])
        elif op.name == tf_device.LAUNCH and device_of(op) in replicate.devices:
            op.attributes["device"] = replicate.devices[device_of(op)][replica]
    return branch_island(replicate.op, body)


def _ordinal(replicate: Replicate, replica: int, placeholder: Operation) -> int:
    alias = core_alias(placeholder.attributes.get("logical_core", 0))
    if alias not in replicate.devices:
        raise placeholder.error(f"needs {alias} among the devices of its replicate")
    device = replicate.devices[alias][replica]
    if (name := parse_device(device)) is None or name.id is None:
        raise placeholder.error(f"finds no device number in '{device}'")
    return name.id

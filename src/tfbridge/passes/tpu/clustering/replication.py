"""Putting a cluster in a replicate, in place of its replicated inputs and outputs."""

from collections.abc import Sequence

from tfbridge.analysis.tpu.dataflow import (
    PARTITIONED_INPUT,
    PARTITIONED_OUTPUT,
    REPLICATED_INPUT,
    REPLICATED_OUTPUT,
    is_packed,
)
from tfbridge.analysis.tpu.markers import CORES_PER_REPLICA, MIRRORED_VARIABLES
from tfbridge.dialects import tf_device
from tfbridge.dialects.tf_device import Replicate
from tfbridge.errors import plural
from tfbridge.ir import Builder, Operation, Value


def replicate_cluster(cluster: Operation, replicas: int) -> None:
    if replicas < 1:
        raise cluster.error(f"needs 1 replica or more, but its metadata asks for {replicas}")
    splits = {result: _partitioned_outputs(result, replicas) for result in cluster.results}
    if replicas == 1:
        return
    inputs, partitioned = _inputs(cluster, replicas)
    spread, packed = ([op for op in inputs if is_packed(op) is each] for each in (False, True))
    replicate = Replicate.build(
        Builder.before(cluster),
        replicas,
        [(op.operands, op.result.type) for op in spread],
        [op.operands[0] for op in packed],
    )
    inputs = [*spread, *packed]
    mirrored = [n for n, op in enumerate(inputs) if op.attributes.get("is_mirrored_variable")]
    if mirrored:
        replicate.op.attributes[MIRRORED_VARIABLES] = tuple(mirrored)

    b = Builder.at_end(replicate.op.body, cluster.location)
    mapping: dict[Value, Value] = {
        op.result: argument for op, argument in zip(inputs, b.block.arguments, strict=True)
    }
    for op in partitioned:
        b.clone(op, mapping)
    for op in b.insert(cluster).walk():
        op.remap_operands(mapping)
    for op in partitioned:
        op.erase_if_unused()
    returned = [each for r in cluster.results for each in _hand_out(b, replicate, r, splits[r])]
    b.create(tf_device.RETURN, returned)


def drop_replication_ops(function: Operation) -> None:
    """Those that are left have one replica, or no use."""
    ops = list(function.walk(REPLICATED_INPUT, REPLICATED_OUTPUT))
    for op in reversed(ops):
        if len(op.operands) == len(op.results) == 1:
            op.replace(op.operands)
        else:
            op.erase_if_unused()
    for op in ops:
        if op.parent is not None:
            raise op.error("is in use, but belongs to no TPU computation with as many replicas")


def _inputs(cluster: Operation, replicas: int) -> tuple[list[Operation], list[Operation]]:
    """The replicated inputs in the order of first use, and the partitioned ones made of them."""
    cores = cluster.attributes.get(CORES_PER_REPLICA, 1)
    inputs: dict[Operation, None] = {}
    partitioned = []
    for value in cluster.regions[0].captured_values():
        whole = value.defined_by(PARTITIONED_INPUT)
        if whole and not is_packed(whole) and len(whole.operands) != cores:
            raise whole.error(f"needs {plural(cores, 'operand')}, one for each core of a replica")
        shards = whole.operands if whole else [value]
        found = [op for each in shards if (op := each.defined_by(REPLICATED_INPUT))]
        inputs |= dict.fromkeys(found)
        if whole and found:
            partitioned.append(whole)
    for op in inputs:
        if len(op.operands) != (wanted := 1 if is_packed(op) else replicas):
            raise op.error(f"needs {plural(wanted, 'operand')}, but has {len(op.operands)}")
    return list(inputs), partitioned


def _partitioned_outputs(result: Value, replicas: int) -> list[Operation]:
    """The op that splits each replica's result, freed of identities; or none."""
    output = result.only_user(REPLICATED_OUTPUT)
    if output is None:
        return []
    found = []
    for value in output.results:
        identities, last = [], value
        while identity := last.only_user("tf.Identity"):
            identities.append(identity)
            last = identity.result
        if split := last.only_user(PARTITIONED_OUTPUT):
            split.set_operand(0, value)
            for each in reversed(identities):
                each.erase()
            found.append(split)
    if found and not len(found) == len(output.results) == replicas:
        raise found[0].error(f"must have one like it for each of {plural(replicas, 'replica')}")
    if any(len(each.results) != len(found[0].results) for each in found):
        raise output.error("is partitioned differently in different replicas")
    return found


def _hand_out(
    b: Builder, replicate: Replicate, result: Value, splits: list[Operation]
) -> Sequence[Value]:
    """Gives the users of a cluster's result the replicate's; returns what its body must return."""

    def new_results(value: Value) -> list[Value]:
        return [replicate.op.append_result(value.type) for _ in range(replicate.n)]

    if splits:
        result.users[0].replace([result] * replicate.n)
        shards = b.clone(splits[0]).results
        per_replica = zip(*map(new_results, shards), strict=True)
        for split, values in zip(splits, per_replica, strict=True):
            split.replace(values)
        return shards
    results = new_results(result)
    for user, number in result.uses:
        if user.name != REPLICATED_OUTPUT:
            user.set_operand(number, results[0])
        elif len(user.results) == replicate.n:
            user.replace(results)
        else:
            raise user.error(f"needs {replicate.n} results, one for each replica")
    return [result]

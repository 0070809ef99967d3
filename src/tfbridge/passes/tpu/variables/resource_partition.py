"""Lowering of accesses to sharded variables."""

from tfbridge.analysis.tpu.dataflow import (
    PARTITIONED_INPUT,
    PARTITIONED_OUTPUT,
    is_packed,
    only_assignment,
    parent_named,
    shards_of,
)
from tfbridge.analysis.tpu.markers import CORES_PER_REPLICA, USE_SPMD, XLA_SHARDING, XLA_SHARDING_V2
from tfbridge.dialects import tf, tf_device
from tfbridge.dialects.tf.calls import stored_attributes
from tfbridge.dialects.tf.devices import device_of_value
from tfbridge.dialects.tf.variables import ASSIGN, READ, held_by
from tfbridge.formats.shardings import REPLICATED, read_sharding
from tfbridge.ir import Builder, Operation, Value, function_pass

_LAYOUT = ("partition_dims", XLA_SHARDING, XLA_SHARDING_V2)


@function_pass("tf-tpu-resource-partition")
def tpu_resource_partition(function: Operation) -> None:
    """Reads and writes the partitioned variables of an SPMD `cluster_func` one shard at a time.

    It is then the values that are partitioned, not the handles.
    """
    for cluster in function.walk(tf_device.CLUSTER_FUNC):
        if cluster.attributes.get(USE_SPMD) is not True:
            continue
        for result in (parent_named(cluster, tf_device.PARALLEL_EXECUTE) or cluster).results:
            if (assign := only_assignment(result)) and (variable := _variable_of(assign)):
                handles = shards_of(variable, cluster.attributes.get(CORES_PER_REPLICA))
                _write_shards(assign, handles, variable)
        for operand in dict.fromkeys(cluster.operands):
            if (read := operand.defined_by(READ)) and (variable := _variable_of(read)):
                _read_shards(read, variable)


def _variable_of(access: Operation) -> Operation | None:
    variable = access.operands[0].defined_by(PARTITIONED_INPUT)
    return variable if variable and all(map(tf.subtype, variable.operand_types)) else None


def _write_shards(assign: Operation, handles: list[Value], variable: Operation) -> None:
    b, layout = Builder.before(assign), stored_attributes(variable, *_LAYOUT)
    shards = b.create(
        PARTITIONED_OUTPUT, assign.operands[1:], map(held_by, handles), layout
    ).results
    validates = tf.attribute(assign, "validate_shape")
    for handle, shard in zip(handles, shards, strict=True):
        b.create(ASSIGN, [handle, shard], attributes={"validate_shape": validates})
    _erase(assign, variable)


def _read_shards(read: Operation, variable: Operation) -> None:
    b, layout = Builder.before(read), stored_attributes(variable, *_LAYOUT, "is_packed")
    reads = {
        each: b.value(READ, [each], held_by(each)) for each in dict.fromkeys(variable.operands)
    }
    shards = [reads[handle] for handle in variable.operands]
    whole = b.value(PARTITIONED_INPUT, shards, read.result.type, **layout)
    read.result.replace_uses(whole, lambda user: user.name == tf_device.CLUSTER_FUNC)
    if read.is_used:
        _check_host_can_read(variable)
        read.replace_uses(shards[:1])
    _erase(read, variable)


def _check_host_can_read(variable: Operation) -> None:
    """The host is given the first shard, which must be the whole value."""
    sharding = read_sharding(variable.attributes.get(XLA_SHARDING, REPLICATED))
    if sharding is None or not sharding.is_replicated:
        raise variable.error("is read on the host, which is supported only if it is replicated")
    if is_packed(variable) or "COMPOSITE" in device_of_value(variable.operands[0]):
        raise variable.error("is read on the host, which is not supported for a packed variable")


def _erase(access: Operation, variable: Operation) -> None:
    access.erase()
    variable.erase_if_unused()

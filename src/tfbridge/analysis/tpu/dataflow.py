"""The ops round a TPU computation, and following values through them."""

from tfbridge.analysis.tpu.markers import CORES_PER_REPLICA
from tfbridge.dialects import tf_device, tf_executor
from tfbridge.dialects.tf import traits
from tfbridge.dialects.tf.forwarding import invariant_source
from tfbridge.dialects.tf.variables import ASSIGN
from tfbridge.errors import plural
from tfbridge.ir import Operation, Value

METADATA = "tf.TPUReplicateMetadata"
REPLICATED_INPUT, REPLICATED_OUTPUT = "tf.TPUReplicatedInput", "tf.TPUReplicatedOutput"
PARTITIONED_INPUT, PARTITIONED_OUTPUT = "tf.TPUPartitionedInputV2", "tf.TPUPartitionedOutputV2"
COMPILE, ASSERT_COMPILED = "tf._TPUCompileMlir", "tf.TPUCompileSucceededAssert"
EXECUTE, EXECUTE_AND_UPDATE = "tf.TPUExecute", "tf.TPUExecuteAndUpdateVariables"
GET_LAYOUT, COPY_WITH_LAYOUT = "tf.TPUGetLayoutOp", "tf.TPUCopyWithLayout"
RESHARD = "tf.TPUReshardVariables"


def source_of(value: Value) -> Value:
    """What it is a copy of, behind identities, islands, launches and loops."""
    while True:
        if (op := value.op) is not None and op.name in traits.PLAIN_IDENTITY:
            value = op.operands[value.index]
        elif op is not None and op.name in (tf_device.LAUNCH, tf_executor.ISLAND):
            value = op.body.terminator.operands[value.index]
        elif (source := invariant_source(value)) not in (None, value):
            assert source is not None
            value = source
        else:
            return value


def updated_variables(execute: Operation) -> tuple[list[int], dict[int, int]]:
    """The operands that are variables, and for each result of the program that is stored, where."""
    reads, updates = (
        list(map(int, execute.attributes[f"device_var_{each}_indices"]))
        for each in ("reads", "updates")
    )
    stored = {result: read for read, result in zip(reads, updates, strict=False) if result >= 0}
    fits = len(reads) == len(updates) and len(stored) == sum(each >= 0 for each in updates)
    fits &= all(0 <= each < len(execute.operands) - 1 for each in reads)
    if not fits or max(stored, default=-1) >= len(execute.results) + len(stored):
        raise execute.error(
            "has indices of variables that fit neither its operands nor its results"
        )
    return reads, stored


def only_assignment(value: Value) -> Operation | None:
    """The assignment that stores it, if it has no other use."""
    assign = value.only_user(ASSIGN)
    return assign if assign is not None and assign.operands[1] is value else None


def is_packed(op: Operation) -> bool:
    """Whether a replicated or partitioned input has one operand that stands for all."""
    return op.attributes.get("is_packed") is True


def shards_of(partitioned: Operation, cores: int | None) -> list[Value]:
    """The operand of a partitioned input for each of `cores`, where that number is known."""
    if is_packed(partitioned):
        if cores is None:
            raise partitioned.error(f"is packed, so its computation needs {CORES_PER_REPLICA}")
        return [partitioned.operands[0]] * cores
    if cores not in (None, count := len(partitioned.operands)):
        raise partitioned.error(f"has {plural(count, 'operand')}, but a replica has {cores} cores")
    return list(partitioned.operands)


def parent_named(op: Operation, name: str) -> Operation | None:
    parent = op.parent_op
    return parent if parent is not None and parent.name == name else None


def launch_of(op: Operation) -> Operation | None:
    """The launch that holds it and nothing else."""
    launch = parent_named(op, tf_device.LAUNCH)
    return launch if launch and launch.body.sole_op else None


def outer_result(value: Value) -> Value:
    """What a `parallel_execute` gives for it, if its only use is to be returned from one."""
    end = value.only_user(tf_device.RETURN)
    parallel = parent_named(end, tf_device.PARALLEL_EXECUTE) if end else None
    if end is None or parallel is None:
        return value
    return tf_device.region_results(parallel)[parallel.blocks.index(end.block)][value.uses[0][1]]


def drop_parallel_results(parallel_execute: Operation, unused: set[Value]) -> None:
    """Stops its regions from returning the values behind these results."""
    groups = tf_device.region_results(parallel_execute)
    for region, results in zip(parallel_execute.regions, groups, strict=True):
        end = region.entry.terminator
        pairs = zip(end.operands, results, strict=True)
        end.set_operands([value for value, result in pairs if result not in unused])
    parallel_execute.set_results(each for each in parallel_execute.results if each not in unused)

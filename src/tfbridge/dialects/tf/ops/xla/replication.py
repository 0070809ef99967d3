"""Ops that spread a computation over devices, and collectives among them."""

import math
from collections.abc import Sequence

from tfbridge.dialects.tf.arguments import attribute
from tfbridge.dialects.tf.calling import Invalid
from tfbridge.dialects.tf.dimensions import (
    after,
    axis_in,
    carrying,
    checks,
    joined,
    known_int,
    product,
    quotient,
    replaced,
    spell,
    unknown_sizes,
)
from tfbridge.dialects.tf.inference import Inferred, Known, shape_rule
from tfbridge.dialects.tf.ops.common_rules import (
    as_stated,
    like_first_operand,
    scalars,
    sizes_in_operand,
    stated_shape,
)
from tfbridge.dialects.tf.types import HandleType, is_resource, refine, without_ref
from tfbridge.errors import plural
from tfbridge.ir import Operation, Shape, Type, Value

shape_rule(
    *("tf.CollectiveReduce", "tf.CollectiveReduceV2", "tf.CollectiveReduceV3"),
    *("tf.CollectiveAllToAllV2", "tf.CollectiveAllToAllV3", "tf.CollectiveBcastSendV2"),
    *("tf.CollectivePermute", "tf.CrossReplicaSum", "tf.XlaAllReduce", "tf.NcclAllReduce"),
    "tf.TPUCopyWithLayout",
)(like_first_operand)
shape_rule("tf.CollectiveBcastSend", "tf.CollectiveBcastRecv")(as_stated)
shape_rule("tf.XlaReplicaId", "tf.TPUCompilationResult", "tf.CollectiveAssignGroupV2")(scalars)


def _shared_type(values: Sequence[Value]) -> Type:
    if not values:
        raise Invalid("needs one input or more")
    shared = values[0].type
    for value in values:
        if (refined := refine(shared, value.type)) is None:
            raise Invalid(f"needs inputs of one type, but has {shared} and {value.type}")
        shared = refined
    return shared


@shape_rule("tf.TPUReplicatedInput")
def _replicated_input_rule(op: Operation, known: Known) -> Inferred:
    shared = without_ref(_shared_type(op.operands))
    return shared if isinstance(shared.element, HandleType) else shared.shape


@shape_rule("tf.TPUReplicatedOutput")
def _replicated_output_rule(op: Operation, known: Known) -> list[Inferred]:
    return [carrying(op.operands[0], op.operands[0].type.shape)] * len(op.results)


def _partitions(op: Operation, rank: int, count: int) -> Sequence[int]:
    """Into how many parts each dimension is cut, among `count` in all."""
    if op.name in ("tf.TPUPartitionedInputV2", "tf.TPUPartitionedOutputV2"):
        parts: Sequence[int] = attribute(op, "partition_dims") or [1] * rank
        if len(parts) != rank:
            raise Invalid(f"has {len(parts)} partition_dims for a tensor of rank {rank}")
        return parts
    axis = attribute(op, "partition_dim")
    cut = None if axis == -1 else axis_in(axis, rank, "partition_dim")
    return [count if each == cut else 1 for each in range(rank)]


@checks("tf.TPUPartitionedInputV2")
def _check_partitioned_input(op: Operation) -> None:
    parts, is_packed = attribute(op, "partition_dims"), attribute(op, "is_packed")
    wanted = 1 if is_packed else math.prod(parts)
    if (parts or is_packed) and len(op.operands) != wanted:
        cause = "packed inputs" if is_packed else f"the partitions {spell(parts)}"
        raise Invalid(f"needs {plural(wanted, 'operand')} for {cause}, but has {len(op.operands)}")


@shape_rule("tf.TPUPartitionedInput", "tf.TPUPartitionedInputV2")
def _partitioned_input_rule(op: Operation, known: Known) -> Shape:
    shared = _shared_type(op.operands)
    if (shape := shared.shape) is None or is_resource(shared):
        return shape  # Of handles it is what they hold that grows.
    parts = _partitions(op, len(shape), len(op.operands))
    return tuple(map(product, zip(shape, parts, strict=True)))


@shape_rule("tf.TPUPartitionedOutput", "tf.TPUPartitionedOutputV2")
def _partitioned_output_rule(op: Operation, known: Known) -> list[Inferred]:
    shape, count = op.operands[0].type.shape, len(op.results)
    if shape and not is_resource(op.operands[0].type):
        pairs = zip(shape, _partitions(op, len(shape), count), strict=True)
        shape = tuple(quotient(size, parts, "a dimension") for size, parts in pairs)
    return [shape] * count


@shape_rule("tf.XlaSpmdShardToFullShape")
def _full_shape_rule(op: Operation, known: Known) -> Shape:
    return stated_shape(op, "full_shape")


@shape_rule("tf.CollectiveGather", "tf.CollectiveGatherV2", "tf.CollectiveReduceScatterV2")
def _other_first_dimension_rule(op: Operation, known: Known) -> Shape:
    return joined((None,), after(op.operands[0].type.shape, 1))


shape_rule("tf.CollectiveBcastRecvV2")(sizes_in_operand(3))


@shape_rule("tf.AllToAll")
def _all_to_all_rule(op: Operation, known: Known) -> Shape:
    if (shape := op.operands[0].type.shape) is None:
        return None
    count = attribute(op, "split_count")
    cut = axis_in(attribute(op, "split_dimension"), len(shape), "split_dimension")
    grown = axis_in(attribute(op, "concat_dimension"), len(shape), "concat_dimension")
    shape = replaced(shape, cut, quotient(shape[cut], count, f"dimension {cut}"))
    return replaced(shape, grown, product([shape[grown], count]))


@shape_rule("tf.XlaReduceScatter")
def _reduce_scatter_rule(op: Operation, known: Known) -> Shape:
    x, groups, dimension = op.operands
    shape, axis = x.type.shape, known_int(known, dimension)
    if shape is None or axis is None:
        return unknown_sizes(x.type.rank)
    axis, members = axis_in(axis, len(shape)), (groups.type.shape or (None,))[-1]
    return replaced(shape, axis, quotient(shape[axis], members, f"dimension {axis}"))


@checks("tf.TPUExecuteAndUpdateVariables")
def _check_variable_indices(op: Operation) -> None:
    count = sum(map(is_resource, op.operand_types))
    for name, least in (("device_var_reads_indices", 0), ("device_var_updates_indices", -1)):
        indices = attribute(op, name)
        if len(indices) != count:
            raise Invalid(f"has {plural(count, 'variable')}, but {len(indices)} {name}")
        if min(indices, default=least) < least:
            raise Invalid(f"has {min(indices)} in {name}, where the least allowed is {least}")

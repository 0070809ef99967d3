"""Ops that place elements by index."""

from collections.abc import Sequence

from tfbridge.dialects.tf.calling import Invalid
from tfbridge.dialects.tf.dimensions import (
    CONSTANTS,
    after,
    check_least_rank,
    check_not_negative,
    checks,
    joined,
    merged,
)
from tfbridge.dialects.tf.evaluation import constant_ints
from tfbridge.dialects.tf.inference import Inferred, Known, shape_rule
from tfbridge.dialects.tf.ops.array.gathering import index_depth
from tfbridge.dialects.tf.ops.common_rules import like_first_operand, sizes_in_operand
from tfbridge.ir import Operation, Shape

_STITCHES = ("tf.DynamicStitch", "tf.ParallelDynamicStitch")

shape_rule(
    *(f"tf.TensorScatter{kind}" for kind in ("Update", "Add", "Sub", "Min", "Max")),
    *(f"tf.Inplace{kind}" for kind in ("Update", "Add", "Sub")),
    "tf.ScatterNdNonAliasingAdd",
    "tf.TensorStridedSliceUpdate",
)(like_first_operand)


@checks("tf.TensorScatterUpdate")
def _check_tensor_scatter(op: Operation) -> None:
    tensor, indices, _ = op.operands
    check_least_rank(tensor.type.shape, "a tensor", 1)
    index_depth(tensor.type.shape, indices.type.shape)


shape_rule("tf.ScatterNd")(sizes_in_operand(2))


def _row_shape(indices: Sequence[Shape], data: Sequence[Shape]) -> Shape:
    """The shape of what one index of a stitch stands for."""
    if not indices or len(indices) != len(data):
        raise Invalid("needs one pair or more of indices and data")
    row: Shape = None
    for index_shape, shape in zip(indices, data, strict=True):
        if index_shape is not None and shape is not None:
            merged(shape[: len(index_shape)], index_shape, "the leading dimensions of data")
            row = merged(after(shape, len(index_shape)), row, "each row of data")
    return row


@shape_rule(*_STITCHES)
def _stitch_result(op: Operation, known: Known) -> Shape:
    count, shapes = len(op.operands) // 2, [type.shape for type in op.operand_types]
    row = _row_shape(shapes[:count], shapes[count:])
    indices = [known.ints(each) for each in op.operands[:count]]
    places = [place for each in indices for place in each or ()]
    check_not_negative(places, "its indices")
    return joined((None if None in indices else max(places, default=-1) + 1,), row)


@checks("tf.DynamicStitch")
def _check_stitch(op: Operation) -> None:
    check_least_rank(op.result.type.shape, "a result", 1)
    shape = _stitch_result(op, CONSTANTS)
    indices = [constant_ints(each) for each in op.operands[: len(op.operands) // 2]]
    if None not in indices:
        places = sorted({place for each in indices for place in each or ()})
        if gaps := [number for number, place in enumerate(places) if number != place]:
            raise Invalid(f"has no data for row {gaps[0]} of its result")
        merged(op.result.type.shape, shape, "a result")


@shape_rule("tf.DynamicPartition")
def _partition_rule(op: Operation, known: Known) -> list[Inferred]:
    data, partitions = op.operands
    row = after(data.type.shape, partitions.type.rank)
    if (numbers := known.ints(partitions)) is None:
        return [joined((None,), row)] * len(op.results)
    return [joined((numbers.count(result.index),), row) for result in op.results]

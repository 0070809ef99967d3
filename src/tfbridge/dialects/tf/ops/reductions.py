"""Reductions, running totals and segment ops."""

from tfbridge.dialects.tf import traits
from tfbridge.dialects.tf.arguments import attribute
from tfbridge.dialects.tf.calling import Invalid
from tfbridge.dialects.tf.dimensions import (
    axis_in,
    batched_shape,
    check_operands,
    checks,
    checks_ranks,
    known_size,
    merged,
)
from tfbridge.dialects.tf.evaluation import constant_ints
from tfbridge.dialects.tf.inference import Known, shape_rule
from tfbridge.dialects.tf.ops.common_rules import shape_of_operand
from tfbridge.dialects.tf.traits import family
from tfbridge.ir import Operation, Shape, Value, folder

_UNSORTED_SEGMENTS = [f"tf.UnsortedSegment{kind}" for kind in ("Max", "Min", "Prod", "Sum")]
_SORTED_SEGMENTS = family("SegmentMax SegmentMean SegmentMin SegmentProd SegmentSum")


@shape_rule(*traits.REDUCTION, "tf.EuclideanNorm", "tf.ReduceJoin")
def _reduction_shape(op: Operation, known: Known) -> Shape:
    shape, axes = op.operands[0].type.shape, known.ints(op.operands[1])
    keeps = attribute(op, "keep_dims")
    if shape is None:
        return None
    if axes is None:
        return (None,) * len(shape) if keeps else None
    reduced = {axis_in(axis, len(shape)) for axis in axes}
    return tuple(1 if n in reduced else d for n, d in enumerate(shape) if keeps or n not in reduced)


def _verify_axes(op: Operation) -> None:
    if (rank := op.operands[0].type.rank) is not None:
        for axis in constant_ints(op.operands[1]) or ():
            axis_in(axis, rank)


@checks("tf.All", "tf.Any")
def _verify_reduction(op: Operation) -> None:
    if ((axes := op.operands[1].type).rank or 0) > 1:
        raise Invalid(f"needs its axes in a scalar or a vector, not in a {axes}")
    _verify_axes(op)


@folder("tf.Sum")
def _fold_sum_of_nothing(op: Operation) -> Value | None:
    x = op.operands[0]
    keeps_rank = x.type.rank is not None and x.type is op.result.type
    return x if keeps_rank and not attribute(op, "keep_dims") else None


@shape_rule("tf.ArgMax", "tf.ArgMin")
def _arg_extreme_shape(op: Operation, known: Known) -> Shape:
    shape, axes = op.operands[0].type.shape, known.ints(op.operands[1])
    if shape is None or len(shape) <= 1:
        return None if shape is None else ()
    if axes is None or len(axes) != 1:
        return (None,) * (len(shape) - 1)
    axis = axis_in(axes[0], len(shape))
    return shape[:axis] + shape[axis + 1 :]


shape_rule(*traits.CUMULATIVE)(shape_of_operand(0))


checks_ranks(*traits.CUMULATIVE, axis=0)
checks(*traits.CUMULATIVE)(_verify_axes)


@shape_rule(*_UNSORTED_SEGMENTS)
def _unsorted_segment_shape(op: Operation, known: Known) -> Shape:
    count = known_size(known, op.operands[2], "num_segments")
    data, ids = (type.shape for type in op.operand_types[:2])
    if data is None or ids is None:
        return None
    merged(data[: len(ids)], ids, "the leading dimensions of 'data'")
    return (count, *data[len(ids) :])


checks_ranks(*_UNSORTED_SEGMENTS, num_segments=0)
checks(*_UNSORTED_SEGMENTS)(check_operands)


@shape_rule(*_SORTED_SEGMENTS, *traits.SPARSE_SEGMENT)
def _segment_shape(op: Operation, known: Known) -> Shape:
    data = batched_shape(op, 0, 1)
    return None if data is None else (None, *data[1:])


@shape_rule(*family("Segment*V2 SparseSegment*Grad"), *traits.COUNTED_SPARSE_SEGMENT)
def _counted_segment_shape(op: Operation, known: Known) -> Shape:
    data = batched_shape(op, 0, 1)
    return None if data is None else (known_size(known, op.operands[-1], "num_segments"), *data[1:])

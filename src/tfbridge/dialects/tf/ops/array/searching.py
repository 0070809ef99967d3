"""Ops that look for elements. The sizes of their results mostly depend on what they find."""

from tfbridge.dialects.tf.dimensions import (
    axis_in,
    known_int,
    leading_size,
    replaced,
    unknown_sizes,
)
from tfbridge.dialects.tf.inference import Inferred, Known, shape_rule
from tfbridge.dialects.tf.ops.common_rules import fixed_shapes, shape_of_operand
from tfbridge.ir import Operation, Shape


@shape_rule("tf.Where")
def _where_rule(op: Operation, known: Known) -> Shape:
    return (None, op.operands[0].type.rank)


@shape_rule("tf.Unique", "tf.UniqueV2", "tf.UniqueWithCounts", "tf.UniqueWithCountsV2")
def _unique_rule(op: Operation, known: Known) -> list[Inferred]:
    x, *axes = op.operands
    shape, axis = x.type.shape, known_int(known, axes[0]) if axes else None
    shapes: list[Inferred] = [unknown_sizes(x.type.rank), (None,), (None,)]
    if not axes or leading_size(axes[0]) == 0:
        shapes[:2] = (None,), (leading_size(x),)
    elif shape is not None and axis is not None:
        axis = axis_in(axis, len(shape))
        shapes[:2] = replaced(shape, axis, None), (shape[axis],)
    return shapes[: len(op.results)]


shape_rule("tf.ListDiff")(fixed_shapes((None,), (None,)))
shape_rule("tf.LowerBound", "tf.UpperBound")(shape_of_operand(1))


@shape_rule("tf.UnravelIndex")
def _unravel_index_rule(op: Operation, known: Known) -> Shape:
    indices, dims = op.operands
    return None if indices.type.shape is None else (leading_size(dims), *indices.type.shape)

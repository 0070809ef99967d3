"""Cutting a tensor into several."""

from collections.abc import Sequence

from tfbridge.dialects.tf.arguments import attribute
from tfbridge.dialects.tf.calling import Invalid
from tfbridge.dialects.tf.dimensions import (
    axis_in,
    carrying,
    check_least_rank,
    check_not_negative,
    check_operands,
    check_rank,
    checks,
    known_int,
    merged,
    quotient,
    replaced,
    unknown_sizes,
)
from tfbridge.dialects.tf.inference import Inferred, Known, shape_rule
from tfbridge.ir import Dim, Operation, Value


def _split_axis(x: Value, axis: Value, known: Known) -> int | None:
    check_least_rank(x.type.shape, "an input", 1)
    check_rank(axis.type.shape, "an axis", 0)
    value = known_int(known, axis)
    return None if value is None or x.type.rank is None else axis_in(value, x.type.rank)


@shape_rule("tf.Split")
def _split_rule(op: Operation, known: Known) -> list[Inferred]:
    axis_operand, x = op.operands
    axis, shape, count = _split_axis(x, axis_operand, known), x.type.shape, len(op.results)
    if axis is None or shape is None:
        return [unknown_sizes(x.type.rank)] * count
    size = quotient(shape[axis], count, f"dimension {axis}")
    return [carrying(x, replaced(shape, axis, size))] * count


def part_sizes(sizes: Sequence[int], whole: Dim) -> list[Dim]:
    """With a -1 worked out."""
    stated = [size for size in sizes if size != -1]
    check_not_negative(stated, "its sizes")
    if len(sizes) - len(stated) > 1:
        raise Invalid(f"has more than one -1 in its sizes {list(sizes)}")
    rest = None if whole is None else whole - sum(stated)
    if rest and (rest < 0 or -1 not in sizes):
        raise Invalid(f"cannot cut a dimension of {whole} into the sizes {list(sizes)}")
    return [rest if size == -1 else size for size in sizes]


@shape_rule("tf.SplitV")
def _split_v_rule(op: Operation, known: Known) -> list[Inferred]:
    x, sizes_operand, axis_operand = op.operands
    axis, shape, count = _split_axis(x, axis_operand, known), x.type.shape, len(op.results)
    merged(sizes_operand.type.shape, (count,), "a vector of sizes")
    if axis is None or shape is None:
        return [unknown_sizes(x.type.rank)] * count
    if (sizes := known.ints(sizes_operand)) is not None:
        parts = part_sizes(sizes, shape[axis])
    else:
        parts = list(known.as_shape(sizes_operand) or [None] * count)
    return [carrying(x, replaced(shape, axis, size)) for size in parts]


@shape_rule("tf.Unpack")
def _unpack_rule(op: Operation, known: Known) -> list[Inferred]:
    (x,), count = op.operands, len(op.results)
    if (shape := x.type.shape) is None:
        return [None] * count
    axis = axis_in(attribute(op, "axis"), len(shape))
    if shape[axis] not in (None, count):
        raise Invalid(f"has {count} results, but dimension {axis} has the size {shape[axis]}")
    return [carrying(x, replaced(shape, axis))] * count


checks("tf.Split", "tf.SplitV", "tf.Unpack")(check_operands)

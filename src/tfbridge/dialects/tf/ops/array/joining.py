"""Concatenating and stacking."""

from collections.abc import Sequence

from tfbridge.dialects.tf.arguments import attribute
from tfbridge.dialects.tf.building import constant
from tfbridge.dialects.tf.calling import Invalid
from tfbridge.dialects.tf.dimensions import (
    axis_in,
    carrying,
    check_least_rank,
    check_operands,
    check_rank,
    checks,
    common_shape,
    inserted,
    known_int,
    merged,
    replaced,
    total,
    unknown_sizes,
)
from tfbridge.dialects.tf.evaluation import constant_ints
from tfbridge.dialects.tf.inference import Inferred, Known, shape_rule
from tfbridge.dialects.tf.replacing import if_substitutable, in_place_of
from tfbridge.dialects.tf.slicing import MASKS
from tfbridge.ir import Operation, Rewrite, Rewriter, Shape, Value, canonicalizer, folder


def _parts_and_axis(op: Operation) -> tuple[Sequence[Value], Value]:
    if op.name == "tf.Concat":
        return op.operands[1:], op.operands[0]
    return op.operands[:-1], op.operands[-1]


def _common_rank(parts: Sequence[Value]) -> int | None:
    ranks = {part.type.rank for part in parts if part.type.rank is not None}
    if len(ranks) > 1:
        raise Invalid(f"joins operands of different ranks, {min(ranks)} and {max(ranks)}")
    return next(iter(ranks), None)


@checks("tf.Concat", "tf.ConcatV2")
def _check_concat(op: Operation) -> None:
    parts, axis = _parts_and_axis(op)
    check_rank(axis.type.shape, "an axis", 0, 1)
    _common_rank(parts)
    shapes = {part.type.shape for part in parts if part.type.shape is not None}
    columns = enumerate(zip(*shapes, strict=True))
    differing = [number for number, sizes in columns if len(set(sizes) - {None}) > 1]
    if len(differing) > 1:
        raise Invalid(f"joins operands that differ in more than one dimension: {differing}")


@shape_rule("tf.Concat", "tf.ConcatV2")
def _concat_rule(op: Operation, known: Known) -> Shape:
    parts, axis_operand = _parts_and_axis(op)
    rank, axis = _common_rank(parts), known_int(known, axis_operand)
    if rank is None or axis is None:
        return unknown_sizes(rank)
    check_least_rank(unknown_sizes(rank), "operands", 1)
    axis = axis_in(axis, rank)
    shapes = [part.type.shape or (None,) * rank for part in parts]
    common = common_shape((replaced(shape, axis, None) for shape in shapes), "each operand")
    return replaced(common or (), axis, total(shape[axis] for shape in shapes))


@canonicalizer("tf.Concat")
def _concat_to_v2(op: Operation, b: Rewriter) -> Rewrite:
    parts, axis = _parts_and_axis(op)
    return in_place_of(op, b, "tf.ConcatV2", [*parts, axis])


@checks("tf.ConcatOffset")
def _check_concat_offset(op: Operation) -> None:
    axis, *shapes = op.operands
    if len(shapes) < 2:
        raise Invalid(f"needs two shapes or more, but has {len(shapes)}")
    if len(shapes) != len(op.results):
        raise Invalid(f"has {len(shapes)} shapes, but {len(op.results)} offsets")
    check_rank(axis.type.shape, "an axis", 0)
    common: Shape = (None,)
    for shape, offset in zip(shapes, op.results, strict=True):
        merged(offset.type.shape, shape.type.shape, f"result {offset.index}")
        common = merged(shape.type.shape, common, f"operand {offset.index + 1}")


@shape_rule("tf.ConcatOffset")
def _concat_offset_rule(op: Operation, known: Known) -> list[Inferred]:
    return [shape.type.shape or (None,) for shape in op.operands[1:]]


@shape_rule("tf.Pack")
def _pack_rule(op: Operation, known: Known) -> Inferred:
    if not op.operands:
        raise Invalid("needs one operand or more")
    common = common_shape((type.shape for type in op.operand_types), "each operand")
    if common is None:
        return None
    shape = inserted(common, attribute(op, "axis"), len(op.operands))
    return carrying(op.operands[0], shape) if len(op.operands) == 1 else shape


checks("tf.Pack")(check_operands)


@folder("tf.Pack")
def _reuse_measured_shape(op: Operation) -> Value | None:
    """`[shape(x)[0], 28, 28]` is `shape(x)` when `x` is `?x28x28`."""
    first, *others = op.operands
    pick = first.defined_by("tf.StridedSlice")
    measure = pick.operands[0].defined_by("tf.Shape") if pick else None
    if not others or pick is None or measure is None or attribute(op, "axis") != 0:
        return None
    if [attribute(pick, mask) for mask in MASKS] != [0, 0, 0, 0, 1]:
        return None
    if [constant_ints(bound) for bound in pick.operands[1:]] != [[0], [1], [1]]:
        return None
    shape = measure.operands[0].type.shape
    if not shape or shape[0] is not None:
        return None
    same = [constant_ints(size) for size in others] == [[size] for size in shape[1:]]
    return if_substitutable(op, measure.result) if same else None


@canonicalizer("tf.Pack")
def _pack_of_one_to_reshape(op: Operation, b: Rewriter) -> Rewrite:
    if len(op.operands) > 1 or not (op.operands[0].type.is_static and op.result.type.is_static):
        return None
    return in_place_of(op, b, "tf.Reshape", [op.operands[0], constant(b, op.result.type.dims)])

"""XLA's ops that move elements or multiply matrices, and its dynamic dimensions."""

from tfbridge.dialects.tf.arguments import attribute
from tfbridge.dialects.tf.calling import Invalid
from tfbridge.dialects.tf.dimensions import (
    Dims,
    check_inferred,
    check_least_rank,
    check_rank,
    checks,
    known_int,
    merged,
    replaced,
    spell,
    unknown_sizes,
)
from tfbridge.dialects.tf.inference import Inferred, Known, shape_rule
from tfbridge.dialects.tf.ops.common_rules import like_each_operand, like_first_operand
from tfbridge.dialects.tf.xla_dimensions import Axes, DotDimensions, IndexingDimensions
from tfbridge.ir import Operation, Shape

shape_rule(
    *("tf.XlaDynamicUpdateSlice", "tf.XlaScatter", "tf.XlaReducePrecision", "tf.XlaSharding"),
    *("tf.XlaSetBound", "tf.XlaClusterOutput", "tf.SetStaticDimensionBounds"),
)(like_first_operand)
shape_rule("tf.XlaOptimizationBarrier")(like_each_operand)


def _picked(shape: Dims, axes: Axes) -> Dims:
    if len(set(axes)) != len(axes) or any(not 0 <= axis < len(shape) for axis in axes):
        raise Invalid(f"names the dimensions {list(axes)} of an operand of {spell(shape)}")
    return tuple(shape[axis] for axis in axes)


def _without(shape: Dims, axes: Axes) -> Dims:
    _picked(shape, axes)
    return tuple(size for axis, size in enumerate(shape) if axis not in axes)


@shape_rule("tf.XlaDot", "tf.XlaDotV2")
def _dot_rule(op: Operation, known: Known) -> Shape:
    lhs, rhs = (type.shape for type in op.operand_types)
    if lhs is None or rhs is None:
        return None
    axes = DotDimensions.parse(attribute(op, "dimension_numbers"))
    summed = _picked(lhs, axes.lhs_contracting)
    merged(_picked(rhs, axes.rhs_contracting), summed, "contracted dimensions")
    batch = merged(_picked(rhs, axes.rhs_batch), _picked(lhs, axes.lhs_batch), "batch dimensions")
    rows = _without(lhs, axes.lhs_batch + axes.lhs_contracting)
    return (*(batch or ()), *rows, *_without(rhs, axes.rhs_batch + axes.rhs_contracting))


@shape_rule("tf.XlaGather")
def _gather_rule(op: Operation, known: Known) -> Shape:
    indices, sizes = op.operands[1].type.shape, known.as_shape(op.operands[2])
    if indices is None or sizes is None:
        return None
    axes = IndexingDimensions.parse(attribute(op, "dimension_numbers"))
    offsets = _without(sizes, axes.collapsed_slice_dims + axes.operand_batching_dims)
    batch = replaced(indices, axes.index_vector_dim)
    rank = len(batch) + len(offsets)
    if len(_picked((None,) * rank, axes.offset_dims)) != len(offsets):
        raise Invalid(f"has {len(axes.offset_dims)} offset_dims for slices of {spell(offsets)}")
    sources = iter(batch), iter(offsets)
    return tuple(next(sources[axis in axes.offset_dims]) for axis in range(rank))


@shape_rule("tf.XlaDynamicSlice")
def _dynamic_slice_rule(op: Operation, known: Known) -> Shape:
    x, _, sizes = op.operands
    return merged(known.as_shape(sizes), unknown_sizes(x.type.rank), "a slice")


@shape_rule("tf.XlaPad")
def _pad_rule(op: Operation, known: Known) -> Shape:
    x, _, *amounts = op.operands
    shape, (low, high, interior) = x.type.shape, map(known.ints, amounts)
    if shape is None or low is None or high is None or interior is None:
        return unknown_sizes(x.type.rank)
    if not len(shape) == len(low) == len(high) == len(interior):
        raise Invalid(f"needs each kind of padding for each of {len(shape)} dimensions")
    sizes = tuple(
        None if size is None else before + size + max(size - 1, 0) * gap + behind
        for size, before, behind, gap in zip(shape, low, high, interior, strict=True)
    )
    if any(each is not None and each < 0 for each in (*sizes, *interior)):
        raise Invalid(f"has padding that takes more from {spell(shape)} than there is")
    return sizes


@shape_rule("tf.XlaBroadcastHelper")
def _broadcast_helper_rule(op: Operation, known: Known) -> list[Inferred]:
    """The operand of lower rank gains dimensions of 1; its own go to `broadcast_dims`."""
    lhs, rhs, _ = (type.shape for type in op.operand_types)
    axes = known.ints(op.operands[2])
    if lhs is None or rhs is None or axes is None:
        return [None, None]
    small, large = (lhs, rhs) if len(lhs) < len(rhs) else (rhs, lhs)
    if not axes and len(small) in (0, len(large)):
        return [lhs, rhs]
    if len(axes) != len(small):
        raise Invalid(f"needs {len(small)} broadcast_dims for {spell(small)}, not {len(axes)}")
    _picked(large, tuple(axes))
    sizes = dict(zip(axes, small, strict=True))
    grown = tuple(sizes.get(axis, 1) for axis in range(len(large)))
    return [grown, rhs] if len(lhs) < len(rhs) else [lhs, grown]


@shape_rule("tf.XlaSetDynamicDimensionSize", "tf.XlaRemoveDynamicDimensionSize")
def _dynamic_dimension_rule(op: Operation, known: Known) -> Shape:
    x, axis = op.operands[0], known_int(known, op.operands[1])
    if x.type.shape is None or axis is None:
        return unknown_sizes(x.type.rank)
    _picked(x.type.shape, (axis,))
    return replaced(x.type.shape, axis, None)


checks("tf.XlaBroadcastHelper", "tf.XlaSetDynamicDimensionSize")(check_inferred)


@checks("tf.SetStaticDimensionBounds")
def _check_bounds(op: Operation) -> None:
    x, bounds = op.operands
    check_rank(x.type.shape, "an input", 0, 1, 2)
    merged(bounds.type.shape, (x.type.rank,), "a vector of bounds")


@shape_rule("tf.XlaRngBitGenerator")
def _bit_generator_rule(op: Operation, known: Known) -> list[Inferred]:
    _, state, shape = op.operands
    return [state.type.shape, known.as_shape(shape)]


@shape_rule("tf.XlaSelfAdjointEig")
def _eig_rule(op: Operation, known: Known) -> list[Inferred]:
    shape = op.operands[0].type.shape
    check_least_rank(shape, "an input", 2)
    return [shape and shape[:-1], shape]

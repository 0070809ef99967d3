"""Tiling and broadcasting, and the shape arithmetic of broadcasts."""

from collections.abc import Sequence

from tfbridge.dialects.tf.calling import Invalid
from tfbridge.dialects.tf.dimensions import (
    CONSTANTS,
    broadcast,
    carrying,
    check_inferred,
    check_not_negative,
    check_rank,
    checks,
    leading_size,
    merged,
    product,
    spell,
    static,
)
from tfbridge.dialects.tf.evaluation import constant_ints
from tfbridge.dialects.tf.inference import Inferred, Known, shape_rule
from tfbridge.dialects.tf.op_defs import has_trait
from tfbridge.dialects.tf.replacing import if_substitutable, inexact_canonicalizer
from tfbridge.ir import (
    DenseElements,
    Operation,
    Rewrite,
    Rewriter,
    Shape,
    Value,
    canonicalizer,
    constant_attribute,
    folder,
)


def _tiled(shape: Shape, multiples: Shape) -> Shape:
    if shape is None or multiples is None:
        factors = multiples if shape is None else shape
        return factors and tuple(product([factor, None]) for factor in factors)
    if len(shape) != len(multiples):
        raise Invalid(f"has {len(multiples)} multiples for an input of rank {len(shape)}")
    return tuple(map(product, zip(shape, multiples, strict=True)))


def _tile_result(op: Operation, known: Known) -> Shape:
    x, multiples = op.operands
    check_rank(multiples.type.shape, "multiples", 1)
    check_not_negative(known.ints(multiples) or (), "its multiples")
    return _tiled(x.type.shape, known.as_shape(multiples))


@checks("tf.Tile")
def _check_tile(op: Operation) -> None:
    merged(op.result.type.shape, _tile_result(op, CONSTANTS), "a result")


@shape_rule("tf.Tile")
def _tile_rule(op: Operation, known: Known) -> Inferred:
    return carrying(op.operands[0], _tile_result(op, known))


@folder("tf.Tile")
def _drop_single_tile(op: Operation) -> Value | None:
    x, multiples = op.operands
    counts = constant_ints(multiples)
    return if_substitutable(op, x) if counts is not None and set(counts) <= {1} else None


@canonicalizer("tf.Tile")
def _leave_tiling_to_broadcast(op: Operation, b: Rewriter) -> Rewrite:
    """A user that broadcasts can take the input itself, if other operands give it the sizes."""
    x, multiples = op.operands
    shape, counts = x.type.shape, constant_ints(multiples)
    if shape is None or counts is None or len(shape) != len(counts):
        return None
    grown = {axis - len(shape): count for axis, count in enumerate(counts) if count != 1}
    if any(shape[axis] != 1 for axis in grown):
        return None
    users = {user for user in op.users if _supplies_sizes(user, op.result, grown)}
    op.result.replace_uses(x, users.__contains__)
    return True if users else None


def _supplies_sizes(user: Operation, tiled: Value, sizes: dict[int, int]) -> bool:
    """`sizes` are keyed by axes counted from the end."""
    if not has_trait(user.name, "ResultsBroadcastableShape"):
        return False
    shapes = [operand.type.shape or () for operand in user.operands if operand is not tiled]
    return all(
        any(len(shape) >= -axis and shape[axis] == size for shape in shapes)
        for axis, size in sizes.items()
    )


@shape_rule("tf.BroadcastTo")
def _broadcast_to_rule(op: Operation, known: Known) -> Inferred:
    x, sizes = op.operands
    wanted, shape = known.as_shape(sizes), x.type.shape
    if wanted is None or shape is None:
        return carrying(x, wanted)
    fixed = (None,) * (len(wanted) - len(shape)) + tuple(None if s == 1 else s for s in shape)
    try:
        return carrying(x, merged(wanted, fixed, "a result"))
    except Invalid:
        raise Invalid(f"cannot broadcast {spell(shape)} to {spell(wanted)}") from None


@inexact_canonicalizer("tf.BroadcastTo")
def _fold_splat(op: Operation, b: Rewriter) -> Rewrite:
    """As in TensorFlow's compiler, one repeated value fills the result whatever its own shape."""
    value, type = constant_attribute(op.operands[0]), op.result.type
    if not isinstance(value, DenseElements) or not value.is_splat or not type.is_static:
        return None
    return b.value("tf.Const", (), type, value=DenseElements(value.array.flat[0], type))


@shape_rule("tf.BroadcastArgs")
def _broadcast_args_rule(op: Operation, known: Known) -> Shape:
    first, second = map(leading_size, op.operands)
    return (None if first is None or second is None else max(first, second),)


def summed_axes(first: Sequence[int], second: Sequence[int]) -> list[list[int]]:
    """For each shape, the axes over which its gradient is summed."""
    rank = 0 if first == second else len(static(broadcast(tuple(first), tuple(second))))
    padded = ([1] * (rank - len(shape)) + list(shape) for shape in (first, second))
    return [[axis for axis in range(rank) if shape[axis] == 1] for shape in padded]


@shape_rule("tf.BroadcastGradientArgs")
def _gradient_args_rule(op: Operation, known: Known) -> list[Inferred]:
    for shape in op.operands:
        check_rank(shape.type.shape, "each operand", 1)
    first, second = map(known.ints, op.operands)
    if first is None or second is None:
        return [(None,), (None,)]
    return [(len(axes),) for axes in summed_axes(first, second)]


checks("tf.BroadcastGradientArgs")(check_inferred)

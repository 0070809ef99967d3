"""Ops that move blocks of an image to its batch or its depth, and back."""

from tfbridge.dialects.tf.arguments import attribute
from tfbridge.dialects.tf.building import constant
from tfbridge.dialects.tf.calling import Invalid
from tfbridge.dialects.tf.dimensions import (
    CONSTANTS,
    Dims,
    check_least_rank,
    check_not_negative,
    check_operands,
    check_rank,
    checks,
    merged,
    product,
    quotient,
    spell,
)
from tfbridge.dialects.tf.inference import Known, shape_rule
from tfbridge.dialects.tf.ops.array.padding import padded
from tfbridge.dialects.tf.replacing import in_place_of
from tfbridge.dialects.tf.windows import Layout
from tfbridge.ir import Array, Operation, Rewrite, Rewriter, Shape, canonicalizer, i64

_TO_BATCH = ("tf.SpaceToBatch", "tf.SpaceToBatchND")


def _block(op: Operation, known: Known) -> Shape:
    """The size of a block along each spatial dimension."""
    margins = op.operands[-1].type.shape
    what = "paddings" if op.name in _TO_BATCH else "crops"
    if len(op.operands) == 2:
        check_rank(op.operands[0].type.shape, "an input", 4)
        merged(margins, (2, 2), what)
        return (attribute(op, "block_size"),) * 2
    sizes = op.operands[1]
    (count,) = check_rank(sizes.type.shape, "a block shape", 1)
    count, _ = merged(margins, (count, 2), what) or (None, 2)
    if (values := known.ints(sizes)) is None:
        return None if count is None else (None,) * count
    if min(values, default=1) < 1:
        raise Invalid(f"needs positive block sizes, not {values}")
    return tuple(values)


def _to_batch(shape: Dims, block: Dims, paddings: Array | None) -> Dims:
    space = shape[1 : len(block) + 1]
    space = (None,) * len(block) if paddings is None else padded(space, paddings)
    pairs = enumerate(zip(space, block, strict=True), 1)
    shrunk = [quotient(size, step, f"padded dimension {axis}") for axis, (size, step) in pairs]
    return (product([shape[0], *block]), *shrunk, *shape[len(block) + 1 :])


def _to_space(shape: Dims, block: Dims, crops: Array | None) -> Dims:
    grown = tuple(map(product, zip(shape[1:], block, strict=False)))
    space = (None,) * len(block) if crops is None else padded(grown, crops, -1)
    return (quotient(shape[0], product(block), "the batch"), *space, *shape[len(block) + 1 :])


@shape_rule(*_TO_BATCH, "tf.BatchToSpace", "tf.BatchToSpaceND")
def _batch_rule(op: Operation, known: Known) -> Shape:
    block, shape, margins = _block(op, known), op.operands[0].type.shape, op.operands[-1]
    check_not_negative(known.ints(margins) or (), "its paddings or crops")
    if len(op.operands) == 2:
        shape = shape or (None,) * 4
    if shape is None or block is None:
        return shape and (None,) * len(shape)
    check_least_rank(shape, "an input", len(block) + 1)
    move = _to_batch if op.name in _TO_BATCH else _to_space
    return move(shape, block, known.value(margins))


checks("tf.SpaceToBatchND")(check_operands)


@checks("tf.BatchToSpaceND")
def _check_batch_to_space_nd(op: Operation) -> None:
    _block(op, CONSTANTS)


@checks("tf.BatchToSpace")
def _check_batch_to_space(op: Operation) -> None:
    shape, result = op.operands[0].type.shape, op.result.type.shape
    merged(result, _batch_rule(op, CONSTANTS), "a result")
    if shape is None or result is None:
        return
    for axis in (1, 2):
        most = product([shape[axis], attribute(op, "block_size")])
        if most is not None and (result[axis] or 0) > most:
            raise Invalid(f"has the result {spell(result)}, but dimension {axis} is at most {most}")


@canonicalizer("tf.BatchToSpace")
def _batch_to_space_to_nd(op: Operation, b: Rewriter) -> Rewrite:
    x, crops = op.operands
    if x.type.rank is None or crops.type.rank is None:
        return None
    block = constant(b, [attribute(op, "block_size")] * 2, i64)
    return in_place_of(op, b, "tf.BatchToSpaceND", [x, block, crops])


@shape_rule("tf.SpaceToDepth", "tf.DepthToSpace")
def _depth_rule(op: Operation, known: Known) -> Shape:
    block, data_format = attribute(op, "block_size"), attribute(op, "data_format")
    if data_format == "NCHW_VECT_C":
        return (None,) * 5
    layout = Layout.of(data_format, 4)
    shape = check_rank(op.operands[0].type.shape, "an input", 4)
    if op.name == "tf.SpaceToDepth":
        space = [quotient(size, block, "a spatial dimension") for size in layout.pick(shape)]
        depth = product([shape[layout.feature], block, block])
    else:
        space = [product([size, block]) for size in layout.pick(shape)]
        depth = quotient(shape[layout.feature], block * block, "the depth")
    return layout.arrange(shape[layout.batch], space, depth)

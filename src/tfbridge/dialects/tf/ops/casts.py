"""Cast and Bitcast."""

from tfbridge.dialects.tf.dimensions import check_least_rank, checks, merged, merged_size
from tfbridge.dialects.tf.inference import Known, shape_rule
from tfbridge.dialects.tf.replacing import in_place_of
from tfbridge.ir import (
    FloatType,
    IntegerType,
    Operation,
    Rewrite,
    Rewriter,
    Shape,
    Value,
    canonicalizer,
    folder,
)


@folder("tf.Cast", "tf.Bitcast")
def _fold_same_type(op: Operation) -> Value | None:
    return op.operands[0] if op.operands[0].type is op.result.type else None


@shape_rule("tf.Bitcast")
def _bitcast_shape(op: Operation, known: Known | None = None) -> Shape:
    (x,) = op.operands
    source, target = x.type.dtype.itemsize, op.result.type.dtype.itemsize
    if source >= target:
        parts = (source // target,) if source > target else ()
        return None if x.type.shape is None else (*x.type.shape, *parts)
    if (shape := check_least_rank(x.type.shape, "'input'", 1)) is None:
        return None
    merged_size(shape[-1], target // source, "its last dimension and the ratio of element sizes")
    return shape[:-1]


@checks("tf.Bitcast")
def _verify_bitcast(op: Operation) -> None:
    types = op.operands[0].type, op.result.type
    if all(each.is_static and isinstance(each.element, (IntegerType, FloatType)) for each in types):
        merged(op.result.type.shape, _bitcast_shape(op), "a result")


@canonicalizer("tf.Bitcast")
def _merge_bitcasts(op: Operation, b: Rewriter) -> Rewrite:
    if (inner := op.operands[0].defined_by("tf.Bitcast")) is None:
        return None
    first, middle, last = (
        value.type.dtype.itemsize for value in (inner.operands[0], inner.result, op.result)
    )
    if middle not in (first, last) and first != last:
        return b.decline("one step would add or drop other dimensions than these two do")
    return in_place_of(op, b, "tf.Bitcast", inner.operands)

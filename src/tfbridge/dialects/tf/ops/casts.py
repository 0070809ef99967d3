"""Cast and Bitcast."""

from typing import Any

import numpy as np

from tfbridge.dialects.tf.calling import Invalid
from tfbridge.dialects.tf.dimensions import check_least_rank, checks, merged, merged_size
from tfbridge.dialects.tf.evaluation import evaluator
from tfbridge.dialects.tf.inference import Known, shape_rule
from tfbridge.dialects.tf.ops.elementwise import is_half, per_element, widened
from tfbridge.dialects.tf.replacing import in_place_of
from tfbridge.ir import (
    Array,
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


@evaluator("tf.Cast")
def _cast(x: Array, *, DstT: np.dtype[Any], Truncate: bool) -> Array:
    if x.dtype == DstT:
        return x
    if any(each.kind not in "biufc" and not is_half(each) for each in (x.dtype, DstT)):
        raise Invalid("is evaluated for the common numeric types only")
    if DstT.itemsize == 1 and DstT.kind == "f":
        raise Invalid("is not evaluated for 8-bit floats")
    if Truncate and x.dtype.kind not in "biu" and DstT.kind not in "biu":
        raise Invalid("is not evaluated with truncation")
    return per_element(lambda values: _convert(widened(values), DstT), x)


def _convert(x: Array, dtype: np.dtype[Any]) -> Array:
    if x.dtype.kind == "c" and dtype.kind != "c":
        x = x.real
    if x.dtype.kind == "f" and dtype.kind in "iu" and x.size:
        limits = np.iinfo(dtype)
        if not limits.min - 1 < float(x.min()) <= float(x.max()) < limits.max + 1:
            raise Invalid("has a value out of range, for which the result depends on the device")
    if is_half(dtype):
        x = x.astype(np.float32, copy=False)
    return x.astype(dtype)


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

"""Slice, StridedSlice and their relatives."""

from collections.abc import Sequence

import numpy as np

from tfbridge.dialects.tf.arguments import attribute
from tfbridge.dialects.tf.calling import Invalid
from tfbridge.dialects.tf.dimensions import (
    CONSTANTS,
    Dims,
    carrying,
    check_rank,
    checks,
    leading_size,
    merged,
    static,
    unknown_sizes,
)
from tfbridge.dialects.tf.evaluation import constant_ints
from tfbridge.dialects.tf.inference import Inferred, Known, shape_rule
from tfbridge.dialects.tf.ops.common_rules import sizes_in_operand
from tfbridge.dialects.tf.replacing import integer_constant
from tfbridge.dialects.tf.slicing import MASKS, StridedSlice, resolve_strided_slice
from tfbridge.ir import DenseElements, Dim, Operation, Shape, Value, folder

_MASK_BITS = 32


def _slice_size(whole: Dim, start: int | None, size: int | None) -> Dim:
    """A size of -1 runs to the end."""
    if (start or 0) < 0 or (size or 0) < -1:
        raise Invalid(f"has a negative begin or size: begin {start}, size {size}")
    if whole is not None and (start or 0) + max(size or 0, 0) > whole:
        origin = "" if start is None else f" from index {start}"
        raise Invalid(f"cannot take {size} elements{origin} of a dimension of {whole}")
    if size != -1:
        return size
    return None if whole is None or start is None else whole - start


def _slice_result(op: Operation, known: Known) -> Shape:
    x, begin, size = op.operands
    vector = merged(begin.type.shape, (x.type.rank,), "a begin operand")
    (rank,) = merged(size.type.shape, vector, "a size operand") or (None,)
    if rank is None:
        return None
    unknown = (None,) * rank
    starts = known.ints(begin) or unknown
    sizes = known.ints(size) or known.as_shape(size) or unknown
    if not len(starts) == len(sizes) == rank:
        raise Invalid(f"needs {rank} entries in both begin and size")
    return tuple(map(_slice_size, x.type.shape or unknown, starts, sizes))


@checks("tf.Slice")
def _check_slice(op: Operation) -> None:
    x, begin, _ = op.operands
    shape = _slice_result(op, CONSTANTS)
    wanted = unknown_sizes(x.type.rank) if constant_ints(begin) is None else shape
    merged(op.result.type.shape, wanted, "a result")


@shape_rule("tf.Slice")
def _slice_rule(op: Operation, known: Known) -> Inferred:
    return carrying(op.operands[0], _slice_result(op, known))


def _bound_count(bounds: Sequence[Value], known: Known) -> int | None:
    counts = set()
    for bound in bounds:
        check_rank(bound.type.shape, "begin, end and strides", 1)
        values = known.ints(bound)
        counts.add(leading_size(bound) if values is None else len(values))
    lengths = sorted(count for count in counts if count is not None)
    if lengths and lengths[-1] >= _MASK_BITS:
        raise Invalid(f"has {lengths[-1]} bounds, but its masks cover {_MASK_BITS - 1}")
    if len(lengths) > 1:
        raise Invalid(f"needs begin, end and strides of one length, but has the lengths {lengths}")
    return next(iter(lengths), None)


@checks("tf.StridedSlice", "tf.StridedSliceGrad")
def _check_strided_slice(op: Operation) -> None:
    if op.name == "tf.StridedSliceGrad":
        check_rank(op.operands[0].type.shape, "a shape operand", 1)
    _bound_count(op.operands[1:4], CONSTANTS)
    if 0 in (constant_ints(op.operands[3]) or ()):
        raise Invalid("has a stride of 0")
    if (mask := attribute(op, "ellipsis_mask")) & (mask - 1):
        raise Invalid("has more than one ellipsis")


def _resolve(op: Operation, shape: Dims, known: Known) -> StridedSlice | None:
    bounds = op.operands[1:4]
    if (count := _bound_count(bounds, known)) is None:
        return None
    begin, end, strides = (known.ints(bound) or (None,) * count for bound in bounds)
    masks = {mask: attribute(op, mask) for mask in MASKS}
    return resolve_strided_slice(shape, begin, end, strides, **masks)


@shape_rule("tf.StridedSlice")
def _strided_slice_rule(op: Operation, known: Known) -> Inferred:
    x = op.operands[0]
    resolved = None if x.type.shape is None else _resolve(op, x.type.shape, known)
    return carrying(x, resolved.shape if resolved else None)


shape_rule("tf.StridedSliceGrad")(sizes_in_operand(0))


@folder("tf.StridedSlice")
def _pick_known_sizes(op: Operation) -> DenseElements | None:
    """A slice of a shape is constant if the sizes that it takes are."""
    measure = op.operands[0].defined_by("tf.Shape")
    if measure is None or (sizes := measure.operands[0].type.shape) is None:
        return None
    try:
        resolved = _resolve(op, (len(sizes),), CONSTANTS)
    except Invalid:
        return None
    if resolved is None or (taken := resolved.slices[0]) is None:
        return None
    picked = np.array(sizes[taken], object).reshape(static(resolved.shape))
    return integer_constant(picked.tolist(), op.result)

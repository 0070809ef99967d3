"""Ops that make a tensor from a few numbers."""

import math

import numpy as np

from tfbridge.dialects.tf.arguments import attribute
from tfbridge.dialects.tf.calling import Invalid
from tfbridge.dialects.tf.dimensions import (
    check_not_negative,
    check_operands,
    checks,
    checks_ranks,
    inserted,
    known_int,
    operand_shape,
)
from tfbridge.dialects.tf.evaluation import constant_array, constant_ints, evaluate_with_numpy
from tfbridge.dialects.tf.inference import Known, shape_rule
from tfbridge.dialects.tf.ops.common_rules import like_first_operand, sizes_in_operand
from tfbridge.ir import Array, DenseElements, Dim, FloatType, IntegerType, Operation, Shape, folder
from tfbridge.ir.types import shapes_compatible

_LONGEST_FOLDED_RANGE = 1 << 16

shape_rule("tf.ZerosLike", "tf.OnesLike")(like_first_operand)
shape_rule("tf.Fill", "tf.Empty")(sizes_in_operand(0))


checks_ranks("tf.Fill", dims=1, value=0)


@folder("tf.Fill")
def _fill_splat(op: Operation) -> DenseElements | None:
    """A splat costs one element, so no size is too large to fold."""
    dims, value = constant_ints(op.operands[0]), constant_array(op.operands[1])
    type = op.result.type
    if value is None or value.ndim:
        return None
    if dims is None:
        return DenseElements(value, type) if type.is_static else None
    if min(dims, default=0) < 0 or not shapes_compatible(tuple(dims), type.shape):
        return None
    try:
        return DenseElements(value, type.with_shape(dims))
    except ValueError:  # More bytes than an address can count.
        return None


@folder("tf.Empty")
def _empty_as_zeros(op: Operation) -> DenseElements | None:
    type = op.result.type
    if constant_ints(op.operands[0]) is None or not type.is_static:
        return None
    return DenseElements(0, type) if isinstance(type.element, (IntegerType, FloatType)) else None


def range_length(start: Array, limit: Array, delta: Array) -> int:
    if not start.size == limit.size == delta.size == 1:
        raise Invalid("needs one number each for start, limit and delta")
    first, last, step = start.item(), limit.item(), delta.item()
    if not (first <= last if step > 0 else step < 0 and first >= last):
        raise Invalid(f"cannot get from {first} to {last} in steps of {step}")
    if start.dtype.kind in "iuO":  # Objects are the symbolic sizes of `jax.export`.
        length: int = -((first - last) // step)
        return length
    with np.errstate(all="ignore"):
        steps = abs(((limit - start) / delta).item())
    if not math.isfinite(steps):
        raise Invalid(f"would take endless steps of {step} from {first} to {last}")
    return math.ceil(float(steps))


@shape_rule("tf.Range")
def _range_rule(op: Operation, known: Known) -> tuple[Dim]:
    bounds = [array for array in map(known.value, op.operands) if array is not None]
    if len(bounds) < 3 or any(bound.size != 1 for bound in bounds):
        return (None,)
    return (range_length(*bounds),)


@folder("tf.Range")
def _constant_range(op: Operation) -> DenseElements | None:
    """It folds at sizes that other ops do not: indices and axes must often be constant."""
    bounds = [array for array in map(constant_array, op.operands) if array is not None]
    try:
        if len(bounds) < 3 or (length := range_length(*bounds)) > _LONGEST_FOLDED_RANGE:
            return None
    except Invalid:
        return None
    if not shapes_compatible((length,), op.result.type.shape):
        return None
    results = evaluate_with_numpy(op, bounds)
    return DenseElements(results[0], op.result.type.with_shape([length])) if results else None


@shape_rule("tf.LinSpace")
def _lin_space_rule(op: Operation, known: Known) -> Shape:
    count = known_int(known, op.operands[2])
    if count is not None and count < 1:
        raise Invalid(f"needs a positive number of points, not {count}")
    return (count,)


def one_hot_shape(indices: Shape, depth: int | None, axis: int) -> Shape:
    check_not_negative([depth or 0], "its depth")
    if axis < -1 or (indices is not None and axis > len(indices)):
        raise Invalid(f"has axis {axis}, which is neither -1 nor a dimension of the result")
    return None if indices is None else inserted(indices, axis, depth)


@shape_rule("tf.OneHot")
def _one_hot_rule(op: Operation, known: Known) -> Shape:
    indices, depth, *_ = op.operands
    for scalar in (1, 2, 3):
        operand_shape(op, scalar, 0)
    return one_hot_shape(indices.type.shape, known_int(known, depth), attribute(op, "axis"))


checks("tf.OneHot")(check_operands)

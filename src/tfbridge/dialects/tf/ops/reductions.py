"""Reductions, running totals and segment ops."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from tfbridge.dialects.tf import traits
from tfbridge.dialects.tf.arguments import attribute
from tfbridge.dialects.tf.calling import Invalid
from tfbridge.dialects.tf.dimensions import (
    axis_in,
    check_least_rank,
    check_operands,
    check_rank,
    checks,
    known_size,
    merged,
)
from tfbridge.dialects.tf.evaluation import constant_ints, evaluator
from tfbridge.dialects.tf.inference import Known, shape_rule
from tfbridge.dialects.tf.op_defs import tf_names
from tfbridge.dialects.tf.ops.common_rules import shape_of_operand
from tfbridge.dialects.tf.ops.elementwise import divide, widened
from tfbridge.ir import Array, Operation, Shape, Value, folder

_CUMULATIVE = tf_names("Cumprod Cumsum CumulativeLogsumexp")
_UNSORTED_SEGMENTS = [f"tf.UnsortedSegment{kind}" for kind in ("Max", "Min", "Prod", "Sum")]


@shape_rule(*traits.REDUCTION, "tf.EuclideanNorm", "tf.ReduceJoin")
def _reduction_shape(op: Operation, known: Known) -> Shape:
    shape, axes = op.operands[0].type.shape, known.ints(op.operands[1])
    keeps = attribute(op, "keep_dims")
    if shape is None:
        return None
    if axes is None:
        return (None,) * len(shape) if keeps else None
    reduced = {axis_in(axis, len(shape)) for axis in axes}
    return tuple(1 if n in reduced else d for n, d in enumerate(shape) if keeps or n not in reduced)


def _verify_axes(op: Operation) -> None:
    if (rank := op.operands[0].type.rank) is not None:
        for axis in constant_ints(op.operands[1]) or ():
            axis_in(axis, rank)


@checks("tf.All", "tf.Any")
def _verify_reduction(op: Operation) -> None:
    if ((axes := op.operands[1].type).rank or 0) > 1:
        raise Invalid(f"needs its axes in a scalar or a vector, not in a {axes}")
    _verify_axes(op)


@folder("tf.Sum")
def _fold_sum_of_nothing(op: Operation) -> Value | None:
    x = op.operands[0]
    keeps_rank = x.type.rank is not None and x.type is op.result.type
    return x if keeps_rank and not attribute(op, "keep_dims") else None


def _mean(x: Array, axes: tuple[int, ...]) -> Any:
    count = math.prod(x.shape[axis] for axis in axes)
    if x.dtype.kind not in "iu":
        return x.sum(axes) / (max(count, 1) if x.dtype.kind == "c" else count)
    total = np.asarray(x.sum(axes))  # NumPy adds integers in 64 bits.
    return divide(total, np.asarray(count, total.dtype))


def _bounds(x: Array) -> tuple[float, float]:
    if x.dtype.kind in "iu":
        return np.iinfo(x.dtype).min, np.iinfo(x.dtype).max
    return -math.inf, math.inf


def _reduction(reduce: Callable[[Array, tuple[int, ...]], Any]) -> Callable[..., Array]:
    def evaluate(x: Array, indices: Array, *, keep_dims: bool) -> Array:
        axes = tuple(axis_in(axis, x.ndim) for axis in indices.ravel().tolist())
        if not axes:
            return x
        result = np.asarray(reduce(widened(x), axes)).astype(x.dtype, copy=False)
        return np.expand_dims(result, axes) if keep_dims else result

    return evaluate


_REDUCERS: dict[str, Callable[[Array, tuple[int, ...]], Any]] = {
    "tf.All": np.all,
    "tf.Any": np.any,
    "tf.Max": lambda x, axes: x.max(axes, initial=_bounds(x)[0]),
    "tf.Mean": _mean,
    "tf.Min": lambda x, axes: x.min(axes, initial=_bounds(x)[1]),
    "tf.Prod": np.prod,
    "tf.Sum": np.sum,
}
for _name, _reduce in _REDUCERS.items():
    evaluator(_name)(_reduction(_reduce))


@shape_rule("tf.ArgMax", "tf.ArgMin")
def _arg_extreme_shape(op: Operation, known: Known) -> Shape:
    shape, axes = op.operands[0].type.shape, known.ints(op.operands[1])
    if shape is None or len(shape) <= 1:
        return None if shape is None else ()
    if axes is None or len(axes) != 1:
        return (None,) * (len(shape) - 1)
    axis = axis_in(axes[0], len(shape))
    return shape[:axis] + shape[axis + 1 :]


shape_rule(*_CUMULATIVE)(shape_of_operand(0))


@checks(*_CUMULATIVE)
def _verify_cumulative(op: Operation) -> None:
    check_rank(op.operands[1].type.shape, "'axis'", 0)
    _verify_axes(op)


def _running(operation: np.ufunc) -> Callable[..., Array]:
    def evaluate(x: Array, axis: Array, *, exclusive: bool, reverse: bool) -> Array:
        if axis.ndim or widened(x) is not x:
            raise Invalid("is evaluated for a scalar axis and full-width numbers only")
        step = -1 if reverse else 1
        rows = np.moveaxis(x, int(axis), 0)[::step]
        if exclusive:
            rows = np.concatenate([np.full_like(rows[:1], operation.identity), rows[:-1]])
        return np.moveaxis(operation.accumulate(rows, dtype=x.dtype)[::step], 0, int(axis))

    return evaluate


evaluator("tf.Cumsum")(_running(np.add))
evaluator("tf.Cumprod")(_running(np.multiply))


@shape_rule(*_UNSORTED_SEGMENTS)
def _unsorted_segment_shape(op: Operation, known: Known) -> Shape:
    count = known_size(known, op.operands[2], "num_segments")
    data, ids = (type.shape for type in op.operand_types[:2])
    if data is None or ids is None:
        return None
    merged(data[: len(ids)], ids, "the leading dimensions of 'data'")
    return (count, *data[len(ids) :])


@checks(*_UNSORTED_SEGMENTS)
def _verify_unsorted_segment(op: Operation) -> None:
    check_rank(op.operands[2].type.shape, "'num_segments'", 0)
    check_operands(op)


@shape_rule(
    *[f"tf.Segment{kind}" for kind in ("Max", "Mean", "Min", "Prod", "Sum")],
    *[f"tf.SparseSegment{kind}" for kind in ("Mean", "SqrtN", "Sum")],
)
def _segment_shape(op: Operation, known: Known) -> Shape:
    data = check_least_rank(op.operands[0].type.shape, "'data'", 1)
    return None if data is None else (None, *data[1:])


@shape_rule(
    *[f"tf.Segment{kind}V2" for kind in ("Max", "Min", "Prod", "Sum")],
    *[f"tf.SparseSegment{kind}WithNumSegments" for kind in ("Mean", "SqrtN", "Sum")],
    *[f"tf.SparseSegment{kind}Grad" for kind in ("Mean", "SqrtN", "Sum")],
)
def _counted_segment_shape(op: Operation, known: Known) -> Shape:
    data = check_least_rank(op.operands[0].type.shape, "'data'", 1)
    return None if data is None else (known_size(known, op.operands[-1], "num_segments"), *data[1:])

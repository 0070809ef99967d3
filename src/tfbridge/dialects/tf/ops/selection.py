"""Select, whose condition may be a scalar, a vector of rows, or as large as its choices."""

import numpy as np

from tfbridge.dialects.tf.calling import Invalid
from tfbridge.dialects.tf.dimensions import checks, merged, merged_size, spell
from tfbridge.dialects.tf.evaluation import evaluator
from tfbridge.dialects.tf.inference import Known, shape_rule
from tfbridge.dialects.tf.ops.elementwise import per_element
from tfbridge.ir import Array, Operation, Shape


def _selected_shape(condition: Shape, first: Shape, second: Shape) -> Shape:
    shape = merged(second, first, "a second choice")
    if not condition:
        return shape
    if shape is None:
        return condition if len(condition) > 1 else None
    if len(condition) == len(shape):
        return merged(condition, shape, "a condition")
    if len(condition) > 1 or not shape:
        raise Invalid(f"cannot apply a condition of shape {spell(condition)} to {spell(shape)}")
    rows = merged_size(condition[0], shape[0], "the length of its condition and the number of rows")
    return (rows, *shape[1:])


@shape_rule("tf.Select")
def _select_shape(op: Operation, known: Known) -> Shape:
    return _selected_shape(*[type.shape for type in op.operand_types])


@checks("tf.Select")
def _verify_select(op: Operation) -> None:
    condition, first, second = (type.shape for type in op.operand_types)
    if condition is not None and len(condition) != 1:
        condition = (None,) * len(condition)  # tf-opt compares only the ranks of these.
    _selected_shape(condition, first, second)


@evaluator("tf.Select")
def _select(condition: Array, t: Array, e: Array) -> Array:
    _selected_shape(condition.shape, t.shape, e.shape)
    aligned = condition.reshape(condition.shape + (1,) * (t.ndim - condition.ndim))
    return per_element(np.where, aligned, t, e)

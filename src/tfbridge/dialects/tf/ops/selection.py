"""Select, whose condition may be a scalar, a vector of rows, or as large as its choices."""

from tfbridge.dialects.tf.calling import Invalid
from tfbridge.dialects.tf.dimensions import checks, merged, merged_size, spell
from tfbridge.dialects.tf.inference import Known, shape_rule
from tfbridge.ir import Operation, Shape


def selected_shape(condition: Shape, first: Shape, second: Shape) -> Shape:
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
    return selected_shape(*[type.shape for type in op.operand_types])


@checks("tf.Select")
def _verify_select(op: Operation) -> None:
    condition, first, second = (type.shape for type in op.operand_types)
    if condition is not None and len(condition) != 1:
        condition = (None,) * len(condition)  # tf-opt compares only the ranks of these.
    selected_shape(condition, first, second)

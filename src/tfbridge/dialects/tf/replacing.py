"""What folders and patterns put in the place of a `tf` op."""

from collections.abc import Iterable, Sequence

import numpy as np

from tfbridge.dialects.tf.calls import copy_placement
from tfbridge.dialects.tf.types import refine
from tfbridge.ir import Attribute, Builder, DenseElements, Dim, Operation, Type, Value, pattern_set
from tfbridge.ir.types import shapes_compatible

inexact_canonicalizer = pattern_set()
"""Those of TensorFlow's simplifications that can change a result.

They take `!(a < b)` for `a >= b` despite NaN, divide by multiplying, and so on.
`canonicalize{keep-values}` leaves them out.
"""


def derive(
    b: Builder,
    source: Operation,
    name: str,
    operands: Iterable[Value],
    types: Iterable[Type] | None = None,
    /,
    **attributes: Attribute,
) -> Operation:
    """A new op with the placement of `source` and, by default, its result types."""
    op = b.create(name, operands, source.result_types if types is None else types, attributes)
    copy_placement(source, op)
    return op


def in_place_of(
    op: Operation, b: Builder, name: str, operands: Iterable[Value], /, **attributes: Attribute
) -> Value:
    """An op with the result type and the placement of `op`."""
    return derive(b, op, name, operands, **attributes).result


def can_replace(old: Value, new: Value) -> bool:
    """Whether the users of `old` accept `new`. Only `tf` ops accept a refined type."""
    if new.type is old.type:
        return True
    is_refined = refine(new.type, old.type) is new.type
    return is_refined and all(user.spec.dialect == "tf" for user in old.users)


def if_substitutable(op: Operation, value: Value) -> Value | None:
    """`value`, if the users of the op's result accept it."""
    return value if can_replace(op.result, value) else None


def integer_constant(values: Dim | Sequence[Dim], result: Value) -> DenseElements | None:
    """For `result`, if the values are all known and fit its type."""
    array = np.array(values, object)
    most = np.iinfo(result.type.dtype).max
    if any(each is None or each > most for each in array.flat):
        return None
    fits = shapes_compatible(array.shape, result.type.shape)
    return DenseElements(array, result.type.with_shape(array.shape)) if fits else None

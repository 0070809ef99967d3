"""What the canonicalizers of the math ops share."""

from collections.abc import Iterable

import numpy as np

from tfbridge.dialects.tf.evaluation import constant_array
from tfbridge.dialects.tf.replacing import derive
from tfbridge.ir import Attribute, Builder, Capability, Operation, Value

KEEP_VALUES = Capability[bool]("keep values", False)
"""Turns off those of TensorFlow's simplifications that can change a result.

They take `!(a < b)` for `a >= b` despite NaN, divide by multiplying, and so on. `opt` applies them
as `tf-opt` does; a model that is to be run is better off without them.
"""


def in_place_of(
    op: Operation, b: Builder, name: str, operands: Iterable[Value], /, **attributes: Attribute
) -> Value:
    """An op with the result type and the placement of `op`."""
    return derive(b, op, name, operands, **attributes).result


def is_all(value: Value, number: float) -> bool:
    """Whether it is a constant that has elements, each equal to `number`."""
    array = constant_array(value)
    if array is None or not array.size or array.dtype == object or array.flat[0] != number:
        return False
    return not any(array.strides) or bool(np.all(array == number))


def cannot_broadcast(constant: Value, other: Value) -> bool:
    """Whether an elementwise op of the two surely has the shape of `other`."""
    small, large = constant.type.shape, other.type.shape
    if small is None or len(small) > len(large or ()):
        return False
    pairs = zip(reversed(small), reversed(large or ()), strict=False)
    return all(size == 1 or (size is not None and size == wanted) for size, wanted in pairs)

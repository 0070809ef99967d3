"""Running a cluster on more rows than it is given, so that a few programs serve all batch sizes."""

import math
from collections.abc import Sequence

import numpy as np

from tfbridge.dialects import func, tf
from tfbridge.dialects.tf import traits
from tfbridge.ir import Array, Operation, Shape, Type, Value
from tfbridge.passes.shapes.propagation import Propagation


def bucket(rows: int) -> int:
    """The least of 1, 2, 3, 4, 6, 8, 12, 16, 24, ... that holds them."""
    step = 1 << max(rows.bit_length() - 2, 0)
    return -(-rows // step) * step


def padded(array: Array, rows: int) -> Array:
    """The last row is repeated, so that no check can fail that would not have."""
    return array.take(np.arange(rows), axis=0, mode="clip")


def keeps_rows_apart(module: Operation, shapes: Sequence[Shape]) -> bool:
    """Whether each row of each result depends only on the same row of the inputs.

    `shapes` start with None for the inputs that have rows. It takes `module` over.
    """
    main = func.main_of(module)
    pairs = zip(main.body.arguments, shapes, strict=True)
    types: dict[Value, Type] = {
        argument: argument.type.with_shape(shape) for argument, shape in pairs
    }
    Propagation(module, strict=True).run(dict(types), 2)
    batched = {each for each, type in types.items() if not type.is_static}
    for op in main.body.without_terminator:
        if op.regions or (not op.spec.pure and op.results == ()):
            return False
        if not batched.isdisjoint(op.operands):
            if not all(map(_has_rows, op.results)) or not _works_by_row(op, batched):
                return False
            batched.update(op.results)
    return batched.issuperset(main.body.terminator.operands)


def _has_rows(value: Value) -> bool:
    shape = value.type.shape
    return bool(shape and shape[0] is None and None not in shape[1:])


def _row_size(value: Value) -> int:
    return math.prod(size or 0 for size in (value.type.shape or ())[1:])


def _works_by_row(op: Operation, batched: set[Value]) -> bool:
    first, result = op.operands[0], op.results[0]
    rank = len(result.type.shape or ())
    if op.name == "tf.ConcatV2":
        axis = tf.constant_ints(op.operands[-1])
        if not axis or axis[0] % rank == 0:
            return False
    if op.name in traits.ELEMENTWISE or op.name == "tf.ConcatV2":
        return all(
            each.type.rank == rank if each in batched else each.type.is_static
            for each in op.operands
        )
    if op.name not in traits.ROW_WISE or not batched.isdisjoint(op.operands[1:]):
        return False
    if op.name == "tf.Reshape":
        sizes = tf.constant_ints(op.operands[1])
        return bool(sizes and sizes[0] == -1) and _row_size(first) == _row_size(result)
    if op.name == "tf.Squeeze" and not tf.attribute(op, "squeeze_dims"):
        return False
    return len(first.type.shape or ()) > 1 or op.name == "tf.ExpandDims"

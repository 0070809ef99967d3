"""Unrolling of batched products, for consumers that have only MatMul."""

import math
from collections.abc import Sequence

import numpy as np

from tfbridge.dialects import tf
from tfbridge.dialects.tf import traits
from tfbridge.dialects.tf.calls import copy_placement
from tfbridge.dialects.tf.replacing import derive
from tfbridge.ir import (
    Array,
    Operation,
    Rewrite,
    Rewriter,
    Type,
    Value,
    apply_patterns,
    function_pass,
    i64,
    pattern_set,
)
from tfbridge.passes.optimize.products.adjoints import conjugated_operands

_MATMUL_FLAGS = {
    "transpose_a": "adj_x",
    "transpose_b": "adj_y",
    "grad_a": "grad_x",
    "grad_b": "grad_y",
}

_patterns = pattern_set()


@function_pass("tf-unroll-batch-matmul")
def unroll_batch_matmul(function: Operation) -> None:
    """Writes a batched product of static shape as one MatMul for each matrix, and a Pack."""
    apply_patterns(function, _patterns, top_down=False)


@_patterns(*traits.BATCH_MATMUL)
def _unroll(op: Operation, b: Rewriter) -> Rewrite:
    x, y = op.operand_types
    if not x.element is y.element is op.result.type.element:
        return b.decline("MatMul has one element type")
    if x.rank == y.rank == 2:
        return _matmul(op, b, conjugated_operands(op, b), op.result.type)
    if not all(each.is_static and len(each.dims) >= 2 for each in (x, y)):
        return b.decline("a shape is not static")
    try:
        left_numbers, right_numbers = np.broadcast_arrays(_numbering(x), _numbering(y))
    except ValueError:
        return b.decline("the batches do not broadcast")
    if not left_numbers.size:
        return b.decline("the batch is empty")
    rows = x.dims[-1 if tf.attribute(op, "adj_x") else -2]
    columns = y.dims[-2 if tf.attribute(op, "adj_y") else -1]
    lefts, rights = [_matrices(op, b, each) for each in conjugated_operands(op, b)]
    for made in b.created:
        if not made.spec.constant:
            copy_placement(op, made)
    products = [
        _matmul(op, b, [lefts[left], rights[right]], x.with_shape([rows, columns]))
        for left, right in zip(left_numbers.flat, right_numbers.flat, strict=True)
    ]
    stack = x.with_shape([len(products), rows, columns])
    packed = derive(b, op, "tf.Pack", products, [stack], axis=0).result
    shape = tf.constant(b, [*left_numbers.shape, rows, columns], i64)
    return derive(b, op, "tf.Reshape", [packed, shape]).results


def _numbering(type: Type) -> Array:
    """The number of each matrix, in the shape of the batch."""
    return np.arange(math.prod(type.dims[:-2])).reshape(type.dims[:-2])


def _matmul(op: Operation, b: Rewriter, operands: Sequence[Value], type: Type) -> Value:
    flags = {new: op.attributes.get(old, False) for new, old in _MATMUL_FLAGS.items()}
    return derive(b, op, "tf.MatMul", operands, [type], **flags).result


def _matrices(op: Operation, b: Rewriter, x: Value) -> list[Value]:
    count, matrix = math.prod(x.type.dims[:-2]), x.type.dims[-2:]
    pieces: Sequence[Value] = [x]
    if count > 1:
        stack, types = tf.reshape(b, x, [count, *matrix], i64), [x.type.with_shape([1, *matrix])]
        pieces = derive(b, op, "tf.Split", [tf.constant(b, 0), stack], types * count).results
    return [tf.reshape(b, piece, matrix, i64) for piece in pieces]

"""Removal of batch dimensions from products, so that later passes see one matrix."""

import math

from tfbridge.dialects import tf
from tfbridge.ir import Builder, Operation, f32, f64, function_pass


@function_pass("tfbridge-flatten-products")
def flatten_products(function: Operation) -> None:
    """Writes a batched product with one matrix on the right as a plain product of all the rows.

    Where the rows are open, only the matrix loses its batch dimensions.
    """
    for op in function.walk("tf.BatchMatMulV2"):
        x, y = op.operands
        if not (y.type.is_static and y.type.size and y.type.element in (f32, f64)):
            continue
        if op.attributes.get("adj_x") or math.prod(y.type.dims[:-2]) != 1:
            continue
        b = Builder.before(op)
        if not all(t.is_static and t.size for t in (x.type, op.result.type)):
            if 2 < len(y.type.dims) <= (x.type.rank or 0):
                op.set_operand(1, tf.reshape(b, y, y.type.dims[-2:]))
            continue
        rows, matrix = tf.reshape(b, x, [-1, x.type.dims[-1]]), tf.reshape(b, y, y.type.dims[-2:])
        product = tf.build(b, "MatMul", rows, matrix, transpose_b=tf.attribute(op, "adj_y"))
        op.replace([tf.reshape(b, product, op.result.type.dims)])

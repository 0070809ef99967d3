import math

from tfbridge.dialects import tf
from tfbridge.ir import Builder, Operation, f32, f64, function_pass


@function_pass("tfbridge-flatten-products")
def flatten_products(function: Operation) -> None:
    """Writes a batched product with one matrix on the right as a plain product of all the rows."""
    for op in function.walk("tf.BatchMatMulV2"):
        x, y = op.operands
        types = x.type, y.type, op.result.type
        if not all(t.is_static and t.size and t.element in (f32, f64) for t in types):
            continue
        if op.attributes.get("adj_x") or math.prod(y.type.dims[:-2]) != 1:
            continue
        b = Builder.before(op)
        rows, matrix = tf.reshape(b, x, [-1, x.type.dims[-1]]), tf.reshape(b, y, y.type.dims[-2:])
        product = tf.build(b, "MatMul", rows, matrix, transpose_b=tf.attribute(op, "adj_y"))
        op.replace([tf.reshape(b, product, op.result.type.dims)])

"""The choice of layout for the weights of products that XLA compiles."""

from tfbridge.analysis.weights import FixedValues
from tfbridge.dialects import tf
from tfbridge.dialects.tf.building import barrier
from tfbridge.ir import Builder, Operation, Value, f32, f64, function_pass
from tfbridge.passes.cpu.layers import PRODUCTS

_FEW_ROWS = 128
_LARGE_WEIGHTS = 1 << 20


@function_pass("tfbridge-pack-weights")
def pack_weights(function: Operation) -> None:
    """Keeps products from reading their weights transposed, which is several times slower.

    Large weights that meet few rows, such as a tied embedding, go on the left as they are. Others
    are stored transposed, except for large ones where the rows are open.
    """
    fixed = FixedValues(function)
    for op in function.walk(*PRODUCTS):
        (x, weights), flags = op.operands, PRODUCTS[op.name]
        if op.attributes.get(flags[0]) or not op.attributes.get(flags[1]) or weights not in fixed:
            continue
        if not weights.type.is_static or weights.type.rank != 2 or x.type.element not in (f32, f64):
            continue
        b, is_large = Builder.before(op), weights.type.size >= _LARGE_WEIGHTS
        if op.name != "tf.MatMul" or not x.type.is_static:
            if not is_large:
                op.set_operand(1, _transposed(b, weights))
                op.attributes[flags[1]] = False
        elif is_large and x.type.dims[0] <= _FEW_ROWS:
            # Without barriers XLA would fold the transposes back into the product.
            product = tf.build(b, "MatMul", weights, barrier(b, _transposed(b, x)))
            op.replace([_transposed(b, barrier(b, product))])
        else:
            op.replace([tf.build(b, "MatMul", x, _transposed(b, weights))])


def _transposed(b: Builder, x: Value) -> Value:
    return tf.transpose(b, x, [1, 0])

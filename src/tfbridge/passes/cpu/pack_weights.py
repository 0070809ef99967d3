from tfbridge.analysis.weights import FixedValues
from tfbridge.dialects import tf
from tfbridge.ir import Builder, Operation, Value, f32, f64, function_pass

_FEW_ROWS = 128
_LARGE_WEIGHTS = 1 << 20


@function_pass("tfbridge-pack-weights")
def pack_weights(function: Operation) -> None:
    """Keeps products from reading their weights transposed, which is several times slower.

    Large weights that meet few rows, such as a tied embedding, go on the left as they are. Others
    are stored transposed.
    """
    fixed = FixedValues(function)
    for op in function.walk("tf.MatMul"):
        x, weights = op.operands
        if not op.attributes.get("transpose_b") or op.attributes.get("transpose_a"):
            continue
        types = x.type, weights.type
        if not all(t.is_static and t.element in (f32, f64) for t in types) or weights not in fixed:
            continue
        b = Builder.before(op)
        if weights.type.size >= _LARGE_WEIGHTS and x.type.dims[0] <= _FEW_ROWS:
            product = tf.build(b, "MatMul", weights, _held(b, _transposed(b, x)))
            op.replace([_transposed(b, _held(b, product))])
        else:
            op.replace([tf.build(b, "MatMul", x, _transposed(b, weights))])


def _transposed(b: Builder, x: Value) -> Value:
    return tf.transpose(b, x, [1, 0])


def _held(b: Builder, x: Value) -> Value:
    """Or XLA would fold the transposes back into the product."""
    return b.value("tf.XlaOptimizationBarrier", [x], x.type)

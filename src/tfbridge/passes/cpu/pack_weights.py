from tfbridge.analysis.weights import FixedValues
from tfbridge.dialects import tf
from tfbridge.ir import Builder, Operation, f32, f64, function_pass

_TRANSPOSES_RIGHT = {"tf.MatMul": "transpose_b", "tf.BatchMatMulV2": "adj_y"}


@function_pass("tfbridge-pack-weights")
def pack_weights(function: Operation) -> None:
    """Has weights that a product transposes stored transposed, which reads several times faster."""
    fixed = FixedValues(function)
    for op in function.walk(*_TRANSPOSES_RIGHT):
        flag, weights = _TRANSPOSES_RIGHT[op.name], op.operands[1]
        is_real_matrix = weights.type.rank == 2 and weights.type.element in (f32, f64)
        if op.attributes.get(flag) and is_real_matrix and weights in fixed:
            b = Builder.before(op)
            op.set_operand(1, tf.build(b, "Transpose", weights, tf.constant(b, [1, 0])))
            op.attributes[flag] = False

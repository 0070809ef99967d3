"""A CPU form for pointwise convolutions that XLA compiles."""

from tfbridge.dialects import tf
from tfbridge.ir import Builder, Operation, function_pass
from tfbridge.passes.cpu.convolutions import padded, plain_slides, shifted


@function_pass("tfbridge-pointwise-to-dot")
def pointwise_to_dot(function: Operation) -> None:
    """Writes a 1x1 convolution as the matrix product that it is."""
    for op in function.walk("tf.Conv2D"):
        moves = plain_slides(op)
        if moves is None or any(move.taps > 1 for move in moves):
            continue
        b, (image, filters) = Builder.before(op), op.operands
        _, _, inputs, outputs = filters.type.dims
        pixels = tf.reshape(b, shifted(b, padded(b, image, moves), moves, (0, 0)), [-1, inputs])
        product = tf.build(b, "MatMul", pixels, tf.reshape(b, filters, [inputs, outputs]))
        op.replace([tf.reshape(b, product, op.result.type.dims)])

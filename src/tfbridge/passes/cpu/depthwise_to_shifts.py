"""A CPU form for depthwise convolutions that XLA compiles."""

import math

from tfbridge.dialects import tf
from tfbridge.ir import Builder, Operation, Value, function_pass
from tfbridge.passes.cpu.convolutions import depthwise_slides, each_tap, padded, total

# Each tap is code of its own, so compile time grows with their number.
_MOST_TAPS = 49


@function_pass("tfbridge-depthwise-to-shifts")
def depthwise_to_shifts(function: Operation) -> None:
    """Writes a depthwise convolution as a sum of shifted products, which XLA makes one loop of."""
    for op in function.walk("tf.DepthwiseConv2dNative", "tf.Conv2D"):
        moves = depthwise_slides(op)
        if moves is None or math.prod(move.taps for move in moves) > _MOST_TAPS:
            continue
        b, (image, filters) = Builder.before(op), op.operands
        channels = image.type.dims[3]
        multiplier = op.result.type.dims[3] // channels
        image = padded(b, _repeated_channels(b, image, multiplier), moves)
        rows = tf.reshape(b, filters, [-1, channels * multiplier])
        weights = tf.build_op(b, "Unpack", rows, num=math.prod(filters.type.dims[:2])).results
        pairs = zip(each_tap(b, image, moves), weights, strict=True)
        op.replace([total(b, [tf.build(b, "Mul", *pair) for pair in pairs])])


def _repeated_channels(b: Builder, image: Value, times: int) -> Value:
    if times == 1:
        return image
    shape = image.type.dims
    spread = tf.build(
        b, "BroadcastTo", tf.reshape(b, image, [*shape, 1]), tf.constant(b, [*shape, times])
    )
    return tf.reshape(b, spread, [*shape[:3], -1])

"""Biases, activations, pooling and batch normalization."""

from collections.abc import Sequence

import numpy as np

from tfbridge.dialects.stablehlo.builder import Declined, HloBuilder, Window
from tfbridge.dialects.tf.calling import Invalid
from tfbridge.dialects.tf.windows import Layout, Slide, slides
from tfbridge.ir import Value
from tfbridge.legalize.native import lowering
from tfbridge.legalize.native.operands import require, widened
from tfbridge.legalize.native.reductions import lowest


def _per_channel(b: HloBuilder, values: Value, x: Value, data_format: str) -> Value:
    shape = x.type.dims
    axis = Layout.of(data_format, len(shape)).feature
    if len(shape) < 2 or values.type.dims != (shape[axis],):
        raise Invalid(f"needs one value for each channel of {x.type}, but has {values.type}")
    return b.broadcast(values, shape, [axis])


@lowering("BiasAdd")
def bias_add(b: HloBuilder, x: Value, bias: Value, *, data_format: str) -> Value:
    require("iuf", x, bias)
    return b.add(x, _per_channel(b, bias, x, data_format))


@lowering("Relu", any_shape=True)
def relu(b: HloBuilder, x: Value) -> Value:
    require("iuf", x)
    return b.maximum(x, 0)


@lowering("Relu6", any_shape=True)
def relu6(b: HloBuilder, x: Value) -> Value:
    return b.minimum(relu(b, x), 6)


@lowering("LeakyRelu")
def leaky_relu(b: HloBuilder, x: Value, *, alpha: float) -> Value:
    require("f", x)
    return b.select(b.compare("GT", x, 0), x, b.multiply(x, alpha))


@lowering("FusedBatchNormV3", ignores=["exponential_avg_factor"])
def batch_norm(
    b: HloBuilder,
    x: Value,
    scale: Value,
    offset: Value,
    mean: Value,
    variance: Value,
    *,
    epsilon: float,
    data_format: str,
    is_training: bool,
) -> list[Value]:
    if is_training or not x.type.size:
        raise Declined("has a native lowering for inference only")
    require("f", scale, offset, mean, variance)
    factor = b.multiply(scale, b.unary("rsqrt", b.add(variance, epsilon)))
    wide = b.convert(x, scale.type.element)
    centred = b.subtract(wide, _per_channel(b, mean, x, data_format))
    scaled = b.multiply(centred, _per_channel(b, factor, x, data_format))
    y = b.convert(b.add(scaled, _per_channel(b, offset, x, data_format)), x.type.element)
    return [y, mean, variance, mean, variance, b.scalar(0, scale.type.element)]


def _pooling(
    x: Value,
    ksize: Sequence[int],
    strides: Sequence[int],
    padding: str,
    data_format: str,
    explicit_paddings: Sequence[int] = (),
) -> tuple[Layout, list[Slide], Window]:
    require("f", x)
    layout = Layout.of(data_format, 4)
    if len(ksize) != 4 or ksize[layout.batch] != 1 or ksize[layout.feature] != 1:
        raise Declined("has a native lowering for windows over height and width only")
    taps = layout.steps(ksize, "ksize")
    moves = slides(
        layout,
        x.type.dims,
        taps,
        strides=strides,
        padding=padding,
        explicit_paddings=explicit_paddings,
    )
    if not all(each.output and max(each.padding) < each.taps for each in moves):
        raise Declined("has no native lowering for windows that hold nothing")
    edges = layout.arrange((0, 0), [each.padding for each in moves], (0, 0))
    return layout, moves, Window(ksize, strides, edges)


@lowering("MaxPool")
def max_pool(
    b: HloBuilder,
    x: Value,
    *,
    ksize: Sequence[int],
    strides: Sequence[int],
    padding: str,
    explicit_paddings: Sequence[int],
    data_format: str,
) -> Value:
    """As on TensorFlow's CPU, it passes over NaN and never goes below the least finite value."""
    _, _, window = _pooling(x, ksize, strides, padding, data_format, explicit_paddings)
    floor = b.constant(np.nextafter(*np.array([-np.inf, 0], x.type.dtype)), x.type)
    return b.reduce_window(
        "maximum", b.select(b.compare("GT", x, floor), x, floor), lowest(x), window
    )


@lowering("AvgPool")
def average_pool(
    b: HloBuilder,
    x: Value,
    *,
    ksize: Sequence[int],
    strides: Sequence[int],
    padding: str,
    data_format: str,
) -> Value:
    """Padding does not count towards the average."""
    layout, moves, window = _pooling(x, ksize, strides, padding, data_format)
    total = b.reduce_window("add", widened(b, x), 0, window)
    rows, columns = (move.elements_covered for move in moves)
    counts = np.outer(rows, columns).reshape(layout.arrange(1, [len(rows), len(columns)], 1))
    divisor = b.constant(counts, total.type.with_shape(counts.shape))
    return b.convert(b.divide(total, divisor), x.type.element)

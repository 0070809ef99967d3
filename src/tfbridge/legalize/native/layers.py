"""Biases, activations, pooling and batch normalization."""

from typing import Unpack

import numpy as np

from tfbridge.dialects.stablehlo.builder import Declined, HloBuilder, Window
from tfbridge.dialects.tf.calling import Invalid
from tfbridge.dialects.tf.windows import Layout, Slide
from tfbridge.ir import Value
from tfbridge.kernels.common.windows import Pooling, pool_window, pooled_counts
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


def _pooling(x: Value, **pooling: Unpack[Pooling]) -> tuple[list[Slide], Window]:
    require("f", x)
    moves, layout = pool_window(x.type.dims, **pooling), Layout.of(pooling["data_format"], 4)
    if any(moves[axis].taps * moves[axis].stride != 1 for axis in (layout.batch, layout.feature)):
        raise Declined("has a native lowering for windows over height and width only")
    if not all(each.output and max(each.padding) < each.taps for each in layout.pick(moves)):
        raise Declined("has no native lowering for windows that hold nothing")
    return moves, Window(pooling["ksize"], pooling["strides"], [each.padding for each in moves])


@lowering("MaxPool")
def max_pool(b: HloBuilder, x: Value, **pooling: Unpack[Pooling]) -> Value:
    """As on TensorFlow's CPU, it passes over NaN and never goes below the least finite value."""
    _, window = _pooling(x, **pooling)
    floor = b.constant(np.nextafter(*np.array([-np.inf, 0], x.type.dtype)), x.type)
    return b.reduce_window(
        "maximum", b.select(b.compare("GT", x, floor), x, floor), lowest(x), window
    )


@lowering("AvgPool")
def average_pool(b: HloBuilder, x: Value, **pooling: Unpack[Pooling]) -> Value:
    """Padding does not count towards the average."""
    moves, window = _pooling(x, **pooling)
    total = b.reduce_window("add", widened(b, x), 0, window)
    counts = pooled_counts(moves)
    divisor = b.constant(counts, total.type.with_shape(counts.shape))
    return b.convert(b.divide(total, divisor), x.type.element)

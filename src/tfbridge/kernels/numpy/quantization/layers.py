"""Activations, pools, resizing and normalization of quantized tensors."""

from typing import Unpack

import numpy as np

from tfbridge.ir import Array, Operation
from tfbridge.kernels.common.arithmetic import truncated_quotient
from tfbridge.kernels.common.expectations import expect, expect_rank, expect_shape
from tfbridge.kernels.common.operands import Ints, integers
from tfbridge.kernels.common.resampling import Alignment, Axis, resized_axes
from tfbridge.kernels.common.windows import pool_window, pooled_counts
from tfbridge.kernels.numpy.networks.pooling import pool
from tfbridge.kernels.numpy.quantization.ranges import Quantized, Range, typed
from tfbridge.kernels.numpy_registry import numpy_kernel

_BYTES = typed("quint8 quint8")
_KEEPS_TYPE = typed("quint8 quint8", "qint32 qint32")
_BATCH_NORM_RANGE = Range(np.float32(-(1 << 20)), np.float32(1 << 20))


@numpy_kernel("QuantizedRelu", "QuantizedRelu6", when=_KEEPS_TYPE)
def relu(op: Operation, x: Array, low: Array, high: Array) -> Quantized:
    bounds = Range.of(low, high)
    x = np.maximum(x, bounds.level(0, x.dtype))
    return np.minimum(x, bounds.level(6, x.dtype)) if op.name == "tf.QuantizedRelu6" else x, *bounds


@numpy_kernel("QuantizedReshape")
def reshape(x: Array, shape: Array, low: Array, high: Array) -> Quantized:
    sizes = integers(shape, "shape")
    expect(min(sizes, default=0) >= -1, f"has a negative size in the shape {sizes}")
    return x.reshape(sizes), *Range.of(low, high)


@numpy_kernel("QuantizedMaxPool", when=_BYTES)
def max_pool(x: Array, *ends: Array, ksize: Ints, strides: Ints, padding: str) -> Quantized:
    window = pool_window(x.shape, ksize, strides, padding)
    return pool(np.maximum, 0, x, window), *Range.of(*ends)


@numpy_kernel("QuantizedAvgPool", when=_BYTES)
def average_pool(x: Array, *ends: Array, ksize: Ints, strides: Ints, padding: str) -> Quantized:
    window = pool_window(x.shape, ksize, strides, padding)
    sums = pool(np.add, 0, x.astype(np.int32), window)
    return sums // pooled_counts(window), *Range.of(*ends)


def _neighbours(x: Array, axis: Axis) -> tuple[Array, Array, Array]:
    """The pixels before and after each new one, and how far it lies between them."""
    positions = axis.positions()
    after = np.minimum(np.ceil(positions), axis.old - 1).astype(np.intp)
    before = np.minimum(np.maximum(np.floor(positions), 0).astype(np.intp), after)
    fractions = axis.along(positions - np.floor(positions))
    return x.take(before, axis.number), x.take(after, axis.number), fractions


@numpy_kernel("QuantizedResizeBilinear")
def resize_bilinear(
    images: Array, size: Array, *ends: Array, **alignment: Unpack[Alignment]
) -> Quantized:
    """Integers are rounded to float32, and then blended in fixed point."""
    height, width = resized_axes(images, size, **alignment)
    bounds = Range.of(*ends)
    if images.dtype.kind == "f":
        for axis in (width, height) if (height.new, width.new) != images.shape[1:3] else ():
            before, after, fractions = _neighbours(images, axis)
            images = before + (after - before) * fractions
        return images, *bounds
    one = 1 << (7 if images.dtype == np.uint8 else 30)
    left, right, across = _neighbours(images.astype(np.float32).astype(np.int64), width)
    rows = left * one + (right - left) * (across * one).astype(np.int64)
    top, bottom, down = _neighbours(rows, height)
    blended = top + truncated_quotient(bottom - top, one) * (down * one).astype(np.int64)
    is_same = blended.shape == images.shape
    return images if is_same else truncated_quotient(blended + one // 2, one), *bounds


@numpy_kernel("QuantizedBatchNormWithGlobalNormalization", when=typed("quint8 qint32"))
def batch_norm(
    x: Array, *others: Array, variance_epsilon: float, scale_after_normalization: bool
) -> Quantized:
    """In fixed point, with ten bits after it. Each tensor is followed by the ends of its range."""
    expect_rank(x, 4, "an input")
    for each in others[2::3]:
        expect_shape(each, x.shape[3:], "each parameter")
    mean, variance, beta, gamma = (
        Range.of(*others[at + 1 : at + 3]).value(others[at]) for at in range(2, 14, 3)
    )
    scale = 1 / np.sqrt(variance + np.float32(variance_epsilon))
    scale = scale * gamma if scale_after_normalization else scale
    wide, factor, offset, one = (
        _BATCH_NORM_RANGE.level(each, np.int32)
        for each in (Range.of(*others[:2]).value(x), scale, -mean * scale + beta, 1)
    )
    return truncated_quotient(wide * factor, one) + offset, *_BATCH_NORM_RANGE


@numpy_kernel("QuantizedInstanceNorm", when=_BYTES)
def instance_norm(
    x: Array,
    *ends: Array,
    output_range_given: bool,
    given_y_min: float,
    given_y_max: float,
    variance_epsilon: float,
    min_separation: float,
) -> Quantized:
    expect_rank(x, 4, "an input")
    old, pixels = Range.proper(*ends), np.float32(x.shape[1] * x.shape[2])
    levels = x.astype(np.float32)
    centred = (old.high - old.low) / 255 * (levels - levels.sum((1, 2), keepdims=True) / pixels)
    variance = np.square(centred).sum((1, 2), keepdims=True) / pixels
    normal = centred * (1 / np.sqrt(variance + np.float32(variance_epsilon)))
    if output_range_given:
        new = Range.proper(np.array(given_y_min, np.float32), np.array(given_y_max, np.float32))
    else:
        new = Range(normal.min(initial=np.inf), normal.max(initial=-np.inf))
    if new.high - new.low < np.float32(min_separation):
        new = Range(new.low, new.low + np.float32(min_separation))
    return new.quantize(normal, np.uint8), *new

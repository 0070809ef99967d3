"""Sums and products of eight-bit tensors, which have 32 bits."""

from typing import Any

import numpy as np

from tfbridge.dialects.tf.calling import NotSupported
from tfbridge.ir import Array
from tfbridge.kernels.common.expectations import expect, expect_rank, expect_shape, shown
from tfbridge.kernels.common.operands import Ints
from tfbridge.kernels.common.windows import convolution
from tfbridge.kernels.numpy.quantization.ranges import Quantized, Range, typed
from tfbridge.kernels.numpy_registry import numpy_kernel

_WIDENS = typed("quint8 qint32")
_INT32 = np.iinfo(np.int32)


def _zero(bounds: Range) -> Any:
    return bounds.unclamped(0, np.uint8).astype(np.int32)


def _centred(x: Array, bounds: Range) -> Any:
    return x.astype(np.int32) - _zero(bounds)


def _product_range(one: Range, other: Range) -> Range:
    step = (one.high - one.low) / 255 * ((other.high - other.low) / 255)
    return Range(step * np.float32(_INT32.min), step * np.float32(_INT32.max))


def _product(a: Array, b: Array) -> Any:
    """Of int32, which wraps. BLAS does it in floats wherever those hold every sum exactly."""
    most = a.shape[-1] * max(int(a.max(initial=0)), -int(a.min(initial=0)))
    most *= max(int(b.max(initial=0)), -int(b.min(initial=0)))
    if most > 2**53:
        return a @ b
    dtype = np.float32 if most <= 2**24 else np.float64
    return (a.astype(dtype) @ b.astype(dtype)).astype(np.int64).astype(np.int32)


@numpy_kernel("QuantizedMatMul", ignores=("Tactivation",), when=_WIDENS)
def matmul(a: Array, b: Array, *ends: Array, transpose_a: bool, transpose_b: bool) -> Quantized:
    left, right = Range.proper(*ends[:2]), Range.proper(*ends[2:])
    expect_rank(a, 2, "a")
    expect_rank(b, 2, "b")
    a, b = a.T if transpose_a else a, b.T if transpose_b else b
    expect(a.shape[1] == len(b), f"cannot multiply {shown(a.shape)} by {shown(b.shape)}")
    return _product(_centred(a, left), _centred(b, right)), *_product_range(left, right)


@numpy_kernel("QuantizedConv2D", when=_WIDENS)
def conv2d(x: Array, filters: Array, *ends: Array, strides: Ints, padding: str) -> Quantized:
    """Unlike Conv2D, it centres windows that leave some of the input out."""
    of_x, of_filters = Range.of(*ends[:2]), Range.of(*ends[2:])
    moves = convolution(x.shape, filters.shape, "NHWC", strides=strides, padding=padding)
    expect(moves.groups == 1, f"has {x.shape[3]} channels, but a filter for {filters.shape[2]}")
    paddings = []
    for each in moves.window:
        overhang = (each.output - 1) * each.stride + each.taps - each.size
        before = int((overhang + (padding == "VALID")) / 2)
        paddings.append((max(before, 0), max(overhang - before, 0), max(-before, 0)))
    (top, bottom, first_row), (left, right, first_column) = paddings
    # The padding is the level of zero, which wraps if the range lies below zero.
    zero = int(_zero(of_x))
    fill = zero % 256 - zero if zero > 0 else 0
    edges = (0, 0), (top, bottom), (left, right), (0, 0)
    image = np.pad(_centred(x, of_x), edges, constant_values=fill)[:, first_row:, first_column:]
    weights, result = _centred(filters, of_filters), np.zeros(moves.shape, np.int32)
    (rows, down), (columns, across) = [(each.output, each.stride) for each in moves.window]
    for row, column in np.ndindex(*filters.shape[:2]) if result.size else ():
        covered = image[:, row::down, column::across][:, :rows, :columns]
        flat = covered.reshape(-1, x.shape[3])
        result += _product(flat, weights[row, column]).reshape(result.shape)
    return result, *_product_range(of_x, of_filters)


@numpy_kernel("QuantizedBiasAdd", when=typed("quint8 qint32", "qint8 qint32"))
def bias_add(x: Array, bias: Array, *ends: Array) -> Quantized:
    of_x, of_bias = Range.of(*ends[:2]), Range.of(*ends[2:])
    expect(x.ndim >= 2, f"needs an input of rank 2 or more, not {x.ndim}")
    expect_shape(bias, x.shape[-1:], "the bias")
    expect(bias.size, "needs a bias that is not empty")
    total = Range.around_zero(of_x, of_bias, headroom=17)
    moved = total.quantize(of_bias.dequantize(bias), np.int32) + total.level(0, np.int32)
    return total.quantize(of_x.dequantize(x), np.int32) + moved, *total


def _expect_repeating(x: Array, y: Array) -> None:
    """TensorFlow pairs the elements of any other shapes wrongly, or not at all."""
    shape = np.broadcast_shapes(x.shape, y.shape)
    smaller, larger = sorted((x, y), key=np.size)
    sizes = (1,) * (len(shape) - smaller.ndim) + smaller.shape
    first = next((axis for axis, size in enumerate(sizes) if size != 1), len(shape))
    if larger.size != np.prod(shape) or sizes[first:] != shape[first:]:
        shapes = f"{shown(x.shape)} and {shown(y.shape)}"
        raise NotSupported(f"can broadcast only along the first axes, unlike in {shapes}")


@numpy_kernel("QuantizedMul", when=_WIDENS)
def multiply(x: Array, y: Array, *ends: Array) -> Quantized:
    left, right = Range.proper(*ends[:2]), Range.proper(*ends[2:])
    _expect_repeating(x, y)
    return _centred(x, left) * _centred(y, right), *_product_range(left, right)


@numpy_kernel("QuantizedAdd", when=_WIDENS)
def add(x: Array, y: Array, *ends: Array) -> Quantized:
    """A single number is converted exactly, and a tensor by a whole number of steps a level."""
    left, right = Range.proper(*ends[:2]), Range.proper(*ends[2:])
    _expect_repeating(x, y)
    total = Range.around_zero(left, right, headroom=14)

    def widened(levels: Array, old: Range, is_single: bool) -> Any:
        if is_single:
            return total.level(old.value(levels), np.int32)
        zero, one = total.unclamped(old.value(np.arange(2, dtype=np.uint8)), np.int32)
        wide = zero + levels.astype(np.int64) * (one - zero)
        return np.clip(wide, _INT32.min, _INT32.max).astype(np.int32)

    return widened(x, left, x.size == 1) + widened(y, right, y.size == 1 != x.size), *total

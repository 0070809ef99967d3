"""Moving quantized tensors to another range."""

from typing import Any

import numpy as np

from tfbridge.ir import Array
from tfbridge.kernels.common.arithmetic import rounded
from tfbridge.kernels.common.expectations import expect
from tfbridge.kernels.common.operands import integer
from tfbridge.kernels.numpy.quantization.ranges import Quantized, Range, typed
from tfbridge.kernels.numpy_registry import numpy_kernel

_FRACTION = 16


def _narrowed(x: Array, old: Range, new: Range) -> Quantized:
    """From 32 bits to 8, in fixed point."""
    one = 1 << _FRACTION
    if not new.width:
        return np.zeros(x.shape, np.uint8), *new
    scale = (255.0 * one * old.width / new.width).astype(np.int64)
    middle = (old.low + old.high) / 2 * np.float32(255 / new.width) * one
    start = rounded(one * (np.float64(new.low) * 255) / new.width)
    offset = middle.astype(np.int64) - start.astype(np.int64) + one // 2
    return np.clip((((x.astype(np.int64) * scale) >> 32) + offset) >> _FRACTION, 0, 255), *new


def _used(x: Array, whole: Range) -> Range:
    """It starts no higher than zero."""
    limits = np.iinfo(x.dtype)
    least, most = x.min(initial=limits.max), x.max(initial=limits.min)
    return Range(np.minimum(np.float32(0), whole.value(least)), whole.value(most))


@numpy_kernel("Requantize", when=typed("qint32 quint8"))
def requantize(x: Array, low: Array, high: Array, new_low: Array, new_high: Array) -> Quantized:
    new = Range.of(new_low, new_high)
    expect(new.low <= 0, f"needs the new minimum to be 0 or less, not {new.low}")
    expect(new.low <= new.high, f"got the new minimum {new.low}, above the maximum {new.high}")
    return _narrowed(x, Range.of(low, high), new)


@numpy_kernel("RequantizationRange", when=lambda op: op.operand_types[0].dtype == np.int32)
def requantization_range(x: Array, low: Array, high: Array) -> tuple[Any, Any]:
    return _used(x, Range.of(low, high))


@numpy_kernel("QuantizeDownAndShrinkRange", when=typed("qint32 quint8"))
def shrink_range(x: Array, low: Array, high: Array) -> Quantized:
    old = Range.of(low, high)
    return _narrowed(x, old, _used(x, old))


@numpy_kernel("QuantizedConcat", when=typed("quint8 quint8", "qint32 qint32"))
def concat(axis: Array, parts: list[Array], lows: list[Array], highs: list[Array]) -> Quantized:
    ranges = list(map(Range.of, lows, highs))
    new = Range(min(np.float32(0), *[r.low for r in ranges]), max(r.high for r in ranges))
    new = Range.around_zero(new) if parts[0].dtype.kind == "i" else new
    return _joined(parts, ranges, new, integer(axis, "the axis"))


@numpy_kernel("QuantizedConcatV2", when=typed("quint8 quint8", "qint8 qint8"))
def concat_v2(parts: list[Array], axis: Array, lows: list[Array], highs: list[Array]) -> Quantized:
    """TensorFlow has it only with oneDNN, where an unsigned range starts at zero.

    Images that share a range keep it.
    """
    ranges, along = list(map(Range.of, lows, highs)), integer(axis, "the axis")
    if parts[0].ndim == 4 and len(set(ranges)) == 1:
        new = ranges[0]
    elif parts[0].dtype.kind == "i":
        new = Range.around_zero(*ranges)
    else:
        new = Range(np.float32(0), max(each.high for each in ranges))
    return _joined(parts, ranges, new, along + parts[0].ndim * (along < 0))


def _joined(parts: list[Array], ranges: list[Range], new: Range, along: int) -> Quantized:
    expect(0 <= along < parts[0].ndim, f"cannot join rank {parts[0].ndim} along axis {along}")
    moved = [
        x if old == new else new.quantize(old.dequantize(x), x.dtype)
        for x, old in zip(parts, ranges, strict=True)
    ]
    return np.concatenate(moved, along), *new

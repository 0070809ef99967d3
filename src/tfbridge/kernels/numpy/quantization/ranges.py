"""The range of floats that quantized integers stand for, and conversions by it.

TensorFlow converts a single number in double precision and a whole tensor in single, with formulas
that round differently. Each kernel must use the same one as TensorFlow's does.
"""

from collections.abc import Callable
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import DTypeLike

from tfbridge.dialects.tf.calling import Invalid
from tfbridge.dialects.tf.types import QuantizedType
from tfbridge.ir import Array, Operation
from tfbridge.kernels.common.arithmetic import rounded
from tfbridge.kernels.common.operands import scalar

_LARGEST_FLOAT_IN_INT32 = 2**31 - 128


def typed(*signatures: str) -> Callable[[Operation], bool]:
    """Takes the few ops that TensorFlow has kernels for, by their types, as in "quint8 qint32".

    The first is that of all quantized operands, and the second that of the first result.
    """
    pairs = [[QuantizedType(name) for name in each.split()] for each in signatures]

    def test(op: Operation) -> bool:
        given = {each.element for each in op.operand_types}
        quantized = {each for each in given if isinstance(each, QuantizedType)}
        return any(quantized == {x} and op.result_types[0].element is y for x, y in pairs)

    return test


def _steps(dtype: DTypeLike) -> int:
    return (1 << 8 * np.dtype(dtype).itemsize) - 1


def _lowest(dtype: DTypeLike) -> int:
    return -(_steps(dtype) + 1) // 2 if np.dtype(dtype).kind == "i" else 0


class Range(NamedTuple):
    """What the lowest and the highest integer stand for, as float32 scalars."""

    low: Any
    high: Any

    @classmethod
    def of(cls, low: Array, high: Array) -> Self:
        return cls(scalar(low, "a minimum")[()], scalar(high, "a maximum")[()])

    @classmethod
    def proper(cls, low: Array, high: Array) -> Self:
        """For the ops that refuse an empty one."""
        found = cls.of(low, high)
        if not found.low < found.high:
            raise Invalid(f"needs a minimum below its maximum, not {found.low} and {found.high}")
        return found

    @classmethod
    def around_zero(cls, *ranges: "Range", headroom: int = 0) -> Self:
        """One that holds them all, with `headroom` bits to spare."""
        reach = max(abs(end) for each in ranges for end in each) * np.float32(1 << headroom)
        return cls(-reach, reach)

    @property
    def width(self) -> np.float64:
        return np.float64(self.high - self.low)

    def _padded_width(self, dtype: DTypeLike) -> np.float64:
        return self.width * ((_steps(dtype) + 1) / _steps(dtype))

    def unclamped(self, x: Any, dtype: DTypeLike) -> Any:
        """The level of each number, as int64, even if `dtype` cannot hold it."""
        if self.low == self.high:
            return np.full(np.shape(x), _lowest(dtype), np.int64)
        scale = (_steps(dtype) + 1) / self._padded_width(dtype)
        levels = rounded(np.float64(x) * scale) - rounded(np.float64(self.low) * scale)
        return levels.astype(np.int64) + _lowest(dtype)

    def level(self, x: Any, dtype: DTypeLike) -> Any:
        first = _lowest(dtype)
        return np.clip(self.unclamped(x, dtype), first, first + _steps(dtype)).astype(dtype)

    def value(self, levels: Any) -> Any:
        if self.low == self.high:
            return np.full(np.shape(levels), self.low)
        step = self._padded_width(levels.dtype) / (_steps(levels.dtype) + 1)
        start = rounded(self.low / np.float32(step)) * np.float32(step)
        offsets = levels.astype(np.float32).astype(np.float64) - _lowest(levels.dtype)
        return (start + offsets * step).astype(np.float32)

    def quantize(self, x: Array, dtype: DTypeLike) -> Any:
        """As `level`, in single precision."""
        first, last = _lowest(dtype), _lowest(dtype) + _steps(dtype)
        scale = np.float32(0 if self.low == self.high else _steps(dtype) / self.width)
        levels = rounded(x * scale) - (rounded(self.low * scale) - np.float32(first))
        return np.clip(levels, first, min(last, _LARGEST_FLOAT_IN_INT32)).astype(dtype)

    def dequantize(self, levels: Array) -> Any:
        """As `value`, in single precision."""
        step = np.float32(self.width / _steps(levels.dtype))
        start = self.low if self.low == self.high else rounded(self.low / step) * step
        return (start - np.float32(_lowest(levels.dtype)) * step) + levels.astype(np.float32) * step


Quantized = tuple[Any, Any, Any]
"""A tensor of levels, and the two ends of its range."""

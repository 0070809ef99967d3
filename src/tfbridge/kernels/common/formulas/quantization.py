"""Converting between floats and quantized integers, by a range of floats."""

import ml_dtypes
import numpy as np
from numpy.typing import DTypeLike

from tfbridge.dialects.tf import Invalid
from tfbridge.kernels.common.arithmetic import quotient, rounded, unfused
from tfbridge.kernels.common.expectations import (
    Tensor,
)
from tfbridge.kernels.common.registry import check, common_kernel, namespace
from tfbridge.kernels.common.scales import along_axis, scale_to_fit


def _levels(dtype: DTypeLike) -> tuple[float, float]:
    return float(ml_dtypes.iinfo(dtype).min), float(ml_dtypes.iinfo(dtype).max)


@common_kernel("QuantizeV2")
def quantize(
    x: Tensor,
    min_range: Tensor,
    max_range: Tensor,
    *,
    T: DTypeLike,
    mode: str,
    round_mode: str,
    narrow_range: bool,
    axis: int,
    ensure_minimum_range: float,
) -> tuple[Tensor, Tensor, Tensor]:
    """Also gives the range that it used, which holds 0 and is not too narrow."""
    if round_mode == "HALF_TO_EVEN" and mode != "SCALED":
        raise Invalid("can round halves to even only in the mode SCALED")
    low, high = (along_axis(each, x, axis, "a range") for each in (min_range, max_range))
    check(~(high < low), "got a range whose minimum is above its maximum")
    xp = namespace(x)
    least_width = xp.maximum(1, xp.maximum(xp.abs(low), xp.abs(high))) * ensure_minimum_range
    low = xp.minimum(low, 0)
    high = xp.maximum(xp.maximum(high, low + least_width), 0)
    first, last = _levels(T)
    scale = quotient(last - first, high - low)
    if mode == "SCALED":
        first += narrow_range
        scale = xp.minimum(scale_to_fit(first, low), scale_to_fit(last, high))
        low, high = quotient(first, scale), quotient(last, scale)
        levels = xp.clip(x, low, high) * scale
    elif mode == "MIN_FIRST":
        levels = rounded(x * scale) - (rounded(low * scale) - first)
    else:
        levels = (xp.clip(x, low, high) - low) * scale + first
    levels = xp.round(levels) if round_mode == "HALF_TO_EVEN" else rounded(levels)
    shape = () if axis == -1 else (x.shape[axis],)
    return xp.clip(levels, first, last).astype(T), low.reshape(shape), high.reshape(shape)


@common_kernel("Dequantize")
def dequantize(
    x: Tensor,
    min_range: Tensor,
    max_range: Tensor,
    *,
    mode: str,
    narrow_range: bool,
    axis: int,
    dtype: DTypeLike,
) -> Tensor:
    low, high = (along_axis(each, x, axis, "a range") for each in (min_range, max_range))
    first, last = _levels(x.dtype)
    levels, step = x.astype(np.float32), quotient(high - low, last - first)
    xp = namespace(x)
    if mode == "SCALED":
        step = xp.maximum(high / last, low / (first + narrow_range)) if first else high / last
        return (levels * step).astype(dtype)
    if mode == "MIN_FIRST":
        low = xp.where(low == high, low, rounded(quotient(low, step)) * step)
        return (unfused(low - first * step) + unfused(levels * step)).astype(dtype)
    return ((levels - first) * step + low).astype(dtype)

"""Converting between floats and quantized integers, by a range of floats."""

import jax
import jax.numpy as jnp
from jax import lax
from jax.typing import DTypeLike

from tfbridge.dialects.tf import Invalid
from tfbridge.kernels.common.expectations import expect_least_rank
from tfbridge.kernels.jax.operands import Triple
from tfbridge.kernels.jax.precision import quotient
from tfbridge.kernels.jax.quantization.scales import along_axis, scale_to_fit
from tfbridge.kernels.jax_registry import check, kernel


def _levels(dtype: DTypeLike) -> tuple[float, float]:
    return float(jnp.iinfo(dtype).min), float(jnp.iinfo(dtype).max)


@kernel("QuantizeV2")
def quantize(
    x: jax.Array,
    min_range: jax.Array,
    max_range: jax.Array,
    *,
    T: DTypeLike,
    mode: str,
    round_mode: str,
    narrow_range: bool,
    axis: int,
    ensure_minimum_range: float,
) -> Triple:
    """Also gives the range that it used, which holds 0 and is not too narrow."""
    if round_mode == "HALF_TO_EVEN" and mode != "SCALED":
        raise Invalid("can round halves to even only in the mode SCALED")
    low, high = (along_axis(each, x, axis, "a range") for each in (min_range, max_range))
    check(~(high < low), "got a range whose minimum is above its maximum")
    least_width = jnp.maximum(1, jnp.maximum(jnp.abs(low), jnp.abs(high))) * ensure_minimum_range
    low = jnp.minimum(low, 0)
    high = jnp.maximum(jnp.maximum(high, low + least_width), 0)
    first, last = _levels(T)
    scale = quotient(last - first, high - low)
    if mode == "SCALED":
        first += narrow_range
        scale = jnp.minimum(scale_to_fit(first, low), scale_to_fit(last, high))
        low, high = quotient(first, scale), quotient(last, scale)
        levels = jnp.clip(x, low, high) * scale
    elif mode == "MIN_FIRST":
        levels = lax.round(x * scale) - (lax.round(low * scale) - first)
    else:
        levels = (jnp.clip(x, low, high) - low) * scale + first
    levels = jnp.round(levels) if round_mode == "HALF_TO_EVEN" else lax.round(levels)
    shape = () if axis == -1 else (x.shape[axis],)
    return jnp.clip(levels, first, last).astype(T), low.reshape(shape), high.reshape(shape)


@kernel("Dequantize")
def dequantize(
    x: jax.Array,
    min_range: jax.Array,
    max_range: jax.Array,
    *,
    mode: str,
    narrow_range: bool,
    axis: int,
    dtype: DTypeLike,
) -> jax.Array:
    low, high = (along_axis(each, x, axis, "a range") for each in (min_range, max_range))
    first, last = _levels(x.dtype)
    levels, step = x.astype(jnp.float32), quotient(high - low, last - first)
    if mode == "SCALED":
        step = jnp.maximum(high / last, low / (first + narrow_range)) if first else high / last
        return (levels * step).astype(dtype)
    if mode == "MIN_FIRST":
        low = jnp.where(low == high, low, lax.round(quotient(low, step)) * step)
    return ((levels - first) * step + low).astype(dtype)


@kernel("XlaDequantize")
def dequantize_packed(
    x: jax.Array, *, min_range: float, max_range: float, mode: str, transpose_output: bool
) -> jax.Array:
    """Each word holds four bytes, the most significant first."""
    if mode != "MIN_COMBINED":
        raise Invalid(f"does not support the mode {mode!r}")
    expect_least_rank(x, 1, "an input")
    levels = (x[..., None] >> jnp.array([24, 16, 8, 0], x.dtype)) & 0xFF
    levels = lax.collapse(levels, x.ndim - 1).astype(jnp.bfloat16)
    y = levels * ((max_range - min_range) / 255) + min_range
    return y.T if transpose_output else y

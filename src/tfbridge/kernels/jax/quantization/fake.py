"""Rounding floats to the values that a quantized type could hold."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import lax

from tfbridge.dialects.tf import Const, Invalid
from tfbridge.kernels.common.expectations import expect_least_rank, expect_rank, expect_shape
from tfbridge.kernels.jax.operands import Triple
from tfbridge.kernels.jax.precision import quotient
from tfbridge.kernels.jax.quantization.scales import along_axis, other_axes, scale_to_fit
from tfbridge.kernels.jax_registry import check, kernel


class _Grid(NamedTuple):
    """Evenly spaced values, nudged so that 0 is one of them."""

    low: jax.Array
    high: jax.Array
    step: jax.Array
    inverse_step: jax.Array


def _grid(low: jax.Array, high: jax.Array, num_bits: int, narrow_range: bool) -> _Grid:
    if not 2 <= num_bits <= 16:
        raise Invalid(f"needs 2 to 16 bits, not {num_bits}")
    first, last = int(narrow_range), 2**num_bits - 1
    step = quotient(high - low, last - first)
    zero = lax.round(jnp.clip(first - quotient(low, step), first, last))
    return _Grid(
        (first - zero) * step, (last - zero) * step, step, quotient(last - first, high - low)
    )


def _snap(x: jax.Array, low: jax.Array, high: jax.Array, bits: int, narrow: bool) -> jax.Array:
    grid = _grid(low, high, bits, narrow)
    zero = jnp.floor(-grid.low * grid.inverse_step + 0.5)
    steps = (jnp.clip(x, grid.low, grid.high) - grid.low) * grid.inverse_step
    return jnp.where((low == 0) & (high == 0), 0, jnp.floor(steps - zero + 0.5) * grid.step)


def _snap_grad(
    gradient: jax.Array, x: jax.Array, low: jax.Array, high: jax.Array, bits: int, narrow: bool
) -> Triple:
    """The gradient goes to x inside the range, and to the nearer bound outside it."""
    expect_shape(gradient, x.shape, "gradients")
    grid, is_unset = _grid(low, high, bits, narrow), (low == 0) & (high == 0)
    inside = is_unset | ((x >= grid.low) & (x <= grid.high))
    axes = tuple(range(x.ndim - low.ndim))
    below, above = (jnp.sum(gradient * each, axes) for each in (x < grid.low, x > grid.high))
    return gradient * inside, below, above


def _fixed_range(low: float, high: float) -> tuple[jax.Array, jax.Array]:
    if not low < high:
        raise Invalid(f"needs min below max, not {low} and {high}")
    return jnp.asarray(low, jnp.float32), jnp.asarray(high, jnp.float32)


@kernel("FakeQuantWithMinMaxArgs")
def fake_quantize(
    x: jax.Array, *, min: float, max: float, num_bits: int, narrow_range: bool
) -> jax.Array:
    return _snap(x, *_fixed_range(min, max), num_bits, narrow_range)


@kernel("FakeQuantWithMinMaxArgsGradient")
def fake_quantize_grad(
    gradient: jax.Array, x: jax.Array, *, min: float, max: float, num_bits: int, narrow_range: bool
) -> jax.Array:
    return _snap_grad(gradient, x, *_fixed_range(min, max), num_bits, narrow_range)[0]


def _register_with_range_operands(op_type: str, range_rank: int) -> None:
    def expect_range(x: jax.Array, *bounds: jax.Array) -> None:
        expect_least_rank(x, range_rank, "inputs")
        for bound in bounds:
            expect_shape(bound, x.shape[x.ndim - range_rank :], "min and max")

    @kernel(op_type)
    def forward(
        x: jax.Array, low: jax.Array, high: jax.Array, *, num_bits: int, narrow_range: bool
    ) -> jax.Array:
        expect_range(x, low, high)
        return _snap(x, low, high, num_bits, narrow_range)

    @kernel(f"{op_type}Gradient")
    def backward(
        gradient: jax.Array,
        x: jax.Array,
        low: jax.Array,
        high: jax.Array,
        *,
        num_bits: int,
        narrow_range: bool,
    ) -> Triple:
        expect_range(x, low, high)
        return _snap_grad(gradient, x, low, high, num_bits, narrow_range)


_register_with_range_operands("FakeQuantWithMinMaxVars", range_rank=0)
_register_with_range_operands("FakeQuantWithMinMaxVarsPerChannel", range_rank=1)


@kernel("QuantizeAndDequantizeV2", "QuantizeAndDequantizeV4")
def quantize_and_dequantize(
    x: jax.Array,
    low: jax.Array,
    high: jax.Array,
    *,
    signed_input: bool,
    num_bits: int,
    range_given: bool,
    round_mode: str = "HALF_TO_EVEN",
    narrow_range: bool = False,
    axis: int = -1,
) -> jax.Array:
    """The side of the range that needs the coarser scale keeps its bound, and the other widens."""
    if not 0 < num_bits < 63 - signed_input:
        raise Invalid(f"cannot quantize to {num_bits} bits")
    if range_given:
        low, high = (along_axis(each, x, axis, "a range") for each in (low, high))
        check(low <= high, "got a range whose minimum is above its maximum")
    else:
        low = jnp.min(x, other_axes(x, axis), keepdims=True, initial=jnp.inf)
        high = jnp.max(x, other_axes(x, axis), keepdims=True, initial=-jnp.inf)
    last = 2.0 ** (num_bits - signed_input) - 1
    first = -last - (not narrow_range) if signed_input else 0.0
    low_scale, high_scale = scale_to_fit(first, low), scale_to_fit(last, high)
    keeps_low = low_scale < high_scale
    step = quotient(jnp.where(keeps_low, low, high), jnp.where(keeps_low, first, last))
    if range_given:
        x = jnp.clip(
            x, jnp.where(keeps_low, low, first * step), jnp.where(keeps_low, last * step, high)
        )
    levels = x * jnp.minimum(low_scale, high_scale)
    return (jnp.floor(levels + 0.5) if round_mode == "HALF_UP" else jnp.round(levels)) * step


@kernel("QuantizeAndDequantizeV3")
def quantize_and_dequantize_v3(
    x: jax.Array,
    low: jax.Array,
    high: jax.Array,
    num_bits: Const,
    *,
    signed_input: bool,
    range_given: bool,
    narrow_range: bool,
    axis: int,
) -> jax.Array:
    expect_rank(num_bits, 0, "a number of bits")
    return quantize_and_dequantize(
        *(x, low, high),
        signed_input=signed_input,
        num_bits=num_bits.item(),
        range_given=range_given,
        narrow_range=narrow_range,
        axis=axis,
    )


@kernel("QuantizeAndDequantize")
def quantize_and_dequantize_v1(
    x: jax.Array,
    *,
    signed_input: bool,
    num_bits: int,
    range_given: bool,
    input_min: float,
    input_max: float,
) -> jax.Array:
    low, high = jnp.asarray(input_min, x.dtype), jnp.asarray(input_max, x.dtype)
    return quantize_and_dequantize(
        x, low, high, signed_input=signed_input, num_bits=num_bits, range_given=range_given
    )


@kernel("QuantizeAndDequantizeV4Grad")
def quantize_and_dequantize_grad(
    gradient: jax.Array, x: jax.Array, low: jax.Array, high: jax.Array, *, axis: int
) -> Triple:
    expect_shape(gradient, x.shape, "gradients")
    least, most = (along_axis(each, x, axis, "a range") for each in (low, high))
    return gradient * ((x >= least) & (x <= most)), jnp.zeros_like(low), jnp.zeros_like(high)

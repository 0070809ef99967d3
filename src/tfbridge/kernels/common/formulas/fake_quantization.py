"""Rounding floats to the values that a quantized type could hold."""

from typing import NamedTuple, TypedDict, Unpack

import numpy as np

from tfbridge.dialects.tf import Const, Invalid
from tfbridge.ir import Operation
from tfbridge.kernels.common.arithmetic import quotient, rounded, unfused
from tfbridge.kernels.common.expectations import (
    Tensor,
    expect_least_rank,
    expect_rank,
    expect_shape,
)
from tfbridge.kernels.common.registry import check, common_kernel, namespace
from tfbridge.kernels.common.scales import along_axis, other_axes, scale_to_fit


def _on_wide_floats(op: Operation) -> bool:
    return op.operands[0].type.dtype.itemsize >= 4


class Bits(TypedDict):
    """The attributes that say how many values a grid has."""

    num_bits: int
    narrow_range: bool


class _Grid(NamedTuple):
    """Evenly spaced values, nudged so that 0 is one of them."""

    low: Tensor
    high: Tensor
    step: Tensor
    inverse_step: Tensor


def _grid(low: Tensor, high: Tensor, num_bits: int, narrow_range: bool) -> _Grid:
    if not 2 <= num_bits <= 16:
        raise Invalid(f"needs 2 to 16 bits, not {num_bits}")
    first, last = int(narrow_range), 2**num_bits - 1
    step = quotient(high - low, last - first)
    xp = namespace(low)
    zero = rounded(xp.clip(first - quotient(low, step), first, last))
    least, most = (unfused((end - zero) * step) for end in (first, last))
    return _Grid(least, most, step, quotient(last - first, high - low))


def _snap(x: Tensor, low: Tensor, high: Tensor, bits: Bits, divides: bool = False) -> Tensor:
    """Whether it `divides` by the step, or multiplies by its inverse, decides where ties go."""
    grid = _grid(low, high, **bits)
    xp = namespace(x)
    zero = xp.floor(-grid.low * grid.inverse_step + 0.5)
    distance = xp.clip(x, grid.low, grid.high) - grid.low
    steps = quotient(distance, grid.step) if divides else unfused(distance * grid.inverse_step)
    return xp.where((low == 0) & (high == 0), 0, xp.floor(unfused(steps - zero) + 0.5) * grid.step)


def _snap_grad(gradient: Tensor, x: Tensor, low: Tensor, high: Tensor, bits: Bits) -> list[Tensor]:
    """The gradient goes to x inside the range, and to the nearer bound outside it."""
    expect_shape(gradient, x.shape, "gradients")
    grid, is_unset = _grid(low, high, **bits), (low == 0) & (high == 0)
    inside = is_unset | ((x >= grid.low) & (x <= grid.high))
    axes = tuple(range(x.ndim - low.ndim))
    xp = namespace(gradient)
    below, above = (xp.sum(gradient * each, axes) for each in (x < grid.low, x > grid.high))
    return [gradient * inside, below, above]


def _fixed_range(x: Tensor, low: float, high: float) -> tuple[Tensor, Tensor]:
    if not low < high:
        raise Invalid(f"needs min below max, not {low} and {high}")
    xp = namespace(x)
    return xp.asarray(low, np.float32), xp.asarray(high, np.float32)


@common_kernel("FakeQuantWithMinMaxArgs")
def fake_quantize(x: Tensor, *, min: float, max: float, **bits: Unpack[Bits]) -> Tensor:
    return _snap(x, *_fixed_range(x, min, max), bits)


@common_kernel("FakeQuantWithMinMaxArgsGradient")
def fake_quantize_grad(
    gradient: Tensor, x: Tensor, *, min: float, max: float, **bits: Unpack[Bits]
) -> Tensor:
    return _snap_grad(gradient, x, *_fixed_range(x, min, max), bits)[0]


def _register_with_range_operands(op_type: str, range_rank: int) -> None:
    def expect_range(x: Tensor, *bounds: Tensor) -> None:
        expect_least_rank(x, range_rank, "inputs")
        for bound in bounds:
            expect_shape(bound, x.shape[x.ndim - range_rank :], "min and max")

    @common_kernel(op_type)
    def forward(x: Tensor, low: Tensor, high: Tensor, **bits: Unpack[Bits]) -> Tensor:
        expect_range(x, low, high)
        return _snap(x, low, high, bits, divides=range_rank == 0)

    @common_kernel(f"{op_type}Gradient")
    def backward(dy: Tensor, x: Tensor, low: Tensor, high: Tensor, **bits: Unpack[Bits]) -> Tensor:
        expect_range(x, low, high)
        return _snap_grad(dy, x, low, high, bits)


_register_with_range_operands("FakeQuantWithMinMaxVars", range_rank=0)
_register_with_range_operands("FakeQuantWithMinMaxVarsPerChannel", range_rank=1)


@common_kernel("QuantizeAndDequantizeV3", when=_on_wide_floats)
@common_kernel("QuantizeAndDequantizeV2", "QuantizeAndDequantizeV4", when=_on_wide_floats)
def quantize_and_dequantize(
    x: Tensor,
    low: Tensor,
    high: Tensor,
    bits: Const | None = None,
    *,
    signed_input: bool,
    range_given: bool,
    num_bits: int = 0,
    round_mode: str = "HALF_TO_EVEN",
    narrow_range: bool = False,
    axis: int = -1,
) -> Tensor:
    """The side of the range that needs the coarser scale keeps its bound, and the other widens."""
    if bits is not None:  # The third version takes their number as an operand.
        expect_rank(bits, 0, "a number of bits")
        num_bits = bits.item()
    if not 0 < num_bits < 63 - signed_input:
        raise Invalid(f"cannot quantize to {num_bits} bits")
    xp = namespace(x)
    if range_given:
        low, high = (along_axis(each, x, axis, "a range") for each in (low, high))
        check(low <= high, "got a range whose minimum is above its maximum")
    else:
        low = xp.min(x, other_axes(x, axis), keepdims=True, initial=np.inf)
        high = xp.max(x, other_axes(x, axis), keepdims=True, initial=-np.inf)
    last = 2.0 ** (num_bits - signed_input) - 1
    first = -last - (not narrow_range) if signed_input else 0.0
    low_scale, high_scale = scale_to_fit(first, low), scale_to_fit(last, high)
    keeps_low = low_scale < high_scale
    step = quotient(
        xp.where(keeps_low, low, high), xp.where(keeps_low, first, last).astype(x.dtype)
    )
    if range_given:
        x = xp.clip(
            x, xp.where(keeps_low, low, first * step), xp.where(keeps_low, last * step, high)
        )
    levels = unfused(x * xp.minimum(low_scale, high_scale))
    return (xp.floor(levels + 0.5) if round_mode == "HALF_UP" else xp.round(levels)) * step


@common_kernel("QuantizeAndDequantize", when=_on_wide_floats)
def quantize_and_dequantize_v1(
    x: Tensor,
    *,
    signed_input: bool,
    num_bits: int,
    range_given: bool,
    input_min: float,
    input_max: float,
) -> Tensor:
    xp = namespace(x)
    low, high = xp.asarray(input_min, x.dtype), xp.asarray(input_max, x.dtype)
    return quantize_and_dequantize(
        x, low, high, signed_input=signed_input, num_bits=num_bits, range_given=range_given
    )


@common_kernel("QuantizeAndDequantizeV4Grad", when=_on_wide_floats)
def quantize_and_dequantize_grad(
    gradient: Tensor, x: Tensor, low: Tensor, high: Tensor, *, axis: int
) -> tuple[Tensor, Tensor, Tensor]:
    expect_shape(gradient, x.shape, "gradients")
    least, most = (along_axis(each, x, axis, "a range") for each in (low, high))
    xp = namespace(gradient)
    return gradient * ((x >= least) & (x <= most)), xp.zeros_like(low), xp.zeros_like(high)

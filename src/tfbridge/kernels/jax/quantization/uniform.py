"""Integers that stand for `scale * (value - zero_point)`, by tensor or along an axis."""

from collections.abc import Sequence
from operator import itemgetter
from typing import NamedTuple, Self, TypedDict, Unpack

import jax
import jax.numpy as jnp
from jax import lax
from jax.typing import DTypeLike

from tfbridge.dialects.tf import Invalid
from tfbridge.dialects.tf.windows import Padding, Slide
from tfbridge.kernels.common.arithmetic import quotient
from tfbridge.kernels.common.expectations import common_shape, expect_rank, expect_shape
from tfbridge.kernels.common.operands import Ints
from tfbridge.kernels.common.scales import along_axis
from tfbridge.kernels.jax.matrices.products import matmul
from tfbridge.kernels.jax.xla.dimensions import convolution_dimensions, decoded
from tfbridge.kernels.jax_registry import check, kernel


def _limits(*prefixes: str) -> list[str]:
    """The attributes that bound an operand's values. Only a result is clamped to its own."""
    return [f"{prefix}quantization_{end}_val" for prefix in prefixes for end in ("min", "max")]


class _Ranges(TypedDict, total=False):
    """How the operands and the result of a binary op are quantized. A hybrid op has only one."""

    lhs_quantization_axis: int
    rhs_quantization_axis: int
    output_quantization_axis: int
    output_quantization_min_val: int
    output_quantization_max_val: int


_axes_of = itemgetter(*[f"{each}_quantization_axis" for each in ("lhs", "rhs", "output")])
_result_limits = itemgetter(*_limits("output_"))


class _Affine(NamedTuple):
    """The scale and the zero point of a quantized tensor. Both broadcast against the tensor."""

    scale: jax.Array
    zero: jax.Array

    @classmethod
    def of(cls, x: jax.Array, scales: jax.Array, zero_points: jax.Array, axis: int) -> Self:
        expect_shape(zero_points, scales.shape, "zero points")
        check(scales > 0, "got a scale that is not positive")
        return cls(*(along_axis(each, x, axis, "scales") for each in (scales, zero_points)))

    def centred(self, x: jax.Array) -> jax.Array:
        return x.astype(jnp.int32) - self.zero

    def rescaled(self, centred: jax.Array, scale: jax.Array) -> jax.Array:
        """Multiplies in fixed point, by 31 bits and a shift, and rounds halves up."""
        ratio = quotient(scale.astype(jnp.float64), self.scale.astype(jnp.float64))
        fraction, exponent = jnp.frexp(ratio)
        multiplier = jnp.where(exponent < -31, 0, lax.round(fraction * 2**31)).astype(jnp.int64)
        shift = 31 - jnp.clip(exponent, -31, 30).astype(jnp.int64)
        return (centred * multiplier + (1 << (shift - 1))) >> shift

    def requantized(self, centred: jax.Array, scale: jax.Array, low: int, high: int) -> jax.Array:
        return jnp.clip(self.rescaled(centred, scale) + self.zero, low, high)


@kernel("UniformQuantize")
def quantize(
    x: jax.Array,
    scales: jax.Array,
    zero_points: jax.Array,
    *,
    Tout: DTypeLike,
    quantization_axis: int,
    quantization_min_val: int,
    quantization_max_val: int,
) -> jax.Array:
    scale, zero = _Affine.of(x, scales, zero_points, quantization_axis)
    levels = jnp.floor(x * (1 / scale) + 0.5).astype(jnp.int64) + zero
    return jnp.clip(levels, quantization_min_val, quantization_max_val).astype(Tout)


@kernel("UniformDequantize", ignores=_limits(""))
def dequantize(
    x: jax.Array, scales: jax.Array, zero_points: jax.Array, *, quantization_axis: int
) -> jax.Array:
    affine = _Affine.of(x, scales, zero_points, quantization_axis)
    return affine.centred(x) * affine.scale


@kernel("UniformRequantize", ignores=_limits("input_"))
def requantize(
    x: jax.Array,
    *parameters: jax.Array,
    Tout: DTypeLike,
    input_quantization_axis: int,
    output_quantization_axis: int,
    output_quantization_min_val: int,
    output_quantization_max_val: int,
) -> jax.Array:
    axes = input_quantization_axis, output_quantization_axis
    if min(axes) >= 0 and axes[0] != axes[1]:
        raise Invalid(f"cannot requantize from axis {axes[0]} to axis {axes[1]}")
    source, target = _affines([x, x], parameters, axes)
    limits = output_quantization_min_val, output_quantization_max_val
    return target.requantized(source.centred(x), source.scale, *limits).astype(Tout)


def _affines(
    tensors: Sequence[jax.Array], parameters: Sequence[jax.Array], axes: Ints
) -> list[_Affine]:
    """`parameters` are each tensor's scales and zero points in turn."""
    return list(map(_Affine.of, tensors, parameters[::2], parameters[1::2], axes))


@kernel("UniformQuantizedClipByValue", ignores=_limits(""))
def clip(
    x: jax.Array, low: jax.Array, high: jax.Array, *_: jax.Array, quantization_axis: int
) -> jax.Array:
    """The bounds are quantized as `x` is."""
    low, high = (along_axis(each, x, quantization_axis, "bounds") for each in (low, high))
    return jnp.minimum(jnp.maximum(x, low), high)


@kernel("UniformQuantizedAdd", ignores=_limits("lhs_", "rhs_"))
def add(
    lhs: jax.Array, rhs: jax.Array, *parameters: jax.Array, **ranges: Unpack[_Ranges]
) -> jax.Array:
    """Each term is rounded to the result's scale before the sum."""
    like = jnp.broadcast_to(lhs, common_shape(lhs.shape, rhs.shape))
    left, right, target = _affines([lhs, rhs, like], parameters, _axes_of(ranges))
    first = target.rescaled(left.centred(lhs), left.scale)
    second = target.rescaled(right.centred(rhs), right.scale)
    return jnp.clip(first + second + target.zero, *_result_limits(ranges)).astype(lhs.dtype)


class _Product(NamedTuple):
    """A matrix product or a convolution of integers, and where its axes are."""

    dimensions: lax.ConvDimensionNumbers = lax.ConvDimensionNumbers((0, 1), (1, 0), (0, 1))
    window: Sequence[Slide] = ()
    lhs_dilation: Ints = ()
    feature_groups: int = 1
    batch_groups: int = 1

    def of(self, lhs: jax.Array, rhs: jax.Array) -> jax.Array:
        if not self.window:
            return matmul(lhs, rhs, transpose_a=False, transpose_b=False)
        return lax.conv_general_dilated(
            lhs,
            rhs,
            [each.stride for each in self.window],
            [each.padding for each in self.window],
            self.lhs_dilation,
            [each.dilation for each in self.window],
            self.dimensions,
            self.feature_groups,
            self.batch_groups,
        )

    def _with_weights(
        self, centred: jax.Array, rhs: jax.Array, parameters: Sequence[jax.Array], axis: int
    ) -> tuple[jax.Array, jax.Array]:
        """The sums, and the weights' scales shaped to broadcast against them."""
        if axis not in (-1, self.dimensions.rhs_spec[0]):
            raise Invalid("can quantize its right operand only along the output's channels")
        (weights,) = _affines([rhs], parameters, [axis])
        sums = self.of(centred, weights.centred(rhs))
        channels = -1 if axis == -1 else self.dimensions.out_spec[1]
        return sums, along_axis(parameters[0], sums, channels, "scales")

    def quantized(
        self, lhs: jax.Array, rhs: jax.Array, parameters: Sequence[jax.Array], ranges: _Ranges
    ) -> jax.Array:
        if (axes := _axes_of(ranges))[0] != -1:
            raise Invalid("needs one scale for the whole of its left operand")
        (left,) = _affines([lhs], parameters[:2], [-1])
        sums, scale = self._with_weights(left.centred(lhs), rhs, parameters[2:4], axes[1])
        (target,) = _affines([sums], parameters[4:], axes[2:])
        combined = left.scale.astype(jnp.float64) * scale
        return target.requantized(sums, combined, *_result_limits(ranges)).astype(jnp.int32)

    def hybrid(
        self, lhs: jax.Array, rhs: jax.Array, parameters: Sequence[jax.Array], axis: int
    ) -> jax.Array:
        """Quantizes each example of `lhs` to eight bits, over a range that holds it and 0."""
        others = self.dimensions.lhs_spec[1:]
        low = jnp.min(lhs, others, keepdims=True, initial=0).astype(jnp.float64)
        high = jnp.max(lhs, others, keepdims=True, initial=0).astype(jnp.float64)
        step = jnp.where(low == high, 1, quotient(high - low, 255))
        zero = jnp.clip(lax.round(-128 - low / step), -128, 127).astype(jnp.float32)
        levels = jnp.floor(lhs * (1 / step).astype(jnp.float32) + 0.5)
        centred = jnp.clip(levels, -128 - zero, 127 - zero).astype(jnp.int32)
        sums, scale = self._with_weights(centred, rhs, parameters, axis)
        steps = along_axis(step.ravel(), sums, self.dimensions.out_spec[0], "examples")
        return sums * jnp.asarray(steps, jnp.float32) * scale


@kernel("UniformQuantizedDot", ignores=_limits("lhs_", "rhs_"))
def dot(
    lhs: jax.Array, rhs: jax.Array, *parameters: jax.Array, **ranges: Unpack[_Ranges]
) -> jax.Array:
    return _Product().quantized(lhs, rhs, parameters, ranges)


@kernel("UniformQuantizedDotHybrid", ignores=_limits("rhs_"))
def hybrid_dot(
    lhs: jax.Array, rhs: jax.Array, *parameters: jax.Array, rhs_quantization_axis: int
) -> jax.Array:
    return _Product().hybrid(lhs, rhs, parameters, rhs_quantization_axis)


@kernel(
    "UniformQuantizedConvolution",
    "UniformQuantizedConvolutionHybrid",
    ignores=_limits("lhs_", "rhs_"),
)
def convolution(
    lhs: jax.Array,
    rhs: jax.Array,
    *parameters: jax.Array,
    window_strides: Ints,
    padding: str,
    explicit_padding: Ints,
    lhs_dilation: Ints,
    rhs_dilation: Ints,
    batch_group_count: int,
    feature_group_count: int,
    dimension_numbers: str,
    **ranges: Unpack[_Ranges],
) -> jax.Array:
    """With no dimension numbers, channels come before the spatial axes."""
    expect_rank(rhs, lhs.ndim, "a filter")
    dimensions = lax.ConvDimensionNumbers(*[tuple(range(lhs.ndim))] * 3)
    if dimension_numbers:
        kind = "UniformQuantizedConvolutionDimensionNumbersAttr"
        dimensions = convolution_dimensions(decoded(kind, dimension_numbers))
    ones = (1,) * (lhs.ndim - 2)
    spread = zip(dimensions.lhs_spec[2:], lhs_dilation or ones, strict=True)
    edges: dict[str, Sequence[Padding | None]] = {
        "EXPLICIT": list(zip(explicit_padding[::2], explicit_padding[1::2], strict=True)),
        "SAME": [None] * len(ones),
        "VALID": [(0, 0)] * len(ones),
    }
    if padding not in edges:
        raise Invalid(f"does not support the padding {padding!r}")
    columns = (
        [(lhs.shape[axis] - 1) * gap + 1 for axis, gap in spread],
        [rhs.shape[axis] for axis in dimensions.rhs_spec[2:]],
        window_strides or ones,
        rhs_dilation or ones,
        edges[padding],
    )
    window = [Slide(*row) for row in zip(*columns, strict=True)]
    product = _Product(
        dimensions, window, lhs_dilation or ones, feature_group_count, batch_group_count
    )
    if lhs.dtype == jnp.float32:
        return product.hybrid(lhs, rhs, parameters, ranges["rhs_quantization_axis"])
    return product.quantized(lhs, rhs, parameters, ranges)

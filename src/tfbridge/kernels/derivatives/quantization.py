"""The straight-through estimators that let quantization-aware models train."""

from typing import Unpack

import jax
import jax.numpy as jnp
from jax import lax

from tfbridge.dialects.tf.calling import as_results
from tfbridge.kernels.common.formulas.fake_quantization import Bits
from tfbridge.kernels.common.scales import along_axis
from tfbridge.kernels.derivatives.registry import kernel_of, no_gradient, surrogate

no_gradient(
    "FakeQuantWithMinMaxArgsGradient",
    "FakeQuantWithMinMaxVarsGradient",
    "FakeQuantWithMinMaxVarsPerChannelGradient",
)


def _is_inside(op_type: str, x: jax.Array, *bounds: jax.Array, **attributes: object) -> jax.Array:
    """Whether `x` lies in the nudged range, where the op's gradient kernel lets a gradient pass."""
    operands = lax.stop_gradient((jnp.ones_like(x), x, *bounds))
    passed: jax.Array = as_results(kernel_of(f"{op_type}Gradient")(*operands, **attributes))[0]
    return passed != 0


@surrogate("FakeQuantWithMinMaxArgs")
def in_fixed_range(x: jax.Array, *, min: float, max: float, **bits: Unpack[Bits]) -> jax.Array:
    return jnp.where(_is_inside("FakeQuantWithMinMaxArgs", x, min=min, max=max, **bits), x, 0)


@surrogate("FakeQuantWithMinMaxVars", "FakeQuantWithMinMaxVarsPerChannel")
def fake_quantize(x: jax.Array, low: jax.Array, high: jax.Array, **bits: Unpack[Bits]) -> jax.Array:
    """Outside the nudged range, which holds 0, the gradient goes to the nearer bound."""
    op_type = "FakeQuantWithMinMaxVars" + "PerChannel" * low.ndim
    is_inside = _is_inside(op_type, x, low, high, **bits)
    return jnp.where(is_inside, x, jnp.where(x < 0, low, jnp.where(x > 0, high, 0)))


@surrogate("QuantizeAndDequantize", "QuantizeAndDequantizeV2", "QuantizeAndDequantizeV3")
def quantize_and_dequantize(x: jax.Array, *range_: object) -> jax.Array:
    return x


@surrogate("QuantizeAndDequantizeV4")
def quantize_and_dequantize_v4(
    x: jax.Array, low: jax.Array, high: jax.Array, *, axis: int
) -> jax.Array:
    """The operands bound the gradient even where `range_given` says not to use them."""
    least, most = (along_axis(each, x, axis, "a range") for each in (low, high))
    return jnp.where((x >= least) & (x <= most), x, 0)

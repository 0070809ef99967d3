"""Derivatives of elementwise ops, where they have ties, poles or special points."""

import jax
import jax.numpy as jnp
from jax import lax
from jax.typing import DTypeLike

from tfbridge.kernels.derivatives.poles import keeping_zeros
from tfbridge.kernels.derivatives.registry import (
    Slope,
    kernel_of,
    no_gradient,
    slopes,
    surrogate,
    unconjugated,
)

Slopes = tuple[Slope, ...]

no_gradient("Ceil", "Floor", "FloorDiv", "Rint", "Round", "Sign", "TruncateDiv")
unconjugated("MulNoNan", "Xdivy", "Xlog1py", "Xlogy")

# Their kernels keep a gradient of zero at a pole, by a choice that has no derivative.
surrogate("InvGrad", "ReciprocalGrad")(lambda y, dy: -dy * y.conj() ** 2)
surrogate("RsqrtGrad")(lambda y, dy: -0.5 * dy * y.conj() ** 3)
surrogate("SqrtGrad")(lambda y, dy: 0.5 * dy / y.conj())


@surrogate("Cast")
def cast(x: jax.Array, *, DstT: DTypeLike) -> jax.Array:
    """Truncating the mantissa changes nothing."""
    return jnp.asarray(kernel_of("Cast")(x, DstT=DstT, Truncate=False))


@surrogate("Maximum")
def maximum(x: jax.Array, y: jax.Array) -> jax.Array:
    """A tie goes to the first operand, and NaN to the second."""
    return jnp.where(x >= y, x, y)


@surrogate("Minimum")
def minimum(x: jax.Array, y: jax.Array) -> jax.Array:
    return jnp.where(x <= y, x, y)


@surrogate("ClipByValue")
def clip_by_value(x: jax.Array, low: jax.Array, high: jax.Array) -> jax.Array:
    """If the bounds cross, both can get the gradient."""
    below, above = x < low, x > high
    return jnp.where(below | above, 0, x) + jnp.where(below, low, 0) + jnp.where(above, high, 0)


@slopes("Abs")
def absolute(x: jax.Array) -> Slope:
    return jnp.sign(x)


@slopes("Sqrt")
def sqrt(x: jax.Array) -> Slope:
    return keeping_zeros(0.5 / lax.sqrt(x))


@slopes("Rsqrt")
def rsqrt(x: jax.Array) -> Slope:
    return keeping_zeros(-0.5 * lax.rsqrt(x) ** 3)


@slopes("Reciprocal", "Inv")
def reciprocal(x: jax.Array) -> Slope:
    return keeping_zeros(-((1 / x) ** 2))


@slopes("Pow")
def power(x: jax.Array, y: jax.Array) -> Slopes:
    """The exponent has no gradient where the base has no logarithm."""
    has_logarithm = x != 0 if jnp.iscomplexobj(x) else x > 0
    return y * lax.pow(x, y - 1), lax.pow(x, y) * lax.log(jnp.where(has_logarithm, x, 1))


@slopes("Div", "RealDiv")
def divide(x: jax.Array, y: jax.Array) -> Slopes:
    """Two divisions, since the square of a small divisor underflows."""
    return lambda change: change / y, -x / y / y


@slopes("DivNoNan")
def divide_no_nan(x: jax.Array, y: jax.Array) -> Slopes:
    quotient = kernel_of("DivNoNan")
    divisor = jnp.where(y == 0, 1, y)
    return lambda change: jnp.where(y == 0, 0, change / divisor), quotient(quotient(-x, y), y)


@slopes("MulNoNan")
def multiply_no_nan(x: jax.Array, y: jax.Array) -> Slopes:
    return lambda change: jnp.where(y == 0, 0, change * y), keeping_zeros(x)


@slopes("FloorMod")
def floor_mod(x: jax.Array, y: jax.Array) -> Slopes:
    return 1, -lax.stop_gradient(kernel_of("FloorDiv")(x, y))


@slopes("NextAfter")
def next_after(x: jax.Array, y: jax.Array) -> Slopes:
    return 1, None


@slopes("Xlogy")
def x_log_y(x: jax.Array, y: jax.Array) -> Slopes:
    return lax.log(y), kernel_of("Xdivy")(x, y)


@slopes("Xlog1py")
def x_log1p_y(x: jax.Array, y: jax.Array) -> Slopes:
    return lax.log1p(y), kernel_of("Xdivy")(x, y + 1)


@slopes("Xdivy")
def x_div_y(x: jax.Array, y: jax.Array) -> Slopes:
    quotient = kernel_of("Xdivy")
    return quotient((x != 0).astype(x.dtype), y), quotient(-x, y * y)

"""Elementwise functions of one operand."""

from collections.abc import Callable

import jax
import jax.numpy as jnp
from jax import lax

from tfbridge.kernels.common.operands import widened
from tfbridge.kernels.jax_registry import kernel

Unary = Callable[[jax.Array], jax.Array]


def register_unary(op_type: str, formula: Unary) -> None:
    """The formula sees float32 in place of narrower floats, and keeps the type it is given."""

    @kernel(op_type)
    def apply(x: jax.Array) -> jax.Array:
        return formula(widened(x)).astype(x.dtype)


def _reciprocal(x: jax.Array) -> jax.Array:
    return lax.div(jnp.ones_like(x), x)


_FUNCTIONS: dict[str, Unary] = {
    "Abs": jnp.abs,
    "Acos": lax.acos,
    "Acosh": lax.acosh,
    "Asin": lax.asin,
    "Asinh": lax.asinh,
    "Atan": lax.atan,
    "Atanh": lax.atanh,
    "Ceil": jnp.ceil,
    "Cos": lax.cos,
    "Cosh": lax.cosh,
    "Exp": lax.exp,
    "Expm1": lax.expm1,
    "Floor": jnp.floor,
    "Inv": _reciprocal,
    "Invert": lax.bitwise_not,
    "Log": lax.log,
    "Log1p": lax.log1p,
    "LogicalNot": lax.bitwise_not,
    "Neg": lax.neg,
    "Reciprocal": _reciprocal,
    "Rint": jnp.round,
    "Round": jnp.round,
    "Rsqrt": lax.rsqrt,
    "Sigmoid": lax.logistic,
    "Sign": lambda x: jnp.where(x == 0, 0, lax.sign(x)),  # Never a negative zero.
    "Sin": lax.sin,
    "Sinh": lax.sinh,
    "Sqrt": lax.sqrt,
    "Square": lambda x: x * x,
    "Tan": lax.tan,
    "Tanh": lax.tanh,
}


for _name, _function in _FUNCTIONS.items():
    register_unary(_name, _function)
kernel("IsFinite")(lambda x: jnp.isfinite(x))
kernel("IsInf")(lambda x: jnp.isinf(x))
kernel("IsNan")(lambda x: jnp.isnan(x))
kernel("PopulationCount")(lambda x: lax.population_count(x).astype(jnp.uint8))

"""Special functions: the error function, the gamma function and their kin."""

from collections.abc import Callable
from importlib import import_module

import jax
import jax.numpy as jnp
from jax import lax

from tfbridge.kernels.common.expectations import expect_shape_in
from tfbridge.kernels.common.operands import widened
from tfbridge.kernels.jax.elementwise.binary import Binary, register_binary
from tfbridge.kernels.jax.elementwise.unary import Unary, register_unary
from tfbridge.kernels.jax.operands import broadcast
from tfbridge.kernels.jax_registry import kernel


def _scipy(name: str) -> Callable[[jax.Array], jax.Array]:
    """`jax.scipy` is slow to import, and few models need it."""
    function: Unary = getattr(import_module("jax.scipy.special"), name)
    return function


def _polygamma(order: jax.Array, x: jax.Array) -> jax.Array:
    sign = jnp.where(order % 2 == 1, 1, -1)
    higher = sign * lax.exp(lax.lgamma(order + 1)) * lax.zeta(order + 1, x)
    value = jnp.where(order == 0, lax.digamma(x), higher)
    return jnp.where((order < 0) | (order != lax.floor(order)), jnp.nan, value)


def _zeta(x: jax.Array, q: jax.Array) -> jax.Array:
    return jnp.where(x < 1, jnp.nan, lax.zeta(x, q))


def _zero_at_zero(formula: Binary) -> Binary:
    """The lower incomplete gamma function and its derivatives are 0 at x = 0, whatever `a` is."""
    return lambda a, x: jnp.where(x == 0, 0, jnp.where(a > 0, formula(a, x), jnp.nan))


def _register_widened(op_type: str, formula: Binary) -> None:
    register_binary(op_type, lambda x, y: formula(widened(x), widened(y)).astype(x.dtype))


_UNARY: dict[str, Unary] = {
    "Dawsn": lambda x: _scipy("dawsn")(x),
    "Digamma": lambda x: jnp.where(x == 0, -jnp.inf, lax.digamma(x)),
    "Erf": lax.erf,
    "Erfc": lax.erfc,
    "Erfinv": lax.erf_inv,
    "FresnelCos": lambda x: _scipy("fresnel")(x)[1],
    "FresnelSin": lambda x: _scipy("fresnel")(x)[0],
    "Lgamma": lax.lgamma,
    "Ndtri": lambda x: _scipy("ndtri")(x),
    "Spence": lambda x: _scipy("spence")(x),
}
_BINARY: dict[str, Binary] = {
    "Igamma": _zero_at_zero(lax.igamma),
    "IgammaGradA": _zero_at_zero(lax.igamma_grad_a),
    "Igammac": lambda a, x: jnp.where(a > 0, lax.igammac(a, x), jnp.nan),
    "Polygamma": _polygamma,
    "RandomGammaGrad": _zero_at_zero(lax.random_gamma_grad),
    "Zeta": _zeta,
}

for _name, _unary in _UNARY.items():
    register_unary(_name, _unary)
for _name, _binary in _BINARY.items():
    _register_widened(_name, _binary)


@kernel("Betainc")
def betainc(a: jax.Array, b: jax.Array, x: jax.Array) -> jax.Array:
    shape = a.shape or b.shape or x.shape
    for each in (a, b, x):
        expect_shape_in(each, "all operands", (), shape)
    return lax.betainc(*broadcast(widened(a), widened(b), widened(x))).astype(x.dtype)

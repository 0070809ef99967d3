"""Derivatives of special functions, in closed form where their kernels sum a series."""

import jax
import jax.numpy as jnp
from jax import lax

from tfbridge.kernels.derivatives.elementwise import Slopes
from tfbridge.kernels.derivatives.registry import Slope, kernel_of, slopes


def _at(op_type: str, *operands: jax.Array) -> jax.Array:
    value: jax.Array = kernel_of(op_type)(*operands)
    return value


def _over_x(y: jax.Array, x: jax.Array) -> jax.Array:
    """`y / x` for a function that starts as `x / 2`."""
    return jnp.where(x == 0, 0.5, y / jnp.where(x == 0, 1, x))


_BESSEL = {
    "I0": lambda x: _at("BesselI1", x),
    "I0e": lambda x: _at("BesselI1e", x) - jnp.sign(x) * _at("BesselI0e", x),
    "I1": lambda x: _at("BesselI0", x) - _over_x(_at("BesselI1", x), x),
    "I1e": lambda x: _at("BesselI0e", x) - (y := _at("BesselI1e", x)) * jnp.sign(x) - _over_x(y, x),
    "J0": lambda x: -_at("BesselJ1", x),
    "J1": lambda x: _at("BesselJ0", x) - _over_x(_at("BesselJ1", x), x),
    "K0": lambda x: -_at("BesselK1", x),
    "K0e": lambda x: _at("BesselK0e", x) - _at("BesselK1e", x),
    "K1": lambda x: -_at("BesselK0", x) - _at("BesselK1", x) / x,
    "K1e": lambda x: _at("BesselK1e", x) * (1 - 1 / x) - _at("BesselK0e", x),
    "Y0": lambda x: -_at("BesselY1", x),
    "Y1": lambda x: _at("BesselY0", x) - _at("BesselY1", x) / x,
}
for _name, _slope in _BESSEL.items():
    slopes(f"Bessel{_name}")(_slope)


@slopes("Spence")
def spence(x: jax.Array) -> Slope:
    return jnp.where(x == 1, -1, lax.log(x) / jnp.where(x == 1, 1, 1 - x))


@slopes("Lgamma")
def log_gamma(x: jax.Array) -> Slope:
    return _at("Digamma", x)


@slopes("Digamma")
def digamma(x: jax.Array) -> Slope:
    return _at("Polygamma", jnp.ones_like(x), x)


@slopes("Polygamma")
def polygamma(order: jax.Array, x: jax.Array) -> Slopes:
    return None, _at("Polygamma", lax.stop_gradient(order) + 1, x)


@slopes("Zeta")
def zeta(x: jax.Array, q: jax.Array) -> Slopes:
    x = lax.stop_gradient(x)
    return None, -x * _at("Zeta", x + 1, q)


def _gamma_density(a: jax.Array, x: jax.Array) -> jax.Array:
    return lax.exp(_at("Xlogy", a - 1, x) - x - lax.lgamma(a))


@slopes("Igamma")
def lower_gamma(a: jax.Array, x: jax.Array) -> Slopes:
    return _at("IgammaGradA", a, x), _gamma_density(a, x)


@slopes("Igammac")
def upper_gamma(a: jax.Array, x: jax.Array) -> Slopes:
    return -_at("IgammaGradA", a, x), -_gamma_density(a, x)


@slopes("Betainc")
def incomplete_beta(a: jax.Array, b: jax.Array, x: jax.Array) -> Slopes:
    log_beta = lax.lgamma(a) + lax.lgamma(b) - lax.lgamma(a + b)
    return None, None, lax.exp(_at("Xlog1py", b - 1, -x) + _at("Xlogy", a - 1, x) - log_beta)

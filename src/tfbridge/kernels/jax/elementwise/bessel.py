"""Bessel functions of order 0 and 1.

JAX has only the scaled I. The others are summed in float64, from the power series near 0 and from
an asymptotic series or an integral further out (DLMF 10.8, 10.17, 10.31 and 10.32).
"""

import math
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from tfbridge.kernels.jax.elementwise.unary import Unary, register_unary

_TERMS = 32
_HANKEL_FROM = 13.0  # Here both series are good to about 1e-12.
_HANKEL_TERMS = 24
_INTEGRAL_FROM = 2.0


def _polynomial(coefficients: list[float], x: jax.Array) -> jax.Array:
    return jnp.polyval(jnp.asarray(coefficients[::-1]), x, unroll=len(coefficients))


def _power_series(order: int, x: jax.Array, sign: int) -> tuple[jax.Array, jax.Array]:
    """J (sign -1) or I (sign 1), and the logarithmic series that Y or K builds on it."""
    weights = [1 / (math.factorial(k) * math.factorial(k + order)) for k in range(_TERMS)]
    digamma = np.cumsum([-np.euler_gamma, *(1 / k for k in range(1, _TERMS + 1))])
    logarithmic = [weight * (digamma[k] + digamma[k + order]) for k, weight in enumerate(weights)]
    first, second = (
        (x / 2) ** order * _polynomial(each, sign * x * x / 4) for each in (weights, logarithmic)
    )
    return first, lax.log(x / 2) * first - second / 2


def _hankel(order: int, x: jax.Array) -> jax.Array:
    """J + iY, for large x."""
    ratios = [(4 * order**2 - (2 * k - 1) ** 2) / (8 * k) for k in range(1, _HANKEL_TERMS)]
    terms = np.cumprod([1.0, *ratios]).tolist()
    even, odd = (_polynomial(terms[start::2], -1 / (x * x)) for start in (0, 1))
    turn = lax.complex(lax.cos(x), lax.sin(x)) * complex(np.exp(-0.25j * np.pi * (2 * order + 1)))
    return lax.sqrt(2 / (np.pi * x)) * turn * lax.complex(even, odd / x)


def _j(order: int, x: jax.Array) -> jax.Array:
    size = jnp.abs(x)
    near, _ = _power_series(order, size, -1)
    far = _hankel(order, jnp.maximum(size, _HANKEL_FROM)).real
    return jnp.where(size < _HANKEL_FROM, near, far) * lax.sign(x) ** order


def _y(order: int, x: jax.Array) -> jax.Array:
    near = 2 / np.pi * (_power_series(order, x, -1)[1] - order / x)
    far = _hankel(order, jnp.maximum(x, _HANKEL_FROM)).imag
    return jnp.where(x <= 0, -jnp.inf, jnp.where(x < _HANKEL_FROM, near, far))


def _scaled_k(order: int, x: jax.Array) -> jax.Array:
    """The trapezoid rule converges geometrically on exp(-x (cosh t - 1)) cosh(order t)."""
    near = ((-1) ** (order + 1) * _power_series(order, x, 1)[1] + order / x) * lax.exp(x)
    large = jnp.maximum(x, _INTEGRAL_FROM)[..., None]
    step = 2 * lax.asinh(lax.sqrt(20 / large)) / _TERMS  # The integrand ends at exp(-40).
    t = step * (jnp.arange(_TERMS) + 0.5)
    far = jnp.sum(step * lax.exp(-2 * large * lax.sinh(t / 2) ** 2) * lax.cosh(order * t), -1)
    return jnp.select([x <= 0, x < _INTEGRAL_FROM, x == jnp.inf], [jnp.inf, near, 0.0], far)


def _k(order: int, x: jax.Array) -> jax.Array:
    return _scaled_k(order, x) * lax.exp(-x)


def _in_float64(formula: Unary, x: jax.Array) -> jax.Array:
    return formula(x.astype(jnp.float64))


register_unary("BesselI0", lambda x: lax.bessel_i0e(x) * lax.exp(jnp.abs(x)))
register_unary("BesselI1", lambda x: lax.bessel_i1e(x) * lax.exp(jnp.abs(x)))
register_unary("BesselI0e", lax.bessel_i0e)
register_unary("BesselI1e", lax.bessel_i1e)
for _name, _formula in {"J{}": _j, "Y{}": _y, "K{}": _k, "K{}e": _scaled_k}.items():
    for _order in (0, 1):
        _of_order = partial(_formula, _order)
        register_unary(f"Bessel{_name.format(_order)}", partial(_in_float64, _of_order))

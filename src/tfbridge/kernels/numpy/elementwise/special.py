"""Special functions, from SciPy. It is slow to import, so it loads at the first call."""

from functools import cache
from importlib import import_module
from typing import Any

import numpy as np

from tfbridge.ir import Array
from tfbridge.kernels.common.expectations import expect_shape_in
from tfbridge.kernels.common.operands import on_numbers, widened
from tfbridge.kernels.numpy.elementwise.mapping import Formula, elementwise, in_float64
from tfbridge.kernels.numpy_registry import numpy_kernel


@cache
def _special() -> Any:
    return import_module("scipy.special")


def _named(name: str) -> Formula:
    return lambda *operands: getattr(_special(), name)(*operands)


def _with_pole(name: str, limit: float) -> Formula:
    """TensorFlow gives the limit at 0 for negative operands too."""
    return lambda x: np.where(x <= 0, limit, getattr(_special(), name)(x))


def _zeta(x: Array, q: Array) -> Any:
    """At a pole, the two sides agree only for an even power."""
    is_undefined = (q <= 0) & (q == np.floor(q)) & (x % 2 != 0) & (x != 1)
    return np.where(is_undefined, np.nan, _special().zeta(x, q))


def _polygamma(order: Array, x: Array) -> Any:
    sign = np.where(order % 2 == 1, 1, -1)
    higher = sign * _special().gamma(order + 1) * _zeta(order + 1, x)
    value = np.where(order == 0, np.where(x == 0, np.nan, _special().psi(x)), higher)
    return np.where((order < 0) | (order != np.floor(order)), np.nan, value)


_SCIPY_NAMES = {
    "Dawsn": "dawsn",
    "Erf": "erf",
    "Erfc": "erfc",
    "Erfinv": "erfinv",
    "Ndtri": "ndtri",
    "Spence": "spence",
    **{f"Bessel{each}": each.lower() for each in ("I0", "I0e", "I1", "I1e", "J0", "J1")},
}
_FORMULAS: dict[str, Formula] = {
    **{op_type: _named(name) for op_type, name in _SCIPY_NAMES.items()},
    **{f"BesselK{each}": _with_pole(f"k{each}", np.inf) for each in ("0", "0e", "1", "1e")},
    **{f"BesselY{each}": _with_pole(f"y{each}", -np.inf) for each in "01"},
    "Digamma": lambda x: np.where(x == 0, -np.inf, _special().psi(x)),
    "FresnelCos": lambda x: _special().fresnel(x)[1],
    "FresnelSin": lambda x: _special().fresnel(x)[0],
    "Igamma": lambda a, x: np.where(x == 0, 0, np.where(a > 0, _special().gammainc(a, x), np.nan)),
    "Igammac": lambda a, x: np.where(a > 0, _special().gammaincc(a, x), np.nan),
    "Lgamma": lambda x: np.where(np.isinf(x), np.inf, _special().gammaln(x)),
    "Polygamma": in_float64(_polygamma),
    "Zeta": _zeta,
}
for _name, _formula in _FORMULAS.items():
    elementwise(_name, _formula)


@numpy_kernel("Betainc", when=on_numbers)
def betainc(a: Array, b: Array, x: Array) -> Any:
    for each in (a, b, x):
        expect_shape_in(each, "all operands", (), a.shape or b.shape or x.shape)
    return _special().betainc(widened(a), widened(b), widened(x))

"""Slopes that may be infinite, where TensorFlow lets a gradient of zero stay zero.

That is what keeps NaN out of the gradient of `where(x > 0, sqrt(x), 0)`. JAX transposes only what
it knows to be linear, so the product is a primitive.
"""

from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
from jax.extend.core import Primitive
from jax.interpreters import ad, batching, mlir

_product_p = Primitive("mul_no_nan")


def keeping_zeros(slope: jax.Array) -> Callable[[jax.Array], jax.Array]:
    """Multiplies a change of the slope's shape by it, and gives zero where the change is zero."""
    return lambda change: _product_p.bind(change, slope.astype(change.dtype))


def _product(change: jax.Array, slope: jax.Array) -> jax.Array:
    return jnp.where(change == 0, change, change * slope)


def _mapped(arguments: Sequence[Any], axes: Sequence[int | None]) -> tuple[Any, int]:
    rows = [
        each[None] if axis is None else jnp.moveaxis(each, axis, 0)
        for each, axis in zip(arguments, axes, strict=True)
    ]
    return _product_p.bind(*jnp.broadcast_arrays(*rows)), 0


def _transposed(cotangent: Any, change: Any, slope: jax.Array) -> list[Any]:
    if isinstance(cotangent, ad.Zero):
        return [ad.Zero(change.aval), None]
    return [_product_p.bind(cotangent, slope), None]


_product_p.def_impl(_product)
_product_p.def_abstract_eval(lambda change, slope: change)
mlir.register_lowering(_product_p, mlir.lower_fun(_product, multiple_results=False))
batching.primitive_batchers[_product_p] = _mapped
ad.primitive_transposes[_product_p] = _transposed
ad.defjvp(
    _product_p,
    lambda tangent, change, slope: _product_p.bind(tangent, slope),
    lambda tangent, change, slope: jnp.where(change == 0, 0, change * tangent),
)

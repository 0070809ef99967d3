"""Changing the element type, to and from complex numbers too."""

from collections.abc import Callable
from functools import partial

import jax
import jax.numpy as jnp
from jax import lax

from tfbridge.kernels.common.arrays import bitcast_shape
from tfbridge.kernels.common.operands import DType
from tfbridge.kernels.jax.operands import broadcast, is_float
from tfbridge.kernels.jax_registry import kernel


@kernel("Cast")
def cast(x: jax.Array, *, DstT: DType, Truncate: bool) -> jax.Array:
    """A float that no integer of the type can hold saturates, and NaN becomes 0.

    TensorFlow leaves those undefined, and its answer varies with the position in the tensor.
    """
    if jnp.iscomplexobj(x):
        if not jnp.issubdtype(DstT, jnp.complexfloating):
            x = x.real
        elif Truncate:
            x = lax.complex(_truncated(x.real, DstT), _truncated(x.imag, DstT))
    if Truncate and is_float(x) and jnp.issubdtype(DstT, jnp.inexact):
        x = _truncated(x, DstT)
    return x.astype(DstT)


def _truncated(x: jax.Array, dtype: DType) -> jax.Array:
    """Clears the bits of the mantissa that `dtype` lacks."""
    spare = jnp.finfo(x.dtype).nmant - jnp.finfo(dtype).nmant
    if spare <= 0:
        return x
    bits = x.view(f"uint{8 * x.dtype.itemsize}")
    return jnp.where(jnp.isnan(x), x, (bits >> spare << spare).view(x.dtype))


@kernel("Bitcast")
def bitcast(x: jax.Array, *, type: DType) -> jax.Array:
    shape = bitcast_shape(x, type)
    if jnp.iscomplexobj(x):
        x = jnp.stack([x.real, x.imag], -1)
    if jnp.issubdtype(type, jnp.complexfloating):
        parts = x.ravel().view(jnp.finfo(type).dtype)
        return lax.complex(parts[0::2], parts[1::2]).reshape(shape)
    return x.ravel().view(type).reshape(shape)


@kernel("ToBool")
def to_bool(x: jax.Array) -> jax.Array:
    """As in Python: a scalar is true unless it is 0, and anything else unless it is empty."""
    return x != 0 if x.ndim == 0 else jnp.asarray(x.size != 0)


@kernel("Complex")
def complex_from_parts(real: jax.Array, imag: jax.Array, *, Tout: DType) -> jax.Array:
    return lax.complex(*broadcast(real, imag)).astype(Tout)


def _part(take: Callable[[jax.Array], jax.Array], x: jax.Array, *, Tout: DType) -> jax.Array:
    return take(x).astype(Tout)


kernel("Angle")(partial(_part, lambda x: lax.atan2(x.imag, x.real)))
kernel("ComplexAbs")(partial(_part, jnp.abs))
kernel("Imag")(partial(_part, jnp.imag))
kernel("Real")(partial(_part, jnp.real))
kernel("Conj")(lambda x: x.conj())

"""Fourier transforms of open length, under the names that `numpy.fft` has.

StableHLO's `fft` needs a number for its length. So this is Bluestein's algorithm: a convolution
with a chirp, by transforms whose length is a power of two that is found as the program runs.
"""

from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax


def fftn(x: jax.Array, axes: Sequence[int]) -> jax.Array:
    x = x.astype(jnp.result_type(x.dtype, np.complex64))
    for axis in axes:
        if jax.export.is_symbolic_dim(x.shape[axis]):
            x = jnp.moveaxis(_by_chirp(jnp.moveaxis(x, axis, -1)), -1, axis)
        else:
            x = jnp.fft.fft(x, axis=axis)
    return x


def ifftn(x: jax.Array, axes: Sequence[int]) -> jax.Array:
    count = jnp.prod(jnp.stack([jnp.asarray(x.shape[axis]) for axis in axes]))
    return fftn(x.conj(), axes).conj() / count.astype(x.dtype)


def rfftn(x: jax.Array, axes: Sequence[int]) -> jax.Array:
    """The last of `axes` is the last axis, here and in `irfftn`."""
    return fftn(x, axes)[..., : x.shape[-1] // 2 + 1]


def irfftn(x: jax.Array, lengths: Sequence[Any], axes: Sequence[int]) -> jax.Array:
    half = ifftn(x, axes[:-1]) if len(axes) > 1 else x
    places = jnp.arange(lengths[-1])
    mirrored = lengths[-1] - places
    whole = jnp.take(half, jnp.minimum(places, mirrored), axis=-1, mode="clip")
    return ifftn(jnp.where(places > mirrored, whole.conj(), whole), axes[-1:]).real


def _by_chirp(x: jax.Array) -> jax.Array:
    """Along the last axis. Of four times its length, only the first `size` places matter."""
    length = x.shape[-1]
    count, places = jnp.asarray(length, jnp.int64), jnp.arange(4 * length, dtype=jnp.int64)
    stages = 64 - lax.clz(2 * count - 1)
    size = 1 << stages
    distances = jnp.minimum(places, size - places)
    chirp = jnp.where(distances < count, _turned(distances * distances, count, x.dtype), 0)
    signal = jnp.pad(x * chirp[:length], [(0, 0)] * (x.ndim - 1) + [(0, 3 * length)])
    product = _by_halving(signal, stages) * _by_halving(chirp.conj(), stages)
    convolved = _by_halving(product.conj(), stages).conj() / size.astype(x.dtype)
    return convolved[..., :length] * chirp[:length]


def _by_halving(x: jax.Array, stages: jax.Array) -> jax.Array:
    """Stockham's transform of the first `2 ** stages` places of the last axis."""
    places = jnp.arange(x.shape[-1], dtype=jnp.int64)

    def stage(number: jax.Array, y: jax.Array) -> jax.Array:
        span = 1 << number
        first = (places >> number + 1 << number) + (places & span - 1)
        even, odd = (jnp.take(y, first + each, -1, mode="clip") for each in (0, 1 << stages - 1))
        return even + _turned(places, span, x.dtype) * odd

    result: jax.Array = lax.fori_loop(0, stages, stage, x)
    return result


def _turned(steps: jax.Array, half_turn: jax.Array, dtype: Any) -> jax.Array:
    """`exp(-i * pi * steps / half_turn)`. Whole turns go first, while they are exact."""
    real = jnp.finfo(dtype).dtype
    left = (steps + half_turn) % (2 * half_turn) - half_turn
    angle = -np.pi * (left.astype(real) / half_turn.astype(real))
    return lax.complex(jnp.cos(angle), jnp.sin(angle))

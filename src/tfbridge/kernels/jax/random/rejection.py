"""Distributions that are drawn by rejection. They are TensorFlow's, but their streams are not."""

import jax
import jax.numpy as jnp
from jax import lax

from tfbridge.dialects.tf.calling import Const
from tfbridge.kernels.common.operands import DType
from tfbridge.kernels.jax.random.philox import Philox
from tfbridge.kernels.jax.random.stateless import from_seed, from_state, sample_shape
from tfbridge.kernels.jax_registry import kernel


def _prepared(generator: Philox, shape: Const, *parameters: jax.Array) -> list[jax.Array]:
    """A key for JAX's samplers, and the parameters in the shape of the result."""
    dims = sample_shape(shape, *parameters)
    words = generator.blocks(jnp.zeros(1, jnp.uint64)).reshape(-1)[:2]
    key = jax.random.wrap_key_data(words, impl="threefry2x32")
    return [key, *(jnp.broadcast_to(each.astype(float), dims) for each in parameters)]


def _gamma(generator: Philox, shape: Const, alpha: jax.Array) -> jax.Array:
    key, wide = _prepared(generator, shape, alpha)
    drawn = jax.random.gamma(key, wide, dtype=float)
    return jnp.where(wide >= 0, drawn, jnp.nan).astype(alpha.dtype)


@kernel("StatelessRandomGammaV2")
def gamma(shape: Const, seed: jax.Array, alpha: jax.Array) -> jax.Array:
    return _gamma(from_seed(seed), shape, alpha)


@kernel("StatelessRandomGammaV3")
def gamma_v3(
    shape: Const, key: jax.Array, counter: jax.Array, alg: jax.Array, alpha: jax.Array
) -> jax.Array:
    return _gamma(from_state(key, counter, alg), shape, alpha)


@kernel("StatelessRandomPoisson")
def poisson(shape: Const, seed: jax.Array, rate: jax.Array, *, dtype: DType) -> jax.Array:
    key, wide = _prepared(from_seed(seed), shape, rate)
    return lax.max(jax.random.poisson(key, wide, dtype=jnp.int64), 0).astype(dtype)


@kernel("StatelessRandomBinomial")
def binomial(
    shape: Const, seed: jax.Array, counts: jax.Array, chances: jax.Array, *, dtype: DType
) -> jax.Array:
    key, counts, chances = _prepared(from_seed(seed), shape, counts, chances)
    drawn = jax.random.binomial(key, jnp.maximum(counts, 0), jnp.clip(chances, 0, 1), dtype=float)
    return drawn.astype(dtype)

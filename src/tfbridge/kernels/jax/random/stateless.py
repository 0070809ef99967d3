"""Stateless random ops. `tfbridge-seed-random-ops` rewrites the stateful ones to these."""

import math
from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from tfbridge.dialects.tf.calling import Const
from tfbridge.kernels.common import sampling
from tfbridge.kernels.common.expectations import expect, expect_shape, shown
from tfbridge.kernels.common.operands import DType, finite_range, sizes
from tfbridge.kernels.common.sampling import AUTO_SELECT, PHILOX
from tfbridge.kernels.jax.random import philox
from tfbridge.kernels.jax.random.philox import Philox
from tfbridge.kernels.jax_registry import check, kernel

_FLOAT64 = np.dtype(np.float64)

_Distribution = Callable[[Philox, tuple[int, ...], DType], jax.Array]


def from_seed(seed: jax.Array) -> Philox:
    expect_shape(seed, (2,), "a seed")
    return philox.seeded(seed)


def from_state(key: jax.Array, counter: jax.Array, alg: jax.Array) -> Philox:
    sampling.expect_state(key, counter, alg)
    check((alg == PHILOX) | (alg == AUTO_SELECT), sampling.OTHER_ALGORITHM, alg)
    return Philox(key[0], counter[0], counter[1])


def sample_grid(shape: Const, parameter: jax.Array) -> tuple[tuple[int, ...], tuple[int, int]]:
    """The result's shape, then how many samples there are for each of how many parameters."""
    dims = sizes(shape)
    leading = len(dims) - parameter.ndim
    expect(
        leading >= 0 and dims[leading:] == parameter.shape,
        f"has parameters of shape {shown(parameter.shape)}, which {shown(dims)} does not end with",
    )
    return dims, (math.prod(dims[:leading]), parameter.size)


@kernel("StatelessRandomGetAlg")
def get_alg() -> jax.Array:
    return jnp.array(PHILOX, jnp.int32)


@kernel("StatelessRandomGetKeyCounter")
def get_key_counter(seed: jax.Array) -> list[jax.Array]:
    key, low, high = from_seed(seed)
    return [key[None], jnp.stack([low, high])]


@kernel("StatelessRandomGetKeyCounterAlg")
def get_key_counter_alg(seed: jax.Array) -> list[jax.Array]:
    return [*get_key_counter(seed), get_alg()]


def _register(op_type: str, distribution: _Distribution) -> None:
    @kernel(op_type)
    def v1(shape: Const, seed: jax.Array, *, dtype: DType) -> jax.Array:
        return distribution(from_seed(seed), sizes(shape), dtype).astype(dtype)

    @kernel(f"{op_type}V2")
    def v2(
        shape: Const, key: jax.Array, counter: jax.Array, alg: jax.Array, *, dtype: DType
    ) -> jax.Array:
        return distribution(from_state(key, counter, alg), sizes(shape), dtype).astype(dtype)


_register("StatelessRandomNormal", philox.normal)
_register("StatelessRandomUniform", philox.uniform)
_register("StatelessRandomUniformFullInt", philox.bits)
_register("StatelessTruncatedNormal", philox.truncated_normal)


def _between(generator: Philox, shape: Const, low: jax.Array, high: jax.Array) -> jax.Array:
    expect_shape(low, (), "minval")
    expect_shape(high, (), "maxval")
    bits = philox.bits(generator, sizes(shape), low.dtype)
    if bits.size != 0:
        check(low < high, sampling.EMPTY_RANGE, low)
    return low + lax.rem(bits, (high - low).astype(bits.dtype)).astype(low.dtype)


@kernel("StatelessRandomUniformInt")
def uniform_int(shape: Const, seed: jax.Array, low: jax.Array, high: jax.Array) -> jax.Array:
    return _between(from_seed(seed), shape, low, high)


@kernel("StatelessRandomUniformIntV2")
def uniform_int_v2(
    shape: Const,
    key: jax.Array,
    counter: jax.Array,
    alg: jax.Array,
    low: jax.Array,
    high: jax.Array,
) -> jax.Array:
    return _between(from_state(key, counter, alg), shape, low, high)


def _multinomial(generator: Philox, logits: jax.Array, num_samples: Const) -> jax.Array:
    """Classes whose logit is not finite are never drawn. The stream is that of one CPU thread."""
    shape, logits = sampling.multinomial_shape(logits, num_samples), logits.astype(_FLOAT64)
    is_finite = jnp.isfinite(logits)
    peak = jnp.max(logits, 1, keepdims=True, where=is_finite, initial=-jnp.inf)
    totals = jnp.cumsum(jnp.where(is_finite, lax.exp(logits - peak), 0), 1)
    points = philox.uniform(generator, shape, _FLOAT64) * totals[:, -1:]
    return jax.vmap(lambda row, each: jnp.searchsorted(row, each, "right"))(totals, points)


@kernel("StatelessMultinomial")
def multinomial(
    logits: jax.Array, num_samples: Const, seed: jax.Array, *, output_dtype: DType
) -> jax.Array:
    return _multinomial(from_seed(seed), logits, num_samples).astype(output_dtype)


@kernel("_StatelessMultinomialV2")
def multinomial_v2(
    logits: jax.Array,
    key: jax.Array,
    counter: jax.Array,
    alg: jax.Array,
    num_samples: Const,
    *,
    dtype: DType,
) -> jax.Array:
    return _multinomial(from_state(key, counter, alg), logits, num_samples).astype(dtype)


@kernel("StatelessShuffle")
def shuffle(x: jax.Array, key: jax.Array, counter: jax.Array, alg: jax.Array) -> jax.Array:
    """Fisher and Yates's shuffle of the first axis."""
    generator = from_state(key, counter, alg)
    if x.ndim == 0 or x.shape[0] <= 1:
        return x
    order = jnp.arange(x.shape[0], dtype=jnp.uint32)
    partners = order + philox.bits(generator, order.shape, order.dtype) % (order[::-1] + 1)

    def swap(here: jax.Array, order: jax.Array) -> jax.Array:
        pair = jnp.stack([here, partners[here]])
        return order.at[pair].set(order[pair[::-1]])

    return jnp.take(x, lax.fori_loop(0, order.size - 1, swap, order), 0, mode="clip")


@kernel("StochasticCastToInt")
def stochastic_cast_to_int(
    x: jax.Array, key: jax.Array, counter: jax.Array, alg: jax.Array, *, Tout: DType
) -> jax.Array:
    """Rounds up with a chance equal to the fraction, on the stream of TensorFlow for x86-64.

    There, wide floats go to int32 in vectors of 32 bytes, whose halves share a block. Any other
    value takes a block if it needs rounding. The key and the counter swap roles.
    """
    given = from_state(key, counter, alg)
    generator, flat = Philox(given.low, jnp.uint64(0), given.key), x.ravel()
    lanes, places = 32 // x.dtype.itemsize, jnp.arange(x.size)
    vectors = x.size // lanes if Tout == np.int32 and x.dtype.itemsize >= 4 else 0
    is_in_vector = places < vectors * lanes
    least, most = finite_range(Tout)
    wide = flat.astype(_FLOAT64)
    is_fraction = (lax.floor(wide) < wide) & (wide > least) & (wide < most)
    alone = vectors + jnp.cumsum(is_fraction & ~is_in_vector) - 1
    blocks = generator.blocks(jnp.where(is_in_vector, places // lanes, alone))
    numbers = philox.uniform_in(blocks, x.dtype)
    u = numbers[places, jnp.where(is_in_vector, places % numbers.shape[1], 0)]
    upwards = jnp.where(is_in_vector, flat + (1 - u), flat + 1 - u)
    rounded = lax.floor(jnp.where(flat < 0, flat + u, upwards))
    return jnp.where(is_fraction, rounded, flat).reshape(x.shape).astype(Tout)

"""Stateless random ops. `tfbridge-seed-random-ops` rewrites the stateful ones to these."""

from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from tfbridge.dialects.tf.calling import Const, NotSupported
from tfbridge.kernels.common.expectations import (
    common_shape,
    expect,
    expect_rank,
    expect_shape,
    shown,
)
from tfbridge.kernels.common.operands import DType, count, sizes, widened
from tfbridge.kernels.jax.random import philox
from tfbridge.kernels.jax.random.philox import AUTO_SELECT, PHILOX, Philox
from tfbridge.kernels.jax_registry import check, kernel

_FLOAT64 = np.dtype(np.float64)
_FAR_TAIL = 30  # Standard deviations. Further out, the normal distribution function underflows.

_Distribution = Callable[[Philox, tuple[int, ...], DType], jax.Array]


def from_seed(seed: jax.Array) -> Philox:
    expect_shape(seed, (2,), "a seed")
    return philox.seeded(seed)


def from_state(key: jax.Array, counter: jax.Array, alg: jax.Array) -> Philox:
    expect_shape(key, (1,), "a key")
    expect_rank(counter, 1, "a counter")
    expect_shape(alg, (), "alg")
    if counter.size < 2:
        raise NotSupported("needs a counter of two words: only Philox is supported")
    is_philox = (alg == PHILOX) | (alg == AUTO_SELECT)
    check(is_philox, "got the algorithm {}, but only Philox (1, or 3 for auto) is supported", alg)
    return Philox(key[0], counter[0], counter[1])


def sample_shape(shape: Const, *parameters: jax.Array) -> tuple[int, ...]:
    dims = sizes(shape)
    fits = all(common_shape(dims, each.shape) == dims for each in parameters)
    expect(fits, f"has parameters that do not broadcast to the shape {shown(dims)}")
    return dims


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
        check(low < high, "needs a maxval above its minval, {}", low)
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


@kernel("StatelessMultinomial")
def multinomial(
    logits: jax.Array, num_samples: Const, seed: jax.Array, *, output_dtype: DType
) -> jax.Array:
    """Classes whose logit is not finite are never drawn. The stream is that of one CPU thread."""
    expect_rank(logits, 2, "logits")
    expect(logits.shape[1] != 0, "needs at least one class")
    shape = logits.shape[0], count(num_samples, "num_samples")
    logits = logits.astype(_FLOAT64)
    is_finite = jnp.isfinite(logits)
    peak = jnp.max(logits, 1, keepdims=True, where=is_finite, initial=-jnp.inf)
    totals = jnp.cumsum(jnp.where(is_finite, lax.exp(logits - peak), 0), 1)
    points = philox.uniform(from_seed(seed), shape, _FLOAT64) * totals[:, -1:]
    classes = jax.vmap(lambda row, each: jnp.searchsorted(row, each, "right"))(totals, points)
    return classes.astype(output_dtype)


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


def _normal_between(low: jax.Array, high: jax.Array, fraction: jax.Array) -> jax.Array:
    """Inverts the distribution function, on the negative side, where it is precise."""
    from jax.scipy.special import ndtr, ndtri

    flip = low > -high
    low, high = jnp.where(flip, -high, low), jnp.where(flip, -low, high)
    central = ndtri(ndtr(high) - fraction * (ndtr(high) - ndtr(low)))
    exponential = high - lax.log1p(fraction * lax.expm1(high * (high - low))) / high
    value = jnp.clip(jnp.where(high < -_FAR_TAIL, exponential, central), low, high)
    return jnp.where(flip, -value, value)


@kernel("StatelessParameterizedTruncatedNormal")
def parameterized_truncated_normal(
    shape: Const,
    seed: jax.Array,
    means: jax.Array,
    stddevs: jax.Array,
    lows: jax.Array,
    highs: jax.Array,
) -> jax.Array:
    """The distribution is TensorFlow's, but not the stream, which depends on its thread count."""
    parameters = means, stddevs, lows, highs
    dims = sample_shape(shape, *parameters)
    check(stddevs > 0, "needs standard deviations above 0")
    check(lows < highs, "needs each minval below its maxval")
    mean, stddev, low, high = (each.astype(_FLOAT64) for each in parameters)
    fraction = philox.uniform(from_seed(seed), dims, _FLOAT64)
    standard = _normal_between((low - mean) / stddev, (high - mean) / stddev, fraction)
    return jnp.clip(mean + stddev * standard, low, high).astype(means.dtype)


@kernel("StochasticCastToInt")
def stochastic_cast_to_int(
    x: jax.Array, key: jax.Array, counter: jax.Array, alg: jax.Array, *, Tout: DType
) -> jax.Array:
    """Rounds up with a chance equal to the fraction. The stream is not TensorFlow's."""
    x = widened(x)
    chance = philox.uniform(from_state(key, counter, alg), x.shape, x.dtype)
    return jnp.where(chance < x - lax.floor(x), lax.ceil(x), lax.floor(x)).astype(Tout)

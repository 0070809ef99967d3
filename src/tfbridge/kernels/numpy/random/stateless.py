"""Stateless random ops. `tfbridge-seed-random-ops` rewrites the stateful ones to these."""

from collections.abc import Callable

import numpy as np

from tfbridge.dialects.tf.calling import NotSupported
from tfbridge.ir import Array
from tfbridge.kernels.common import sampling
from tfbridge.kernels.common.expectations import expect, expect_shape
from tfbridge.kernels.common.operands import DType, sizes
from tfbridge.kernels.numpy.random import philox
from tfbridge.kernels.numpy.random.philox import Philox
from tfbridge.kernels.numpy_registry import numpy_kernel

_Distribution = Callable[[Philox, tuple[int, ...], DType], Array]


def _from_seed(seed: Array) -> Philox:
    expect_shape(seed, (2,), "a seed")
    return philox.seeded(seed)


def _from_state(key: Array, counter: Array, alg: Array) -> Philox:
    sampling.expect_state(key, counter, alg)
    if alg.item() not in (sampling.PHILOX, sampling.AUTO_SELECT):
        raise NotSupported(sampling.OTHER_ALGORITHM.format(alg))
    return Philox(key[0], counter[0], counter[1])


@numpy_kernel("StatelessRandomGetAlg")
def get_alg() -> Array:
    return np.array(sampling.PHILOX)


@numpy_kernel("StatelessRandomGetKeyCounter")
def get_key_counter(seed: Array) -> list[Array]:
    key, *counter = _from_seed(seed)
    return [np.array([key]), np.array(counter)]


@numpy_kernel("StatelessRandomGetKeyCounterAlg")
def get_key_counter_alg(seed: Array) -> list[Array]:
    return [*get_key_counter(seed), get_alg()]


def _register(op_type: str, distribution: _Distribution) -> None:
    @numpy_kernel(op_type)
    def v1(shape: Array, seed: Array, *, dtype: DType) -> Array:
        return distribution(_from_seed(seed), sizes(shape), dtype)

    @numpy_kernel(f"{op_type}V2")
    def v2(shape: Array, key: Array, counter: Array, alg: Array, *, dtype: DType) -> Array:
        return distribution(_from_state(key, counter, alg), sizes(shape), dtype)


_register("StatelessRandomNormal", philox.normal)
_register("StatelessRandomUniform", philox.uniform)
_register("StatelessRandomUniformFullInt", philox.bits)
_register("StatelessTruncatedNormal", philox.truncated_normal)


def _between(generator: Philox, shape: Array, low: Array, high: Array) -> Array:
    expect_shape(low, (), "minval")
    expect_shape(high, (), "maxval")
    bits = philox.bits(generator, sizes(shape), low.dtype)
    expect(low < high or not bits.size, sampling.EMPTY_RANGE.format(low))
    return np.asarray(low + (bits % (high - low).astype(bits.dtype)).astype(low.dtype))


@numpy_kernel("StatelessRandomUniformInt")
def uniform_int(shape: Array, seed: Array, low: Array, high: Array) -> Array:
    return _between(_from_seed(seed), shape, low, high)


@numpy_kernel("StatelessRandomUniformIntV2")
def uniform_int_v2(
    shape: Array, key: Array, counter: Array, alg: Array, low: Array, high: Array
) -> Array:
    return _between(_from_state(key, counter, alg), shape, low, high)


def _multinomial(generator: Philox, logits: Array, num_samples: Array) -> Array:
    """Classes whose logit is not finite are never drawn. The stream is that of one CPU thread."""
    shape, logits = sampling.multinomial_shape(logits, num_samples), logits.astype(np.float64)
    is_finite = np.isfinite(logits)
    peak = np.max(logits, 1, keepdims=True, where=is_finite, initial=-np.inf)
    totals = np.cumsum(np.where(is_finite, np.exp(logits - peak), 0), 1)
    points = philox.uniform(generator, shape, logits.dtype) * totals[:, -1:]
    rows = zip(totals, points, strict=True)
    return np.reshape([np.searchsorted(row, each, "right") for row, each in rows], shape)


@numpy_kernel("StatelessMultinomial")
def multinomial(logits: Array, num_samples: Array, seed: Array) -> Array:
    return _multinomial(_from_seed(seed), logits, num_samples)


@numpy_kernel("_StatelessMultinomialV2")
def multinomial_v2(
    logits: Array, key: Array, counter: Array, alg: Array, num_samples: Array
) -> Array:
    return _multinomial(_from_state(key, counter, alg), logits, num_samples)


@numpy_kernel("StatelessShuffle")
def shuffle(x: Array, key: Array, counter: Array, alg: Array) -> Array:
    """Fisher and Yates's shuffle of the first axis."""
    generator = _from_state(key, counter, alg)
    if x.size <= 1:
        return x
    places = np.arange(len(x), dtype=np.uint32)
    partners = places + philox.bits(generator, places.shape, places.dtype) % (places[::-1] + 1)
    order = places.tolist()
    for here, there in enumerate(partners.tolist()):
        order[here], order[there] = order[there], order[here]
    return x[order]

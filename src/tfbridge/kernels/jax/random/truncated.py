"""Normal distributions between given bounds, by the samplers of Robert (1995).

The stream is that of one CPU thread: each set of parameters starts at the block after the last one
that the set before it used, so the sets are drawn in turn.
"""

import math
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from tfbridge.dialects.tf.calling import Const
from tfbridge.kernels.common.expectations import expect, expect_shape_in
from tfbridge.kernels.common.operands import sizes
from tfbridge.kernels.common.philox import Philox, normal_in, uniform_in, width
from tfbridge.kernels.jax.operands import Arrays, Pair, broadcast
from tfbridge.kernels.jax.random.philox import JaxPhilox
from tfbridge.kernels.jax.random.stateless import sample_grid
from tfbridge.kernels.jax_registry import check, kernel

_WIDE = 1.3  # Bounds that reach so many deviations from the mean accept most normal values.
_MOST_IDLE_BLOCKS = 1000
_BATCH = 100  # The stateful op cuts the values of one set of parameters into batches this long.
_RESERVED_BLOCKS = 500  # For each value of the stateful op.

# Each sampler takes an even number of blocks. It gives a row of candidates for each block, with
# which of them are accepted. A candidate belongs to the last block that it needs.


def _from_normal(blocks: jax.Array, low: jax.Array, high: jax.Array) -> Pair:
    z = normal_in(blocks, low.dtype).astype(low.dtype)
    return z, (z >= low) & (z <= high)


def _from_uniform(blocks: jax.Array, low: jax.Array, high: jax.Array) -> Pair:
    u = uniform_in(blocks, low.dtype)
    z = jnp.roll(u, 1, 0) * (high - low) + low
    is_second = jnp.arange(u.shape[0])[:, None] % 2 == 1
    return z, is_second & (u <= lax.exp((jnp.maximum(low, 0) ** 2 - z * z) / 2))


def _from_exponential(blocks: jax.Array, low: jax.Array, high: jax.Array) -> Pair:
    u, rate = uniform_in(blocks, low.dtype), (low + lax.sqrt(low * low + 4)) / 2
    z = -lax.log(jnp.roll(u, 1, 1)) / rate + low
    distance = jnp.where(low < rate, rate - z, low - rate)
    is_second = jnp.arange(u.shape[1]) % 2 == 1
    return z, is_second & (u <= lax.exp(-distance * distance / 2)) & (z < high)


def _best_sampler(low: jax.Array, high: jax.Array) -> jax.Array:
    is_wide = ((low < -_WIDE) & (high >= 0)) | ((high > _WIDE) & (low <= 0))
    root = lax.sqrt(low * low + 4)
    is_narrow = high - low < 2 * lax.exp(0.5 + low * (low - root) / 4) / (low + root)
    return jnp.where(is_wide, 0, jnp.where(is_narrow, 1, 2))


def _standard(generator: Philox, samples: int, lows: jax.Array, highs: jax.Array) -> jax.Array:
    """A row of `samples` standard normal values for each pair of bounds."""
    per_block = 4 // width(lows.dtype)
    window = 2 * (samples // per_block + 1)

    def draw_row(carried: Pair, row: Arrays) -> tuple[Pair, jax.Array]:
        sampler, *bounds = row

        def draw_window(state: Any) -> Any:
            offset, idle, filled, values = state
            blocks = generator.blocks(offset + jnp.arange(window))
            samplers = _from_normal, _from_uniform, _from_exponential
            z, accepted = map(jnp.ravel, lax.switch(sampler, samplers, blocks, *bounds))
            totals = filled + jnp.cumsum(accepted)
            values = values.at[jnp.where(accepted, totals - 1, samples)].set(z, mode="drop")
            used = jnp.minimum(jnp.sum(totals < samples) // per_block + 1, window)
            return offset + used, jnp.where(accepted.any(), 0, idle + used), totals[-1], values

        offset, idle, _, values = lax.while_loop(
            lambda state: (state[1] < _MOST_IDLE_BLOCKS) & (state[2] < samples),
            draw_window,
            (*carried, jnp.int64(0), jnp.zeros(samples, lows.dtype)),
        )
        return (offset, idle), values

    rows = _best_sampler(lows, highs), lows, highs
    (_, idle), values = lax.scan(draw_row, (jnp.int64(0), jnp.int64(0)), rows)
    check(idle < _MOST_IDLE_BLOCKS, "finds no value between its bounds")
    return values


def _draw(generator: Philox, samples: int, *parameters: jax.Array) -> jax.Array:
    """The parameters are columns of one length, and the result has a row for each."""
    mean, stddev, low, high = map(lax.stop_gradient, parameters)
    check(stddev > 0, "needs standard deviations above 0")
    check(low < high, "needs each minval below its maxval")
    check(jnp.isfinite(low) | jnp.isfinite(high), "needs a finite minval or maxval")
    if samples == 0 or mean.size == 0:
        return jnp.zeros((mean.size, samples), mean.dtype)
    is_mirrored = (low == -np.inf) | (high < mean)
    low, high = jnp.where(is_mirrored, high, low), jnp.where(is_mirrored, low, high)
    stddev = jnp.where(is_mirrored, -stddev, stddev)
    bounds = (((each - mean) / stddev).ravel() for each in (low, high))
    return _standard(generator, samples, *bounds) * stddev + mean


@jax.custom_jvp
def _as_function_of(parameters: Arrays, samples: jax.Array) -> jax.Array:
    return samples


@_as_function_of.defjvp
def _reparameterized(primals: tuple[Any, ...], tangents: tuple[Any, ...]) -> Pair:
    """TensorFlow's rule: a sample keeps its quantile as a bound moves, and else its `z`."""
    from jax.scipy.special import ndtr

    (mean, stddev, *bounds), samples = primals
    z, low, high = ((each - mean).astype(float) / stddev for each in (samples, *bounds))
    limits = jnp.finfo(samples.dtype)
    quantile = (ndtr(z) - ndtr(low)) / (ndtr(high) - ndtr(low))
    quantile = jnp.clip(quantile, limits.tiny, 1 - limits.eps)
    by_low = lax.exp((z * z - low * low) / 2 + lax.log1p(-quantile))
    by_high = lax.exp((z * z - high * high) / 2 + lax.log(quantile))
    slopes = 1, z, by_low, by_high
    moves = (slope * each for slope, each in zip(slopes, tangents[0], strict=True))
    return samples, sum(moves, jnp.zeros_like(z)).astype(samples.dtype)


@kernel("StatelessParameterizedTruncatedNormal")
def parameterized_truncated_normal(shape: Const, seed: jax.Array, *given: jax.Array) -> jax.Array:
    """The means, deviations and bounds run along the last axes."""
    parameters = broadcast(*given)
    samples, _ = sample_grid(dims := sizes(shape), parameters[0])
    columns = tuple(each.ravel()[:, None] for each in parameters)
    return _as_function_of(columns, _draw(JaxPhilox.from_seed(seed), samples, *columns)).T.reshape(
        dims
    )


@kernel("_StatelessBatchedTruncatedNormal")
def batched_truncated_normal(
    shape: Const,
    key: jax.Array,
    counter: jax.Array,
    alg: jax.Array,
    means: jax.Array,
    stddevs: jax.Array,
    lows: jax.Array,
    highs: jax.Array,
) -> Pair:
    """The parameters run along the first axis. Also gives how many blocks a generator skips."""
    dims, parameters = sizes(shape), (means, stddevs, lows, highs)
    expect(dims, "needs a shape of at least one size")
    for each in parameters:
        expect_shape_in(each, "parameters", (), (1,), dims[:1])
    size, rows, samples = math.prod(dims), dims[0], math.prod(dims[1:])
    if means.size == stddevs.size == 1 and lows.ndim == highs.ndim == 0:
        rows, samples = -(-size // _BATCH), _BATCH
    columns = (jnp.broadcast_to(each, (rows,))[:, None] for each in parameters)
    values = _draw(JaxPhilox.from_state(key, counter, alg), samples, *columns)
    blocks = jnp.asarray(rows * (samples + 3) * _RESERVED_BLOCKS, jnp.int64)
    return values.ravel()[:size].reshape(dims), blocks

"""Gamma, Poisson and binomial draws, by rejection.

Each value has a stretch of the stream to itself, so all are drawn at once, in float64. A block
holds two numbers, of which the second is used first.
"""

import math
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple, TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from tfbridge.kernels.common.operands import DType, Ints, finite_range, is_float_type
from tfbridge.kernels.common.philox import Philox, normal_in, uniform_in
from tfbridge.kernels.common.sampling import STRIDE
from tfbridge.kernels.common.stateless import register_sampler
from tfbridge.kernels.jax.operands import Pair, broadcast
from tfbridge.kernels.jax.random.philox import JaxPhilox
from tfbridge.kernels.jax.random.stateless import sample_grid
from tfbridge.kernels.jax_registry import check, kernel

State = TypeVar("State")

_FLOAT64 = np.dtype(np.float64)
_MOST_ATTEMPTS = 1000
_LARGE_MEAN = 10  # From here on, transformed rejection takes over from counting events.
_INVERSION_STRIDE = 42
_BINOMIAL_BLOCKS = 50 * STRIDE  # What a generator skips for each value.


def _positions(samples: int, parameters: int) -> jax.Array:
    """The stream runs through all of one parameter's samples before those of the next."""
    return jnp.arange(parameters) * samples + jnp.arange(samples)[:, None]


def _first_accepted(
    attempt: Callable[[State], tuple[jax.Array, jax.Array, State]], state: State, wanted: jax.Array
) -> tuple[jax.Array, State]:
    """`attempt` gives candidates, which are accepted, and the next state."""

    def step(carried: tuple[Any, ...]) -> tuple[Any, ...]:
        attempts, pending, values, before = carried
        candidates, accepted, after = attempt(before)
        kept = jax.tree.map(lambda new, old: jnp.where(pending, new, old), after, before)
        return attempts + 1, pending & ~accepted, jnp.where(pending, candidates, values), kept

    _, pending, values, state = lax.while_loop(
        lambda carried: (carried[0] < _MOST_ATTEMPTS) & carried[1].any(),
        step,
        (0, wanted, jnp.zeros(wanted.shape), state),
    )
    check(~pending, "has a parameter that is NaN, or whose samples do not fit the result's type")
    return values, state


def _uniform_pair(generator: Philox, offsets: jax.Array) -> Pair:
    pair = uniform_in(generator.blocks(offsets), _FLOAT64)
    return pair[..., 1], pair[..., 0]


def _normal_pair(generator: Philox, offsets: jax.Array) -> Pair:
    pair = normal_in(generator.blocks(offsets), _FLOAT64)
    return pair[..., 1], pair[..., 0]


class _Spare(NamedTuple):
    """The unused number of a block."""

    value: jax.Array
    is_held: jax.Array

    def take(
        self, pair: Pair, offsets: jax.Array, wanted: jax.Array | bool = True
    ) -> tuple[jax.Array, "_Spare", jax.Array]:
        """The next number, what is left, and the next offsets. `pair` is the block at `offsets`."""
        left = _Spare(jnp.where(self.is_held, self.value, pair[1]), self.is_held ^ wanted)
        return (
            jnp.where(self.is_held, self.value, pair[0]),
            left,
            offsets + (wanted & ~self.is_held),
        )


def _marsaglia_tsang(generator: Philox, starts: jax.Array, alpha: jax.Array) -> jax.Array:
    """From "A simple method for generating gamma variables", 2000."""
    d = alpha + jnp.where(alpha < 1, 2 / 3, -1 / 3)
    c = 1 / 3 / lax.sqrt(d)

    def attempt(state: tuple[Any, ...]) -> tuple[jax.Array, jax.Array, tuple[Any, ...]]:
        normals, uniforms, offsets = state
        x, normals, offsets = normals.take(_normal_pair(generator, offsets), offsets)
        is_usable, v = ~(1 + c * x <= 0), (1 + c * x) ** 3
        u, uniforms, offsets = uniforms.take(_uniform_pair(generator, offsets), offsets, is_usable)
        is_under = (u < 1 - 0.0331 * x**4) | (lax.log(u) < x * x / 2 + d * (1 - v + lax.log(v)))
        return d * v, is_usable & is_under, (normals, uniforms, offsets)

    none = _Spare(jnp.zeros(starts.shape), jnp.zeros(starts.shape, bool))
    wanted = jnp.broadcast_to(alpha != 1, starts.shape)
    values, (_, uniforms, offsets) = _first_accepted(attempt, (none, none, starts), wanted)
    last = uniforms.take(_uniform_pair(generator, offsets), offsets)[0]
    boosted = jnp.where(alpha < 1, values * last ** (1 / alpha), values)
    return jnp.where(wanted, boosted, -lax.log1p(-last))


@jax.custom_jvp
def _as_function_of(alpha: jax.Array, samples: jax.Array) -> jax.Array:
    return samples


@_as_function_of.defjvp
def _reparameterized(primals: Pair, tangents: Pair) -> Pair:
    samples = primals[1]
    return samples, tangents[0] * jnp.where(samples == 0, 0, lax.random_gamma_grad(*primals))


def _gamma(generator: Philox, dims: Ints, dtype: DType, alpha: jax.Array) -> jax.Array:
    grid = sample_grid(dims, alpha)
    wide = jnp.broadcast_to(alpha.ravel().astype(_FLOAT64), grid)
    samples = _marsaglia_tsang(generator, _positions(*grid) * STRIDE, lax.stop_gradient(wide))
    return _as_function_of(wide, samples).reshape(dims).astype(dtype)


def _transformed_poisson(rate: jax.Array, u: jax.Array, v: jax.Array) -> Pair:
    """A candidate, and whether it is accepted, by Hörmann's PTRS of 1993."""
    b = 0.931 + 2.53 * lax.sqrt(rate)
    a, margin = -0.059 + 0.02483 * b, 0.5 - jnp.abs(u - 0.5)
    k = lax.floor((2 * a / margin + b) * (u - 0.5) + rate + 0.43)
    is_in_squeeze = (margin >= 0.07) & (v <= 0.9277 - 3.6224 / (b - 2))
    is_outside = (k < 0) | ((margin < 0.013) & (v > margin))
    height = lax.log(v * (1.1239 + 1.1328 / (b - 3.4)) / (a / margin**2 + b))
    is_under = height <= -rate + k * lax.log(rate) - lax.lgamma(k + 1)
    return k, is_in_squeeze | (~is_outside & is_under)


def _poisson(generator: Philox, dims: Ints, dtype: DType, rate: jax.Array) -> jax.Array:
    grid = sample_grid(dims, rate)
    rate = jnp.broadcast_to(lax.stop_gradient(rate).ravel().astype(_FLOAT64), grid)
    is_small, floor = rate < _LARGE_MEAN, lax.exp(-rate)

    def attempt(state: tuple[Any, ...]) -> tuple[jax.Array, jax.Array, tuple[Any, ...]]:
        offsets, product, events = state
        u, v = _uniform_pair(generator, offsets)
        k, is_accepted = _transformed_poisson(rate, u, v)
        is_accepted &= k <= float(finite_range(dtype)[1])
        # Knuth's method: how many factors keep the product above the floor.
        events, product = events + (product * u > floor), product * u * v
        return (
            jnp.where(is_small, events, k),
            jnp.where(is_small, product <= floor, is_accepted),
            (offsets + 1, product, events + 1),
        )

    start = _positions(*grid) * STRIDE, jnp.ones(grid), jnp.zeros(grid)
    values, _ = _first_accepted(attempt, start, rate != np.inf)
    endless = np.inf if is_float_type(dtype) else 0
    return jnp.where(rate == np.inf, endless, values).reshape(dims).astype(dtype)


def _stirling_error(k: jax.Array) -> jax.Array:
    """What Stirling's formula leaves of `log(k!)`: exactly up to 9, and then by its series."""
    exact = [
        math.lgamma(n) - (n - 0.5) * math.log(n) + n - math.log(2 * math.pi) / 2
        for n in range(1, 11)
    ]
    series = (1 / 12 - (1 / 360 - 1 / 1260 / (k + 1) ** 2) / (k + 1) ** 2) / (k + 1)
    return jnp.where(k <= 9, jnp.take(jnp.array(exact), k.astype(jnp.int32), mode="clip"), series)


def _transformed_binomial(n: jax.Array, p: jax.Array, u: jax.Array, v: jax.Array) -> Pair:
    """A candidate, and whether it is accepted, by Hörmann's BTRS of 1993."""
    deviation, odds, mode = lax.sqrt(n * p * (1 - p)), p / (1 - p), lax.floor((n + 1) * p)
    b = 1.15 + 2.53 * deviation
    a, margin = -0.0873 + 0.0248 * b + 0.01 * p, 0.5 - jnp.abs(u - 0.5)
    k = lax.floor((2 * a / margin + b) * (u - 0.5) + (n * p + 0.5))
    is_in_squeeze = (margin >= 0.07) & (v <= 0.92 - 4.2 / b)
    height = lax.log(v * (2.83 + 5.1 / b) * deviation / (a / margin**2 + b))
    bound = (
        (mode + 0.5) * lax.log((mode + 1) / (odds * (n - mode + 1)))
        + (n + 1) * lax.log((n - mode + 1) / (n - k + 1))
        + (k + 0.5) * lax.log(odds * (n - k + 1) / (k + 1))
        + (_stirling_error(mode) + _stirling_error(n - mode))
        - (_stirling_error(k) + _stirling_error(n - k))
    )
    return k, is_in_squeeze | ((k >= 0) & (k <= n) & (height <= bound))


def _binomial(
    generator: Philox, dims: Ints, dtype: DType, counts: jax.Array, chances: jax.Array
) -> Pair:
    """The samples, and how many blocks a generator skips for them."""
    counts, chances = map(lax.stop_gradient, broadcast(counts, chances))
    grid = sample_grid(dims, counts)
    counts, chances = (jnp.broadcast_to(each.ravel(), grid) for each in (counts, chances))
    counts_failures = chances > 0.5
    rarer = jnp.where(counts_failures, 1 - chances, chances)
    is_large = counts * rarer >= _LARGE_MEAN
    n, p = counts.astype(_FLOAT64), rarer.astype(_FLOAT64)

    def attempt(state: tuple[Any, ...]) -> tuple[jax.Array, jax.Array, tuple[Any, ...]]:
        offsets, trials, events = state
        u, v = _uniform_pair(generator, offsets)
        k, is_accepted = _transformed_binomial(n, p, u, v)
        # Inversion: how many geometric waits fit into the trials.
        first, second = (lax.ceil(lax.log(each) / lax.log1p(-p)) for each in (u, v))
        events, trials = events + (trials + first <= n), trials + first + second
        return (
            jnp.where(is_large, k, events),
            jnp.where(is_large, is_accepted, trials > n),
            (offsets + 1, trials, events + 1),
        )

    starts = _positions(*grid) * jnp.where(is_large, STRIDE, _INVERSION_STRIDE)
    values, _ = _first_accepted(
        attempt, (starts, jnp.zeros(grid), jnp.zeros(grid)), ~(n <= 0) & (p > 0)
    )
    values = jnp.where(counts_failures, n - values, jnp.where(jnp.isnan(p), np.nan, values))
    blocks = jnp.asarray(grid[1] * (grid[0] + 3) * _BINOMIAL_BLOCKS, jnp.int64)
    return jnp.where(n <= 0, 0, values).reshape(dims).astype(dtype), blocks


_register = partial(register_sampler, kernel, JaxPhilox)
_register(_gamma, "StatelessRandomGammaV2", "StatelessRandomGammaV3")
_register(_poisson, "StatelessRandomPoisson", "_StatelessRandomPoissonV2")
_register(_binomial, "StatelessRandomBinomial", "_StatelessRandomBinomialV2")

"""Stateless random ops, which follow TensorFlow's stream."""

import numpy as np
from oracle.cases import cases
from oracle.cases.drawing import (
    f32,
    i32,
    indices,
    operands,
    some_types,
    values,
)


def _source(op, rng):
    """A seed, or a key, a counter about to carry, and an algorithm."""
    if not op.endswith(("V2", "Shuffle")):
        return [indices(rng, rng.integers(-99, 99, 2))]
    key, high = rng.integers(0, 2**64, 2, np.uint64)
    return [np.uint64([key]), np.array([2**64 - 2, high], np.uint64), i32(rng.choice([1, 3]))]


def _both(*names):
    return [f"Stateless{name}{version}" for name in names for version in ("", "V2")]


@cases(*_both("RandomUniform", "RandomNormal", "TruncatedNormal", "RandomUniformFullInt"))
def distributions(op, rng):
    for dtype in some_types(op, rng, 3, "dtype"):
        yield operands(op, i32([7, 9]), *_source(op, rng), dtype=dtype)


@cases(*_both("RandomUniformInt"))
def uniform_integers(op, rng):
    for limits in i32([-5, 2**31 - 1]), np.int64([-(2**62), 2**62 + 9]), i32([3, 3]):
        yield operands(op, i32([11]), *_source(op, rng), *limits)


@cases("StatelessRandomGetKeyCounter", "StatelessRandomGetKeyCounterAlg")
def key_and_counter(op, rng):
    yield operands(op, i32([-1, 2]))
    yield operands(op, i32([1, 2, 3]))


@cases("StatelessRandomGetAlg")
def algorithm(op, rng):
    yield {}


@cases("StatelessMultinomial")
def multinomial(op, rng):
    yield operands(op, values(rng, (2, 5), scale=1), i32(7), *_source(op, rng))
    yield operands(op, f32([[0, -np.inf, np.nan, 1]]), i32(9), *_source(op, rng))


@cases("StatelessShuffle")
def shuffle(op, rng):
    for shape in (13,), (5, 2), ():
        yield operands(op, values(rng, shape), *_source(op, rng))


@cases("StatelessParameterizedTruncatedNormal")
def parameterized(op, rng):
    """Few enough values that TensorFlow takes one thread."""
    low, high = f32([-9, 5, -np.inf, 90, 0.5, -4]), f32([2, 9, 0, np.inf, 1.5, -3.9])
    for dtype in np.float32, np.float64:
        yield operands(op, i32([23, 6]), i32([1, 2]), *map(dtype, (1, 2, low, high)))
    yield operands(op, i32([2]), i32([1, 2]), f32(0), f32(-1), f32(0), f32(1))
    yield operands(op, i32([2]), i32([1, 2]), f32(0), f32(1), f32(-np.inf), f32(np.inf))


@cases("StatelessRandomGammaV2", "StatelessRandomGammaV3")
def gamma(op, rng):
    state = dict(seed=i32([1, 2]))
    if op.endswith("V3"):
        state = dict(key=np.uint64([1]), counter=np.uint64([2**64 - 2, 3]), alg=i32(1))
    alpha = np.float64([[0.05, 0.7, 1, 1.01, 40], [0, -0.3, -2, np.nan, np.inf]])
    yield dict(shape=i32([2000, 2, 5]), alpha=alpha, **state)
    yield dict(shape=i32([3, 2]), alpha=f32([1, 2, 3]), **state)


@cases("StatelessRandomPoisson")
def poisson(op, rng):
    rates = f32([-1, 0, 0.7, 9.99, 10, 40, 65000, np.inf])
    for dtype in np.int32, np.float16, np.float32:
        yield dict(shape=i32([2000, 8]), seed=i32([1, 2]), lam=rates, dtype=dtype)


@cases("StatelessRandomBinomial")
def binomial(op, rng):
    counts, chances = f32([[-1], [0], [5], [25], [900]]), f32([0, 0.01, 0.4, 0.5, 0.6, 1, np.nan])
    yield dict(
        shape=i32([500, 5, 7]), seed=i32([1, 2]), counts=counts, probs=chances, dtype=np.float32
    )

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


def _same_distribution(ours, theirs, arguments):
    (ours,), (theirs,) = ours, theirs
    assert (ours.dtype, ours.shape) == (theirs.dtype, theirs.shape)
    spread = theirs.std(0)
    assert (np.abs(ours.mean(0) - theirs.mean(0)) <= 0.1 * spread).all()
    np.testing.assert_allclose(ours.std(0), spread, rtol=0.1)


@cases("StatelessParameterizedTruncatedNormal", compare=_same_distribution)
def parameterized(op, rng):
    low, high = f32([-1, 5, -np.inf, 90]), f32([2, 9, 0, np.inf])
    yield operands(op, i32([8000, 4]), i32([1, 2]), f32(1), f32(2), low, high)
    yield operands(op, i32([2]), i32([1, 2]), f32(0), f32(-1), f32(0), f32(1))


def same_moments(ours, theirs, arguments):
    (ours,), (theirs,) = ours, theirs
    assert (ours.dtype, ours.shape) == (theirs.dtype, theirs.shape)
    for moment in (np.mean, np.std):
        np.testing.assert_allclose(moment(ours, 0), moment(theirs, 0), rtol=0.08)


@cases("StatelessRandomGammaV2", "StatelessRandomGammaV3", compare=same_moments)
@cases("StatelessRandomPoisson", "StatelessRandomBinomial", compare=same_moments)
def draws_by_rejection(op, rng):
    state, parameter = dict(seed=i32([1, 2])), f32([0.7, 40])
    if op.endswith("V3"):
        state = dict(key=np.uint64([1]), counter=np.uint64([2, 3]), alg=i32(1))
    named = {
        "StatelessRandomPoisson": dict(lam=parameter, dtype=np.int32),
        "StatelessRandomBinomial": dict(counts=f32([5, 90]), probs=f32([0.3, 0.6])),
    }
    yield dict(shape=i32([9000, 2]), **state, **named.get(op, dict(alpha=parameter)))

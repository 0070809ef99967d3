"""Stateless random ops: those that both libraries share, and the shuffle and rounding."""

import math
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from tfbridge.kernels.common.expectations import expect, shown
from tfbridge.kernels.common.operands import DType, Ints, finite_range
from tfbridge.kernels.common.philox import uniform_in
from tfbridge.kernels.common.stateless import register_stateless_ops
from tfbridge.kernels.jax.random.philox import JaxPhilox
from tfbridge.kernels.jax_registry import kernel

_FLOAT64 = np.dtype(np.float64)


def sample_grid(dims: Ints, parameter: jax.Array) -> tuple[int, int]:
    """How many samples a result of that shape has for each of how many parameters."""
    leading = len(dims) - parameter.ndim
    expect(
        leading >= 0 and dims[leading:] == parameter.shape,
        f"has parameters of shape {shown(parameter.shape)}, which {shown(dims)} does not end with",
    )
    return math.prod(dims[:leading]), parameter.size


register_stateless_ops(kernel, JaxPhilox, jax.vmap(partial(jnp.searchsorted, side="right")))


@kernel("StatelessShuffle")
def shuffle(x: jax.Array, key: jax.Array, counter: jax.Array, alg: jax.Array) -> jax.Array:
    """Fisher and Yates's shuffle of the first axis."""
    generator = JaxPhilox.from_state(key, counter, alg)
    if x.ndim == 0 or x.shape[0] <= 1:
        return x
    order = jnp.arange(x.shape[0], dtype=jnp.uint32)
    partners = order + generator.bits(order.shape, order.dtype) % (order[::-1] + 1)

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
    given = JaxPhilox.from_state(key, counter, alg)
    generator, flat = JaxPhilox(given.low, jnp.uint64(0), given.key), x.ravel()
    lanes, places = 32 // x.dtype.itemsize, jnp.arange(x.size)
    vectors = x.size // lanes if Tout == np.int32 and x.dtype.itemsize >= 4 else 0
    is_in_vector = places < vectors * lanes
    least, most = finite_range(Tout)
    wide = flat.astype(_FLOAT64)
    is_fraction = (lax.floor(wide) < wide) & (wide > least) & (wide < most)
    alone = vectors + jnp.cumsum(is_fraction & ~is_in_vector) - 1
    blocks = generator.blocks(jnp.where(is_in_vector, places // lanes, alone))
    numbers = uniform_in(blocks, x.dtype)
    u = numbers[places, jnp.where(is_in_vector, places % numbers.shape[1], 0)]
    upwards = jnp.where(is_in_vector, flat + (1 - u), flat + 1 - u)
    rounded = lax.floor(jnp.where(flat < 0, flat + u, upwards))
    return jnp.where(is_fraction, rounded, flat).reshape(x.shape).astype(Tout)

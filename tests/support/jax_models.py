"""Small JAX functions with their inputs, which between them use every family of StableHLO ops."""

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

_generator = np.random.default_rng(0)


def normal(*shape):
    return _generator.standard_normal(shape).astype(np.float32)


def mlp(x, w):
    hidden = jax.nn.gelu(x @ w, approximate=False)
    return jax.nn.log_softmax(hidden), hidden.argmax(-1), *lax.top_k(hidden, 2), jnp.round(x)


def cnn(x, k):
    layout = ("NHWC", "HWIO", "NHWC")
    y = jax.nn.relu(lax.conv_general_dilated(x, k, (2, 2), "SAME", dimension_numbers=layout))
    window = (1, 2, 2, 1), (1, 2, 2, 1)
    return (
        lax.reduce_window(y, -np.inf, lax.max, *window, "SAME"),
        lax.reduce_window(y, 0.0, lax.add, *window, "VALID") / 4,
        lax.reduce_window(y, np.inf, lax.min, (1, 3, 1, 2), (1, 2, 1, 1), "SAME"),
        lax.conv_transpose(x, k, (2, 2), "SAME"),
        lax.conv_transpose(x, k, (2, 3), "VALID"),
        lax.conv_general_dilated(x, k, (1, 2), ((2, -1), (0, 3)), (2, 1), (1, 2), layout),
        lax.conv_general_dilated(x, k[:, :, :1], (1, 1), "SAME", None, None, layout, 2),
        lax.conv(x[0], k[0, :, :, :].transpose(1, 0, 2).repeat(3, 1)[:, :7, :1], (1,), "SAME"),
    )


def attention(tokens, table):
    x = table[tokens]
    scores = jnp.einsum("bqd,bkd->bqk", x, x)
    scores = jnp.where(jnp.tril(jnp.ones((3, 3), bool)), scores, -1e9)
    y = jax.nn.standardize(jax.nn.softmax(scores) @ x)
    return y, jnp.take_along_axis(x, tokens[..., None] % 4, 2), jnp.cumsum(x, 1)


def recurrent(xs, w):
    def step(state, x):
        state = lax.cond(x[0] > 0, jnp.tanh, jax.nn.sigmoid, state @ w + x)
        return state, state * 2

    return lax.scan(step, jnp.zeros(3), xs)


def indexed(x, places):
    windows = jax.vmap(lambda start: lax.dynamic_slice(x, (start, start), (2, 3)))(places)
    return (
        windows,
        x.at[places].add(x[:3]),
        x.at[:, places[:2]].set(1.0),
        jax.vmap(lambda row, place: row.at[place].max(0.5))(x[:3], places),
        lax.dynamic_update_slice(x, x[:2, :2], (places[2], places[1])),
        lax.pad(x, 2.0, ((1, -1, 1), (-2, 0, 0)))[::-1],
    )


def integers(x, y):
    shifts = lax.shift_right_logical(x, y), lax.shift_right_arithmetic(x, y), x << y
    return *shifts, x // y, x % y, lax.div(x, y), ~x, (x > 0) ^ (y > 2), jnp.clip(x, -2, 3)


def searches(x):
    return *lax.approx_max_k(x, 2), *lax.approx_min_k(x, 3, reduction_dimension=0)


def volumes(x, k):
    """Groups in three dimensions, and windows that fit nowhere."""
    return (
        lax.conv_general_dilated(x, k, (1, 2, 1), "SAME", feature_group_count=2),
        lax.conv(x[:, :2, :1], k, (1, 1, 1), "VALID"),
        lax.reduce_window(x, -np.inf, lax.max, (1, 6, 1, 1, 1), (1,) * 5, "VALID"),
    )


def unsigned(x, start):
    """TensorFlow has few kernels for these types, and `start` does not fit in int32."""
    image = x[None, None].astype(np.uint8)
    return (
        lax.neg(x),
        x @ x.T,
        lax.conv(image, image[..., :2, :2], (1, 1), "SAME"),
        lax.dynamic_slice(x, (start, start), (1, 2)),
        lax.clamp(x > 40, x % 2 == 0, x > 5),
    )


MODELS = {
    mlp: (normal(2, 3), normal(3, 5)),
    cnn: (normal(2, 7, 7, 2), normal(3, 3, 2, 4)),
    attention: (np.int32([[0, 4, 9], [1, 2, -1]]), normal(5, 4)),
    recurrent: (normal(4, 3), normal(3, 3)),
    indexed: (normal(4, 5), np.int32([1, 2, 7])),
    integers: (np.int32([-7, 7, -8, 100]), np.int32([2, -3, 40, 5])),
    searches: (normal(4, 5),),
    volumes: (normal(1, 4, 3, 3, 2), normal(6, 2, 2, 2, 1)),
    unsigned: (np.uint32([[1, 2, 200], [6, 50, 2**31]]), np.uint32(2**31 + 1)),
}


def exported(function):
    return jax.export.export(jax.jit(function))(*MODELS[function])


def assert_answers(function, call):
    """`call` takes `input0`, `input1`, ... and returns `output0`, `output1`, ..."""
    arguments = MODELS[function]
    outputs = call(**{f"input{n}": each for n, each in enumerate(arguments)})
    for n, expected in enumerate(jax.jit(function)(*arguments)):
        np.testing.assert_allclose(outputs[f"output{n}"], expected, 1e-4, 1e-5, strict=True)

"""TensorFlow's fused LSTM and GRU cells."""

import jax
import jax.numpy as jnp
from jax import lax

from tfbridge.legalize.kernel_registry import check, kernel
from tfbridge.legalize.kernels.expectations import expect_rank, expect_shape
from tfbridge.legalize.kernels.precision import product, widened

Arrays = tuple[jax.Array, ...]


def _gates(x: jax.Array, h: jax.Array, w: jax.Array, b: jax.Array, count: int) -> list[jax.Array]:
    expect_rank(x, 2, "an input")
    expect_rank(h, 2, "a state")
    expect_shape(w, (x.shape[1] + h.shape[1], count * h.shape[1]), "weights")
    expect_shape(b, w.shape[1:], "a bias")
    return jnp.split(product(widened(jnp.hstack([x, h])), widened(w)) + b, count, axis=1)


def _lstm_step(
    x: jax.Array,
    state: Arrays,
    weights: Arrays,
    order: str,
    forget_bias: float,
    cell_clip: float,
    use_peephole: bool,
) -> Arrays:
    (previous, h), (w, *peepholes, b) = state, weights
    expect_shape(previous, h.shape, "a cell state")
    gates = dict(zip(order, _gates(x, h, w, b, 4), strict=True))

    def gate(name: str, cell: jax.Array, bias: float = 0) -> jax.Array:
        peek = cell * peepholes["ifo".index(name)] if use_peephole else 0
        return jax.nn.sigmoid(gates[name] + bias + peek)

    i, f, candidate = gate("i", previous), gate("f", previous, forget_bias), jnp.tanh(gates["c"])
    cell = candidate * i + previous * f
    if cell_clip > 0:
        cell = jnp.clip(cell, -cell_clip, cell_clip)
    o, squashed = gate("o", cell), jnp.tanh(cell)
    return tuple(
        each.astype(x.dtype) for each in (i, cell, f, o, candidate, squashed, squashed * o)
    )


@kernel("LSTMBlockCell")
def lstm_cell(
    x: jax.Array,
    cell: jax.Array,
    h: jax.Array,
    *weights: jax.Array,
    forget_bias: float,
    cell_clip: float,
    use_peephole: bool,
) -> Arrays:
    return _lstm_step(x, (cell, h), weights, "icfo", forget_bias, cell_clip, use_peephole)


def _register_block_lstm(op_type: str, gate_order: str) -> None:
    @kernel(op_type)
    def block_lstm(
        length: jax.Array,
        xs: jax.Array,
        cell: jax.Array,
        h: jax.Array,
        *weights: jax.Array,
        cell_clip: float,
        use_peephole: bool,
        forget_bias: float = 0,
    ) -> Arrays:
        """From step `length` on, every result is 0."""
        expect_rank(length, 0, "a length")
        expect_rank(xs, 3, "an input")
        steps = xs.shape[0]
        check((length >= 0) & (length <= steps), f"got the length {{}} for {steps} steps", length)

        def step(state: Arrays, x: jax.Array) -> tuple[Arrays, Arrays]:
            results = _lstm_step(
                x, state, weights, gate_order, forget_bias, cell_clip, use_peephole
            )
            return (results[1], results[-1]), results

        start: Arrays = cell, h
        is_live = jnp.arange(steps)[:, None, None] < length
        return tuple(jnp.where(is_live, each, 0) for each in lax.scan(step, start, xs)[1])


_register_block_lstm("BlockLSTM", "icfo")
_register_block_lstm("BlockLSTMV2", "ifco")


@kernel("GRUBlockCell")
def gru_cell(
    x: jax.Array, h: jax.Array, w_ru: jax.Array, w_c: jax.Array, b_ru: jax.Array, b_c: jax.Array
) -> Arrays:
    reset, update = map(jax.nn.sigmoid, _gates(x, h, w_ru, b_ru, 2))
    candidate = jnp.tanh(*_gates(x, h * reset, w_c, b_c, 1))
    return reset, update, candidate, update * (h - candidate) + candidate

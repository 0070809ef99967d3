"""TensorFlow's fused LSTM and GRU cells."""

from collections.abc import Sequence
from functools import partial
from typing import NotRequired, TypedDict, Unpack

import jax
import jax.numpy as jnp
from jax import lax

from tfbridge.kernels.common.expectations import expect_rank, expect_shape
from tfbridge.kernels.common.operands import widened
from tfbridge.kernels.jax.operands import Arrays
from tfbridge.kernels.jax.precision import product
from tfbridge.kernels.jax_registry import check, kernel


class _Lstm(TypedDict):
    """The attributes of an LSTM cell."""

    cell_clip: float
    use_peephole: bool
    forget_bias: NotRequired[float]


def _gates(x: jax.Array, h: jax.Array, w: jax.Array, b: jax.Array, count: int) -> list[jax.Array]:
    expect_rank(x, 2, "an input")
    expect_rank(h, 2, "a state")
    expect_shape(w, (x.shape[1] + h.shape[1], count * h.shape[1]), "weights")
    expect_shape(b, w.shape[1:], "a bias")
    return jnp.split(product(widened(jnp.hstack([x, h])), widened(w)) + b, count, axis=1)


def _lstm_step(x: jax.Array, state: Arrays, weights: Arrays, order: str, lstm: _Lstm) -> Arrays:
    (previous, h), (w, *peepholes, b) = state, weights
    expect_shape(previous, h.shape, "a cell state")
    gates = dict(zip(order, _gates(x, h, w, b, 4), strict=True))

    def gate(name: str, cell: jax.Array, bias: float = 0) -> jax.Array:
        peek = cell * peepholes["ifo".index(name)] if lstm["use_peephole"] else 0
        return jax.nn.sigmoid(gates[name] + bias + peek)

    i, f = gate("i", previous), gate("f", previous, lstm.get("forget_bias", 0))
    candidate = jnp.tanh(gates["c"])
    cell = candidate * i + previous * f
    if (limit := lstm["cell_clip"]) > 0:
        cell = jnp.where(jnp.abs(cell) > limit, jnp.sign(cell) * limit, cell)
    o, squashed = gate("o", cell), jnp.tanh(cell)
    return tuple(
        each.astype(x.dtype) for each in (i, cell, f, o, candidate, squashed, squashed * o)
    )


@kernel("LSTMBlockCell")
def lstm_cell(
    x: jax.Array, cell: jax.Array, h: jax.Array, *weights: jax.Array, **lstm: Unpack[_Lstm]
) -> Arrays:
    return _lstm_step(x, (cell, h), weights, "icfo", lstm)


def _live_steps(xs: jax.Array, length: jax.Array) -> jax.Array:
    expect_rank(length, 0, "a length")
    expect_rank(xs, 3, "an input")
    steps = xs.shape[0]
    check((length >= 0) & (length <= steps), f"got the length {{}} for {steps} steps", length)
    return jnp.arange(steps)[:, None, None] < length


def _block_lstm(
    order: str, length: jax.Array, xs: jax.Array, *rest: jax.Array, **lstm: Unpack[_Lstm]
) -> Arrays:
    """`rest` is the cell, the output and the weights. From step `length` on, every result is 0."""
    is_live, start, weights = _live_steps(xs, length), rest[:2], rest[2:]

    def step(state: Arrays, x: jax.Array) -> tuple[Arrays, Arrays]:
        results = _lstm_step(x, state, weights, order, lstm)
        return (results[1], results[-1]), results

    return tuple(jnp.where(is_live, each, 0) for each in lax.scan(step, start, xs)[1])


kernel("BlockLSTM")(partial(_block_lstm, "icfo"))
kernel("BlockLSTMV2")(partial(_block_lstm, "ifco"))


@kernel("GRUBlockCell")
def gru_cell(
    x: jax.Array, h: jax.Array, w_ru: jax.Array, w_c: jax.Array, b_ru: jax.Array, b_c: jax.Array
) -> Arrays:
    reset, update = map(jax.nn.sigmoid, _gates(x, h, w_ru, b_ru, 2))
    candidate = jnp.tanh(*_gates(x, h * reset, w_c, b_c, 1))
    return reset, update, candidate, update * (h - candidate) + candidate


@kernel("GRUBlockCellGrad")
def gru_cell_grad(
    x: jax.Array, h: jax.Array, w_ru: jax.Array, w_c: jax.Array, *rest: jax.Array
) -> Arrays:
    *_, reset, update, candidate, dh = rest
    at_candidate = dh * (1 - update) * (1 - candidate**2)
    dx, at_product = jnp.split(product(at_candidate, w_c.T), [x.shape[1]], axis=1)
    at_reset = at_product * h * reset * (1 - reset)
    at_gates = jnp.hstack([at_reset, dh * (h - candidate) * update * (1 - update)])
    more_dx, dh_before = jnp.split(product(at_gates, w_ru.T), [x.shape[1]], axis=1)
    return dx + more_dx, dh_before + at_product * reset + dh * update, at_candidate, at_gates


def _lstm_step_back(
    previous: jax.Array, peepholes: Arrays | None, saved: Sequence[jax.Array], order: str
) -> Arrays:
    """The gradients at the cell before, at the gates and at each peephole. Clipping has none."""
    i, cell, f, o, candidate, squashed, d_cell, dh = saved
    peek_i, peek_f, peek_o = peepholes or (0, 0, 0)
    at = {"o": o * (1 - o) * dh * squashed}
    d_cell += (1 - squashed**2) * dh * o + at["o"] * peek_o
    at["c"] = (1 - candidate**2) * d_cell * i
    at["f"] = f * (1 - f) * d_cell * previous
    at["i"] = i * (1 - i) * d_cell * candidate
    seen = at["i"] * previous, at["f"] * previous, at["o"] * cell
    return (
        d_cell * f + at["i"] * peek_i + at["f"] * peek_f,
        jnp.hstack([at[name] for name in order]),
        *(each.sum(0) * (peepholes is not None) for each in seen),
    )


@kernel("LSTMBlockCellGrad")
def lstm_cell_grad(_: jax.Array, cell: jax.Array, *rest: jax.Array, use_peephole: bool) -> Arrays:
    _h, _w, peek_i, peek_f, peek_o, _bias, *saved = rest
    return _lstm_step_back(cell, (peek_i, peek_f, peek_o) if use_peephole else None, saved, "icfo")


def _block_lstm_grad(
    order: str, length: jax.Array, xs: jax.Array, *rest: jax.Array, use_peephole: bool
) -> Arrays:
    """`rest` is the forward op's other operands, its results, and two gradients."""
    (cell, h, w), saved, (hs, *arriving) = rest[:3], rest[7:13], rest[13:]
    peepholes, is_live = rest[3:6] if use_peephole else None, _live_steps(xs, length)

    def step(later: Arrays, given: Arrays) -> tuple[Arrays, Arrays]:
        previous, *known, d_cell, dh = given
        known += d_cell + later[0], dh + later[1]
        d_cell, gates, *at_peepholes = _lstm_step_back(previous, peepholes, known, order)
        dx, dh = jnp.split(product(gates, w.T), [xs.shape[2]], axis=1)
        return (d_cell, dh), (dx, gates, *at_peepholes)

    cells, hs = (jnp.concatenate([a[None], b])[:-1] for a, b in ((cell, saved[1]), (h, hs)))
    given = cells, *(jnp.where(is_live, each, 0) for each in (*saved, *arriving))
    zeros: Arrays = jnp.zeros_like(cell), jnp.zeros_like(h)
    first, stacked = lax.scan(step, zeros, given, reverse=True)
    dxs, gates, *at_peepholes = stacked
    gates = gates.reshape(-1, w.shape[1])
    dw = product(jnp.concatenate([xs, hs], 2).reshape(-1, w.shape[0]).T, gates)
    return dxs, *first, dw, *(each.sum(0) for each in (*at_peepholes, gates))


kernel("BlockLSTMGrad")(partial(_block_lstm_grad, "icfo"))
kernel("BlockLSTMGradV2")(partial(_block_lstm_grad, "ifco"))

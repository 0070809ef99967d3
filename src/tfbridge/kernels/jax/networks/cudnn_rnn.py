"""cuDNN's recurrent networks, so that models exported on a GPU run anywhere.

The parameters are one vector: the matrices of every layer and direction, then all the biases.
Each direction has a matrix for each gate on the input, one for each gate on the state, and
perhaps a projection; and two biases for each gate.
"""

import itertools
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NotRequired, TypedDict, Unpack

import jax
import jax.numpy as jnp
from jax import lax
from jax.nn import sigmoid
from jax.typing import DTypeLike

from tfbridge.dialects.tf import Const, Invalid
from tfbridge.dialects.tf.calling import NotSupported
from tfbridge.kernels.common.expectations import expect_rank, expect_shape
from tfbridge.kernels.common.operands import widened
from tfbridge.kernels.jax.networks.activations import relu
from tfbridge.kernels.jax.operands import Arrays, Pair
from tfbridge.kernels.jax.precision import product
from tfbridge.kernels.jax_registry import check, kernel

Cell = Callable[[jax.Array, jax.Array, jax.Array, jax.Array], Pair]
"""From the input's and the state's share of the gates, h and c, to the next h and c."""

_SEEDS = ["seed", "seed2"]


def _lstm(from_x: jax.Array, from_h: jax.Array, _: jax.Array, c: jax.Array) -> Pair:
    write, keep, candidate, read = jnp.split(from_x + from_h, 4, axis=-1)
    c = sigmoid(keep) * c + sigmoid(write) * jnp.tanh(candidate)
    return sigmoid(read) * jnp.tanh(c), c


def _gru(from_x: jax.Array, from_h: jax.Array, h: jax.Array, c: jax.Array) -> Pair:
    xs, hs = jnp.split(from_x, 3, axis=-1), jnp.split(from_h, 3, axis=-1)
    reset, keep = sigmoid(xs[0] + hs[0]), sigmoid(xs[1] + hs[1])
    return keep * h + (1 - keep) * jnp.tanh(xs[2] + reset * hs[2]), c


_CELLS: dict[str, tuple[int, Cell]] = {
    "gru": (3, _gru),
    "lstm": (4, _lstm),
    "rnn_relu": (1, lambda from_x, from_h, _, c: (relu(from_x + from_h), c)),
    "rnn_tanh": (1, lambda from_x, from_h, _, c: (jnp.tanh(from_x + from_h), c)),
}


class _Kind(TypedDict):
    """The attributes that say what kind of network it is."""

    rnn_mode: str
    input_mode: str
    direction: str
    num_proj: NotRequired[int]


@dataclass(frozen=True)
class _Network:
    """The sizes and the kind of a recurrent network, which lay out its weights."""

    layers: int
    units: int
    inputs: int
    rnn_mode: str
    input_mode: str
    direction: str
    num_proj: int = 0

    def __post_init__(self) -> None:
        may_skip = self.input_mode == "auto_select" and self.inputs == self.units
        if may_skip or self.input_mode == "skip_input":
            raise NotSupported("is not supported with a first layer that skips its input weights")
        if min(self.layers, self.units, self.inputs) < 1:
            raise Invalid("needs at least one layer, one unit and one input")

    @property
    def directions(self) -> int:
        return 2 if self.direction == "bidirectional" else 1

    @property
    def gates(self) -> int:
        return _CELLS[self.rnn_mode][0]

    @property
    def shapes(self) -> tuple[list[tuple[int, ...]], list[tuple[int, ...]]]:
        """Of the matrices, and of the biases."""
        outputs = self.num_proj or self.units
        matrices: list[tuple[int, ...]] = []
        for layer, _ in itertools.product(range(self.layers), range(self.directions)):
            inputs = outputs * self.directions if layer else self.inputs
            matrices += [(self.units, inputs)] * self.gates + [(self.units, outputs)] * self.gates
            matrices += [(outputs, self.units)] if self.num_proj else []
        return matrices, [(self.units,)] * (2 * self.gates * self.layers * self.directions)

    @property
    def size(self) -> int:
        return sum(map(math.prod, itertools.chain(*self.shapes)))

    def unpack(self, params: jax.Array) -> tuple[list[jax.Array], list[jax.Array]]:
        expect_shape(params, (self.size,), "parameters")
        matrices, biases = self.shapes
        pieces = lax.split(params, [math.prod(shape) for shape in matrices + biases])
        arrays = list(map(jnp.reshape, pieces, matrices + biases))
        return arrays[: len(matrices)], arrays[len(matrices) :]

    def run(
        self, xs: jax.Array, h: jax.Array, c: jax.Array, params: jax.Array, is_live: jax.Array
    ) -> Arrays:
        """Time runs along the first axis of `xs`, and layers along the first of `h` and `c`."""
        matrices, biases = map(iter, self.unpack(params))
        states: list[Pair] = []
        for _ in range(self.layers):
            outputs = []
            for direction in range(self.directions):
                weights = [
                    jnp.concatenate(list(itertools.islice(source, self.gates)))
                    for source in (matrices, matrices, biases, biases)
                ]
                weights += [next(matrices)] if self.num_proj else []
                start = h[len(states)], c[len(states)]
                state, ys = self._pass(xs, start, weights, is_live, reverse=direction == 1)
                states.append(state)
                outputs.append(ys)
            xs = jnp.concatenate(outputs, axis=-1)
        return xs, *map(jnp.stack, zip(*states, strict=True))

    def _pass(
        self,
        xs: jax.Array,
        start: Pair,
        weights: Sequence[jax.Array],
        is_live: jax.Array,
        reverse: bool,
    ) -> tuple[Pair, jax.Array]:
        """Past a sequence's end, its state stands still and its output is 0."""
        on_x, on_h, x_bias, h_bias, *projection = weights

        def step(state: Pair, now: Pair) -> tuple[Pair, jax.Array]:
            from_x, live = now
            h, c = _CELLS[self.rnn_mode][1](from_x, product(state[0], on_h.T) + h_bias, *state)
            h = product(h, projection[0].T) if projection else h
            kept = jnp.where(live, h, state[0]), jnp.where(live, c, state[1])
            return kept, jnp.where(live, h, 0)

        return lax.scan(step, start, (product(xs, on_x.T) + x_bias, is_live), reverse=reverse)


@dataclass(frozen=True)
class _Call:
    """The attributes that the forward ops and their gradients share."""

    kind: _Kind
    dropout: float
    time_major: bool
    lengths: jax.Array | None

    def check_lengths(self, xs: jax.Array) -> None:
        expect_rank(xs, 3, "an input")
        if (lengths := self.lengths) is not None:
            steps, batch = self._swap(xs).shape[:2]
            expect_shape(lengths, (batch,), "sequence lengths")
            check((lengths >= 0) & (lengths <= steps), "got the sequence length {}", lengths)

    def _swap(self, x: jax.Array) -> jax.Array:
        return x if self.time_major else x.swapaxes(0, 1)

    def __call__(self, xs: jax.Array, h: jax.Array, c: jax.Array, params: jax.Array) -> Arrays:
        dtype, is_lstm = xs.dtype, self.kind["rnn_mode"] == "lstm"
        c = c if is_lstm else h
        expect_rank(h, 3, "a hidden state")
        expect_rank(c, 3, "a cell state")
        xs, h, c = (self._swap(widened(each)) for each in (xs, h, c))
        (steps, batch, inputs), units = xs.shape, c.shape[2]
        layers = h.shape[0] // (2 if self.kind["direction"] == "bidirectional" else 1)
        network = _Network(layers, units, inputs, **self.kind)
        stacked = layers * network.directions, batch
        expect_shape(h, (*stacked, network.num_proj or units), "a hidden state")
        expect_shape(c, (*stacked, units), "a cell state")
        if self.dropout and layers > 1:
            raise NotSupported("is not supported in training with dropout between its layers")
        lengths = jnp.full(batch, steps) if self.lengths is None else self.lengths
        is_live = jnp.arange(steps)[:, None, None] < lengths[:, None]
        results = network.run(xs, h, c, widened(params), is_live)
        ys, h, c = (self._swap(each).astype(dtype) for each in results)
        return ys, h, c if is_lstm else jnp.zeros((), dtype)


def _register(version: str) -> None:
    @kernel(f"CudnnRNN{version}", ignores=_SEEDS)
    def forward(
        xs: jax.Array,
        h: jax.Array,
        c: jax.Array,
        params: jax.Array,
        lengths: jax.Array | None = None,
        *,
        dropout: float,
        is_training: bool,
        time_major: bool = True,
        **kind: Unpack[_Kind],
    ) -> Arrays:
        """The workspaces are empty, since the gradient runs the network again."""
        call = _Call(kind, dropout if is_training else 0, time_major, lengths)
        call.check_lengths(xs)
        workspaces = jnp.zeros(0, xs.dtype), jnp.zeros(0, jnp.int8)
        return *call(xs, h, c, params), *workspaces[: 2 if version else 1]

    @kernel(f"CudnnRNNBackprop{version}", ignores=_SEEDS)
    def backward(
        *operands: jax.Array, dropout: float, time_major: bool = True, **kind: Unpack[_Kind]
    ) -> Arrays:
        """The operands are the forward op's, its three results, their gradients, and workspaces."""
        lengths = operands[4] if version == "V3" else None
        call = _Call(kind, dropout, time_major, lengths)
        call.check_lengths(operands[0])
        results, pull = jax.vjp(call, *operands[:4])
        d_ys, d_h, d_c = operands[7 if lengths is None else 8 :][:3]
        return tuple(pull((d_ys, d_h, d_c if kind["rnn_mode"] == "lstm" else results[2])))


for _version in ("", "V2", "V3"):
    _register(_version)


@kernel("CudnnRNNParamsSize", ignores=[*_SEEDS, "dropout", "T"])
def params_size(
    layers: Const, units: Const, inputs: Const, *, S: DTypeLike, **kind: Unpack[_Kind]
) -> jax.Array:
    return jnp.asarray(_Network(layers.item(), units.item(), inputs.item(), **kind).size, S)


@kernel("CudnnRNNParamsToCanonical", "CudnnRNNParamsToCanonicalV2", ignores=[*_SEEDS, "dropout"])
def params_to_canonical(
    layers: Const, units: Const, inputs: Const, params: jax.Array, **kind: Unpack[_Kind]
) -> tuple[list[jax.Array], list[jax.Array]]:
    return _Network(layers.item(), units.item(), inputs.item(), **kind).unpack(params)


@kernel("CudnnRNNCanonicalToParams", "CudnnRNNCanonicalToParamsV2", ignores=[*_SEEDS, "dropout"])
def canonical_to_params(
    layers: Const,
    units: Const,
    inputs: Const,
    matrices: Sequence[jax.Array],
    biases: Sequence[jax.Array],
    **kind: Unpack[_Kind],
) -> jax.Array:
    shapes = _Network(layers.item(), units.item(), inputs.item(), **kind).shapes
    for arrays, wanted in zip((matrices, biases), shapes, strict=True):
        if [each.size for each in arrays] != list(map(math.prod, wanted)):
            raise Invalid(f"needs the shapes {wanted}, not {[each.shape for each in arrays]}")
    return jnp.concatenate([each.ravel() for each in (*matrices, *biases)])

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from support.ops import run_op

from tfbridge import Error

GATES = {"lstm": 4, "gru": 3, "rnn_tanh": 1, "rnn_relu": 1}
STEPS, BATCH, INPUTS, UNITS = 4, 3, 2, 5


def sigmoid(x):
    return 1 / (1 + np.exp(-x))


def step(mode, x, h, c, matrices, biases):
    """One example, by the equations in cuDNN's manual."""
    gates = GATES[mode]
    on_x = [matrices[n] @ x + biases[n] for n in range(gates)]
    on_h = [matrices[n] @ h + biases[n] for n in range(gates, 2 * gates)]
    sums = np.add(on_x, on_h)
    if mode == "lstm":
        c = sigmoid(sums[1]) * c + sigmoid(sums[0]) * np.tanh(sums[2])
        return sigmoid(sums[3]) * np.tanh(c), c
    if mode == "gru":
        new = np.tanh(on_x[2] + sigmoid(sums[0]) * on_h[2])
        return (1 - sigmoid(sums[1])) * new + sigmoid(sums[1]) * h, c
    return np.tanh(sums[0]) if mode == "rnn_tanh" else np.maximum(sums[0], 0), c


def network(mode, layers, directions, lengths):
    """Random operands, the canonical weights, and the results that they should give."""
    rng, gates = np.random.default_rng(0), GATES[mode]
    xs = below = rng.normal(size=(STEPS, BATCH, INPUTS))
    start = rng.normal(size=(2, layers * directions, BATCH, UNITS))
    (h, c), all_matrices, all_biases = start.copy(), [], []
    for layer in range(layers):
        ys = np.zeros((STEPS, BATCH, directions, UNITS))
        for direction in range(directions):
            widths = [below.shape[2]] * gates + [UNITS] * gates
            matrices = [rng.normal(size=(UNITS, width)) for width in widths]
            biases = list(rng.normal(size=(2 * gates, UNITS)))
            all_matrices += matrices
            all_biases += biases
            for example, length in enumerate(lengths):
                at = layer * directions + direction, example
                for t in range(length)[:: -1 if direction else 1]:
                    h[at], c[at] = step(mode, below[t, example], h[at], c[at], matrices, biases)
                    ys[t, example, direction] = h[at]
        below = ys.reshape(STEPS, BATCH, -1)
    params = np.concatenate([each.ravel() for each in all_matrices + all_biases])
    return (xs, *start, params), (all_matrices, all_biases), (below, h, c)


@pytest.mark.parametrize("mode", GATES)
def test_one_layer(mode):
    operands, _, (ys, h, _) = network(mode, 1, 1, [STEPS] * BATCH)
    results = run_op("CudnnRNN", *operands, rnn_mode=mode)
    assert_allclose(results[0], ys)
    assert_allclose(results[1], h)


@pytest.mark.parametrize("time_major", [True, False])
def test_two_layers_both_ways_with_lengths(time_major):
    def arranged(x):
        return x if time_major else x.swapaxes(0, 1)

    lengths = np.int32([4, 1, 3])
    (*operands, params), _, wanted = network("lstm", 2, 2, lengths)
    attributes = {"direction": "bidirectional", "time_major": time_major}
    results = run_op("CudnnRNNV3", *map(arranged, operands), params, lengths, **attributes)
    for result, expected in zip(results[:3], wanted, strict=True):
        assert_allclose(result, arranged(expected))


def test_a_length_past_the_input_is_an_error():
    operands, _, _ = network("gru", 1, 1, [])
    with pytest.raises(Error, match="sequence length 5"):
        run_op("CudnnRNNV3", *operands, np.int32([1, 5, 2]), rnn_mode="gru")


def test_parameters_convert_both_ways():
    (*_, params), (matrices, biases), _ = network("gru", 2, 2, [])
    sizes, attributes = (
        np.int32([2, UNITS, INPUTS]),
        {"rnn_mode": "gru", "direction": "bidirectional"},
    )
    assert (
        run_op("CudnnRNNParamsSize", *sizes, T=np.float32, S=np.int32, **attributes) == params.size
    )
    packed = run_op("CudnnRNNCanonicalToParams", *sizes, matrices, biases, **attributes)
    assert_array_equal(packed, params)
    unpacked = run_op("CudnnRNNParamsToCanonical", *sizes, params, num_params=24, **attributes)
    for got, wanted in zip(unpacked, matrices + biases, strict=True):
        assert_array_equal(got, wanted)


def test_the_gradient_agrees_with_a_finite_difference():
    operands, _, results = network("lstm", 1, 1, [STEPS] * BATCH)
    gradients = run_op(
        "CudnnRNNBackprop", *operands, *results, *map(np.ones_like, results), np.zeros(0)
    )
    nudged = run_op("CudnnRNN", *(each + 1e-7 for each in operands))
    change = sum((new - old).sum() for new, old in zip(nudged[:3], results, strict=True))
    assert_allclose(sum(each.sum() for each in gradients), change / 1e-7, rtol=1e-4)

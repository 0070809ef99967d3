"""The NumPy layers agree with the JAX kernels."""

import numpy as np
import pytest
from support.host import run_host_op
from support.ops import run_op

RNG = np.random.default_rng(0)
X = np.float32([[-100, -1, 0], [0.5, 3, 100]])
IMAGES = RNG.integers(0, 256, (2, 5, 7, 3), np.uint8)
ALIGNMENTS = [{}, {"align_corners": True}, {"half_pixel_centers": True}]


@pytest.mark.parametrize(
    ("name", "operands", "attributes"),
    [
        *((name, [X], {}) for name in ("Sigmoid", "Softplus", "Softsign", "Elu")),
        *((name, [X], {}) for name in ("Softmax", "LogSoftmax")),
        *((name, [X, X[0]], {}) for name in ("DivNoNan", "MulNoNan", "BiasAdd")),
        ("MatMul", [X, X], {"transpose_a": True}),
        ("BatchMatMulV2", [X[None], X], {"adj_y": True}),
        *(
            (name, [IMAGES, np.int32([8, 3])], alignment)
            for name in ("ResizeBilinear", "ResizeNearestNeighbor")
            for alignment in ALIGNMENTS
        ),
    ],
)
def test_same_results(name, operands, attributes):
    ours, theirs = (run(name, *operands, **attributes) for run in (run_host_op, run_op))
    np.testing.assert_allclose(ours, theirs, rtol=1e-5, atol=1e-6, strict=True)


def test_greedy_decoding_joins_sequences_of_any_length():
    logits = np.eye(3, dtype="f")[[[0, 1], [1, 2], [0, 2]]]
    indices, labels, shape, _ = run_host_op("CTCGreedyDecoder", logits, np.int32([3, 3]))
    assert indices.tolist() == [[0, 0], [0, 1], [0, 2], [1, 0]]
    assert labels.tolist() == [0, 1, 0, 1] and shape.tolist() == [2, 3]

import numpy as np
from numpy.testing import assert_allclose
from support.host import run_host_op


def test_eigenvalues_rise_in_size_and_keep_their_vectors():
    x = np.float32([[5, 0, 0], [0, 0, -2], [1, 2, 0]])
    values, vectors = run_host_op("Eig", x, Tout=np.complex64)
    assert_allclose(np.abs(values), [2, 2, 5], 1e-6)
    assert_allclose(x @ vectors, vectors * values, atol=1e-5)


def test_a_square_root_is_real_or_nan():
    roots = run_host_op("MatrixSquareRoot", np.float32([[[1, 4], [0, 1]], [[-1, 0], [0, 1]]]))
    assert_allclose(roots, [[[1, 2], [0, 1]], np.full((2, 2), np.nan)], atol=1e-6)

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.test_util import check_grads
from numpy.testing import assert_allclose
from support.ops import run_op

from tfbridge import Error
from tfbridge.kernels.jax.matrices import linear_algebra
from tfbridge.kernels.tracing import kernel_settings


def matrix(rows, columns, dtype=np.float64):
    real, imaginary = np.random.default_rng(rows).normal(size=(2, rows, columns))
    return (real + 1j * imaginary if np.dtype(dtype).kind == "c" else real).astype(dtype)


def assert_unitary(q):
    assert_allclose(q.conj().T @ q, np.eye(q.shape[1]), atol=1e-12)


HARD = {
    "complex": matrix(7, 7, np.complex128),
    "rank two": matrix(7, 2) @ matrix(2, 7),
    "zero": np.zeros((7, 7)),
    "huge": matrix(7, 7) * 1e200,
    "repeated values": np.ones((7, 7)) + np.eye(7),
}


@pytest.mark.parametrize("name", HARD)
def test_factors_multiply_back(name):
    a = HARD[name]
    close = {"atol": 1e-12 * np.abs(a).max()}
    q, r = run_op("Qr", a)
    assert_allclose(q @ r, a, **close)
    values, u, v = run_op("Svd", a[:5], full_matrices=True)
    assert_allclose(values, np.linalg.svdvals(a[:5]), **close)
    assert_allclose(u * values @ v[:, :5].conj().T, a[:5], **close)
    hermitian = a + a.conj().T
    values, vectors = run_op("SelfAdjointEigV2", np.tril(hermitian))
    assert_allclose(values, np.linalg.eigvalsh(hermitian), **close)
    assert_allclose(hermitian @ vectors, vectors * values, **close)
    for each in (q, u, v, vectors):
        assert_unitary(each)


def test_xla_eigenvalues_can_read_the_upper_triangle():
    a = np.float32([[2, 1], [99, 2]])
    values, _ = run_op("XlaSelfAdjointEig", a, lower=False, max_iter=15, epsilon=1e-5)
    assert_allclose(values, [1, 3], rtol=1e-6)


def test_a_singular_matrix_is_an_error():
    with pytest.raises(Error, match="has no inverse"):
        run_op("MatrixInverse", np.float32([[1, 2], [2, 4]]))


def test_a_perturbed_solve_points_along_the_null_vector():
    diagonals, b = np.float64([[1, 0], [1, 1], [0, 1]]), np.float64([[1], [2]])
    x = run_op("TridiagonalSolve", diagonals, b, perturb_singular=True)
    assert_allclose(x / x[1], [[-1], [1]])


DIFFERENTIABLE = {
    "inverse": lambda a: linear_algebra.inverse(a[:3], adjoint=True),
    "determinant": lambda a: linear_algebra.determinant(a[:3]),
    "qr": lambda a: linear_algebra.qr(a, full_matrices=False),
    "eigh": lambda a: linear_algebra.self_adjoint_eig(a[:3], compute_v=True),
    "svd": lambda a: linear_algebra.svd(a, compute_uv=True, full_matrices=False),
}


@pytest.mark.parametrize("name", DIFFERENTIABLE)
def test_gradients_agree_with_finite_differences(name):
    with kernel_settings():
        check_grads(jax.jit(DIFFERENTIABLE[name]), [jnp.asarray(matrix(4, 3))], 1, ["rev"])

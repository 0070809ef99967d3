"""The eigenvectors and square roots of general matrices, which XLA lacks."""

import warnings

import numpy as np

from tfbridge.dialects.tf.dimensions import check_least_rank
from tfbridge.ir import Array
from tfbridge.kernels.common.expectations import expect
from tfbridge.kernels.numpy_registry import numpy_kernel


def _expect_finite_squares(x: Array) -> None:
    check_least_rank(x.shape, "the input", 2)
    expect(x.shape[-1] == x.shape[-2], "needs square matrices")
    expect(np.isfinite(x).all(), "needs finite matrices")


@numpy_kernel("Eig")
def eigenvectors(x: Array, *, compute_v: bool, Tout: np.dtype[np.generic]) -> tuple[Array, Array]:
    """The order of the values, and the phase of each vector, may not be TensorFlow's."""
    _expect_finite_squares(x)
    values, vectors = np.linalg.eig(x)
    order = np.argsort(np.abs(values), kind="stable")
    vectors = np.take_along_axis(vectors, order[..., None, :], -1) if compute_v else np.zeros(0)
    return np.take_along_axis(values, order, -1).astype(Tout), vectors.astype(Tout)


@numpy_kernel("MatrixSquareRoot")
def square_root(x: Array) -> Array:
    """The principal root. Where that of a real matrix is not real, it is all NaN."""
    from scipy.linalg import sqrtm  # It is slow to import.

    _expect_finite_squares(x)
    roots = np.empty_like(x)
    for index in np.ndindex(x.shape[:-2]) if x.size else ():
        with warnings.catch_warnings(action="ignore"):  # Of singular matrices.
            root = sqrtm(x[index].astype(np.result_type(x, np.float64)))
        roots[index] = root if np.iscomplexobj(x) or not np.iscomplexobj(root) else np.nan
    return roots

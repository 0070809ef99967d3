"""The eigenvectors of general matrices, which XLA lacks."""

import numpy as np

from tfbridge.dialects.tf.dimensions import check_least_rank
from tfbridge.ir import Array
from tfbridge.runtime.host.kernels.operands import expect
from tfbridge.runtime.host.registry import host_kernel


@host_kernel("Eig")
def eigenvectors(x: Array, *, compute_v: bool, Tout: np.dtype[np.generic]) -> tuple[Array, Array]:
    """The order of the values, and the phase of each vector, may not be TensorFlow's."""
    check_least_rank(x.shape, "the input", 2)
    expect(x.shape[-1] == x.shape[-2], "needs square matrices")
    expect(np.isfinite(x).all(), "needs finite matrices")
    values, vectors = np.linalg.eig(x)
    order = np.argsort(np.abs(values), kind="stable")
    vectors = np.take_along_axis(vectors, order[..., None, :], -1) if compute_v else np.zeros(0)
    return np.take_along_axis(values, order, -1).astype(Tout), vectors.astype(Tout)

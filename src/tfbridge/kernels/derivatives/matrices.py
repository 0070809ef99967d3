"""Derivatives of linear algebra."""

from typing import Any

import jax
import jax.numpy as jnp
from jax import lax

from tfbridge.dialects.tf.calling import Const
from tfbridge.kernels.derivatives.registry import (
    Gradients,
    kernel_of,
    partial_gradient,
    pullback,
    surrogate,
)
from tfbridge.kernels.jax.operands import Arrays

partial_gradient("MatrixDiagPartV3", "MatrixDiagV3", operands=1)
partial_gradient("MatrixSolveLs", operands=2)


@surrogate("Cholesky")
def cholesky(a: jax.Array) -> Any:
    """The gradient is shared between the triangles, although only the lower one is read."""
    fixed = lax.stop_gradient(a)
    change = a - fixed
    return kernel_of("Cholesky")(fixed + (change + change.mT.conj()) / 2)


@surrogate("MatrixDeterminant")
def determinant(a: jax.Array) -> Any:
    """JAX's own has the cofactors of a singular matrix too."""
    return jnp.linalg.det(a)


@pullback("LogMatrixDeterminant")
def log_determinant(gradients: Arrays, _: Arrays, a: jax.Array) -> Gradients:
    """By the pseudo-inverse. The sign has no gradient."""
    inverse = jnp.linalg.pinv(a, rtol=jnp.finfo(a.dtype).eps * a.shape[-1])
    return (gradients[1][..., None, None] * inverse.mT,)


@surrogate("MatrixSetDiagV2")
def set_diagonals(x: jax.Array, diagonals: jax.Array, k: Const) -> Any:
    """The gradients of the second versions align short diagonals as the third do by default."""
    return kernel_of("MatrixSetDiagV3")(x, diagonals, k, align="RIGHT_LEFT")


@surrogate("MatrixDiagPartV2")
def diagonals(x: jax.Array, k: Const, padding: jax.Array) -> Any:
    return kernel_of("MatrixDiagPartV3")(x, k, lax.stop_gradient(padding), align="RIGHT_LEFT")


@surrogate("MatrixDiagV2")
def from_diagonals(diagonals: jax.Array, k: Const, rows: Const, columns: Const, _: Any) -> Any:
    return kernel_of("MatrixDiagV3")(diagonals, k, rows, columns, align="RIGHT_LEFT")

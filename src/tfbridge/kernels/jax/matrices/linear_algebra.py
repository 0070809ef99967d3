"""Decompositions, solves and determinants of batches of matrices."""

from collections.abc import Callable
from functools import partial
from typing import TypeVar

import jax
import jax.numpy as jnp
from jax import lax
from jax.typing import DTypeLike

from tfbridge.dialects.tf import Invalid
from tfbridge.kernels.common.expectations import (
    common_shape,
    expect_least_rank,
    expect_rank,
    expect_shape,
)
from tfbridge.kernels.common.operands import widened
from tfbridge.kernels.jax.matrices import factoring
from tfbridge.kernels.jax.matrices.factoring import nonzero
from tfbridge.kernels.jax.operands import Pair, Triple
from tfbridge.kernels.jax.precision import adjoint_of, product
from tfbridge.kernels.jax_registry import check, kernel

T = TypeVar("T")


def _each_matrix(function: Callable[[jax.Array], T], matrices: jax.Array) -> T:
    for _ in matrices.shape[:-2]:
        function = jax.vmap(function)
    return function(widened(matrices))


def _expect_square(a: jax.Array) -> None:
    if a.ndim < 2 or a.shape[-1] != a.shape[-2]:
        raise Invalid(f"needs square matrices, not the shape {list(a.shape)}")


def _expect_right_side(a: jax.Array, b: jax.Array) -> None:
    expect_least_rank(b, 2, "a right-hand side")
    expect_shape(b, (*a.shape[:-1], b.shape[-1]), "a right-hand side")


def _identities(a: jax.Array, rows: int, columns: int) -> jax.Array:
    return jnp.broadcast_to(jnp.eye(rows, columns, dtype=a.dtype), (*a.shape[:-2], rows, columns))


def _hermitian(a: jax.Array) -> jax.Array:
    """From the lower triangle alone."""
    below = jnp.tril(a, -1)
    return jnp.where(jnp.eye(a.shape[-1], dtype=bool), jnp.real(a), below + adjoint_of(below))


@kernel("Cholesky")
def cholesky(a: jax.Array) -> jax.Array:
    """Reads the lower triangle. A matrix that is not positive definite gives NaN."""
    _expect_square(a)
    if a.size == 0:
        return a
    factor = lax.linalg.cholesky(_hermitian(widened(a)), symmetrize_input=False)
    succeeded = jnp.all(jnp.real(jnp.linalg.diagonal(factor)) > 0, axis=-1)[..., None, None]
    return jnp.tril(jnp.where(succeeded, factor, jnp.nan)).astype(a.dtype)


@kernel("MatrixTriangularSolve")
def triangular_solve(a: jax.Array, b: jax.Array, *, lower: bool, adjoint: bool) -> jax.Array:
    _expect_square(a)
    expect_least_rank(b, 2, "a right-hand side")
    batch = common_shape(a.shape[:-2], b.shape[:-2])
    a, b = (jnp.broadcast_to(each, batch + each.shape[-2:]) for each in (a, b))
    _expect_right_side(a, b)
    if b.size == 0:
        return b
    # TensorFlow solves in bfloat16 only through XLA, which does not widen it.
    wide = (a, b) if a.dtype == jnp.bfloat16 else (widened(a), widened(b))
    return lax.linalg.triangular_solve(
        *wide,
        left_side=True,
        lower=lower,
        transpose_a=adjoint,
        conjugate_a=adjoint,
    ).astype(b.dtype)


def _invertible_lu(a: jax.Array) -> Pair:
    factors, order, _ = _each_matrix(factoring.lu, a)
    check(jnp.linalg.diagonal(factors) != 0, "got a matrix that has no inverse")
    return factors, order


@kernel("Lu")
def lu(a: jax.Array, *, output_idx_type: DTypeLike) -> Pair:
    _expect_square(a)
    factors, order = _invertible_lu(a) if a.size != 0 else (a, jnp.zeros(a.shape[:-1]))
    return factors.astype(a.dtype), order.astype(output_idx_type)


@kernel("MatrixSolve")
def solve(a: jax.Array, b: jax.Array, *, adjoint: bool) -> jax.Array:
    _expect_square(a)
    _expect_right_side(a, b)
    if b.size == 0:
        return b
    factors, order = _invertible_lu(adjoint_of(a) if adjoint else a)
    x = jnp.take_along_axis(widened(b), order[..., None], axis=-2)
    x = lax.linalg.triangular_solve(factors, x, left_side=True, lower=True, unit_diagonal=True)
    return lax.linalg.triangular_solve(factors, x, left_side=True, lower=False).astype(b.dtype)


@kernel("MatrixInverse")
def inverse(a: jax.Array, *, adjoint: bool) -> jax.Array:
    _expect_square(a)
    return solve(a, _identities(a, *a.shape[-2:]), adjoint=adjoint)


@kernel("MatrixSolveLs")
def least_squares(a: jax.Array, b: jax.Array, regularizer: jax.Array, *, fast: bool) -> jax.Array:
    """Only the `fast` way, by the normal equations, heeds the regularizer."""
    expect_least_rank(a, 2, "matrices")
    _expect_right_side(a, b)
    expect_rank(regularizer, 0, "a regularizer")
    check(regularizer >= 0, "got a negative regularizer")
    rows, columns = a.shape[-2:]
    if a.size == 0 or b.size == 0:
        return jnp.zeros((*a.shape[:-2], columns, b.shape[-1]), a.dtype)
    if not fast:
        values, u, v = _each_matrix(partial(factoring.svd, full=False), a)
        cutoff = jnp.finfo(values.dtype).eps * min(rows, columns) * values[..., :1]
        inverted = jnp.where(values > cutoff, 1 / nonzero(values), 0)
        return product(v, inverted[..., None] * product(adjoint_of(u), b)).astype(a.dtype)
    tall = a if rows >= columns else adjoint_of(a)
    gram = product(adjoint_of(tall), tall)
    factor = cholesky(gram + regularizer.astype(a.dtype) * _identities(a, *gram.shape[-2:]))
    check(~jnp.isnan(factor), "got a matrix whose rank falls short; regularize, or set fast=False")
    x = product(adjoint_of(a), b) if rows >= columns else b
    for adjoint in (False, True):
        x = triangular_solve(factor, x, lower=True, adjoint=adjoint)
    return x if rows >= columns else product(adjoint_of(a), x)


@kernel("LogMatrixDeterminant")
def log_determinant(a: jax.Array) -> Pair:
    """The sign, and the logarithm of the magnitude."""
    _expect_square(a)
    if a.size == 0:
        return jnp.ones(a.shape[:-2], a.dtype), jnp.zeros(a.shape[:-2], a.dtype)
    factors, _, sign = _each_matrix(factoring.lu, a)
    pivots = jnp.linalg.diagonal(factors)
    signs = pivots / nonzero(jnp.abs(pivots)) if jnp.iscomplexobj(a) else jnp.sign(pivots)
    logarithm = jnp.sum(jnp.log(jnp.abs(pivots)), axis=-1)
    return (sign * jnp.prod(signs, axis=-1)).astype(a.dtype), logarithm.astype(a.dtype)


@kernel("MatrixDeterminant")
def determinant(a: jax.Array) -> jax.Array:
    sign, logarithm = log_determinant(widened(a))
    return (sign * jnp.exp(jnp.real(logarithm))).astype(a.dtype)


@kernel("Qr")
def qr(a: jax.Array, *, full_matrices: bool) -> Pair:
    expect_least_rank(a, 2, "matrices")
    rows, columns = a.shape[-2:]
    if a.size == 0:
        width = rows if full_matrices else min(rows, columns)
        return _identities(a, rows, width), _identities(a, width, columns)
    q, r = _each_matrix(partial(factoring.qr, full=full_matrices), a)
    return q.astype(a.dtype), r.astype(a.dtype)


def _eigh(a: jax.Array) -> Pair:
    if a.size == 0:
        return jnp.linalg.diagonal(a), a
    values, vectors = _each_matrix(factoring.eigh, _hermitian(a))
    return values.astype(a.dtype), vectors.astype(a.dtype)


@kernel("SelfAdjointEigV2")
def self_adjoint_eig(a: jax.Array, *, compute_v: bool) -> Pair:
    """Reads the lower triangle."""
    _expect_square(a)
    if a.shape[-1] > 1:
        check(jnp.isfinite(jnp.tril(a)), "got a matrix with entries that are not finite")
    values, vectors = _eigh(a)
    return values, vectors if compute_v else jnp.zeros(0, a.dtype)


@kernel("XlaSelfAdjointEig", ignores=["max_iter", "epsilon"])
def xla_self_adjoint_eig(a: jax.Array, *, lower: bool) -> Pair:
    """Always iterates to full precision."""
    _expect_square(a)
    return _eigh(a if lower else adjoint_of(a))


@kernel("Svd")
def svd(a: jax.Array, *, compute_uv: bool, full_matrices: bool) -> Triple:
    expect_least_rank(a, 2, "matrices")
    if a.size == 0:
        values = jnp.linalg.diagonal(a)
        u, v = (_identities(a, n, n if full_matrices else values.shape[-1]) for n in a.shape[-2:])
    else:
        values, u, v = _each_matrix(partial(factoring.svd, full=full_matrices), a)
    if not compute_uv:
        u = v = jnp.zeros(0, a.dtype)
    return values.astype(a.dtype), u.astype(a.dtype), v.astype(a.dtype)


@kernel("XlaSvd", ignores=["max_iter", "epsilon", "precision_config"])
def xla_svd(a: jax.Array) -> Triple:
    """Always iterates to full precision."""
    return svd(a, compute_uv=True, full_matrices=True)

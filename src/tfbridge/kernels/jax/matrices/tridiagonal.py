"""Tridiagonal matrices. The superdiagonal's last entry and the subdiagonal's first are unused."""

import jax
import jax.numpy as jnp
from jax import lax

from tfbridge.kernels.common.expectations import expect, expect_least_rank, expect_shape
from tfbridge.kernels.jax.matrices.factoring import nonzero
from tfbridge.kernels.jax.operands import Pair
from tfbridge.kernels.jax_registry import kernel

Row = tuple[jax.Array, ...]
"""Three coefficients from the pivot's column on, and the right-hand side."""


@kernel("TridiagonalMatMul")
def tridiagonal_matmul(
    above: jax.Array, main: jax.Array, below: jax.Array, x: jax.Array
) -> jax.Array:
    expect_least_rank(x, 2, "a right operand")
    for diagonal in (above, main, below):
        expect_shape(diagonal, (*x.shape[:-2], 1, x.shape[-2]), "diagonals")
    y = (main.mT * x).at[..., :-1, :].add(above.mT[..., :-1, :] * x[..., 1:, :])
    return y.at[..., 1:, :].add(below.mT[..., 1:, :] * x[..., :-1, :])


@kernel("TridiagonalSolve")
def tridiagonal_solve(
    diagonals: jax.Array, b: jax.Array, *, partial_pivoting: bool, perturb_singular: bool
) -> jax.Array:
    """Gaussian elimination. Unless perturbed, a zero pivot makes that system's solution NaN."""
    expect(partial_pivoting or not perturb_singular, "can perturb only with partial_pivoting")
    expect_least_rank(b, 2, "a right-hand side")
    expect_shape(diagonals, (*b.shape[:-2], 3, b.shape[-2]), "diagonals")
    if b.size == 0:
        return b
    above, main, below = jnp.moveaxis(diagonals, (-2, -1), (0, 1))[..., None]
    above, sides, zero = above.at[-1].set(0), jnp.moveaxis(b, -2, 0), jnp.zeros_like(main[0])

    def eliminate(row: Row, following: Row) -> tuple[Row, Row]:
        swap = (jnp.abs(following[0]) > jnp.abs(row[0])) & partial_pivoting
        pivot = tuple(jnp.where(swap, y, x) for x, y in zip(row, following, strict=True))
        other = tuple(jnp.where(swap, x, y) for x, y in zip(row, following, strict=True))
        factor = other[0] / nonzero(pivot[0])
        _, first, second, side = (x - factor * p for x, p in zip(other, pivot, strict=True))
        return (first, second, zero, side), pivot

    def substitute(later: Pair, row: Row) -> tuple[Pair, jax.Array]:
        x = (row[3] - row[1] * later[0] - row[2] * later[1]) / row[0]
        return (x, later[0]), x

    first: Row = main[0], above[0], zero, sides[0]
    rest: Row = below[1:], main[1:], above[1:], sides[1:]
    last, rows = lax.scan(eliminate, first, rest)
    rows = tuple(jnp.concatenate([most, end[None]]) for most, end in zip(rows, last, strict=True))
    if perturb_singular:
        rows = _perturbed_pivots(rows), *rows[1:]
    beyond = jnp.zeros_like(sides[0])
    _, x = lax.scan(substitute, (beyond, beyond), rows, reverse=True)
    return jnp.moveaxis(jnp.where(jnp.any(rows[0] == 0, axis=0), jnp.nan, x), 0, -2)


def _perturbed_pivots(rows: Row) -> jax.Array:
    """A zero becomes a rounding error of the greatest coefficient, as inverse iteration needs."""
    pivots, limits = rows[0], jnp.finfo(rows[0].dtype)
    greatest = jnp.max(jnp.abs(jnp.stack(rows[:3])), axis=(0, 1))
    return jnp.where(pivots == 0, jnp.maximum(limits.eps * greatest, limits.tiny), pivots)

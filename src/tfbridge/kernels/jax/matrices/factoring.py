"""LU, QR, eigenvalue and singular value decompositions of one matrix that is not empty.

JAX's own are calls to LAPACK or to a TPU routine. These are plain loops, which run anywhere.
"""

from collections.abc import Callable
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from tfbridge.kernels.jax.operands import Pair, Triple
from tfbridge.kernels.jax.precision import adjoint_of, product

# Jacobi's method converges quadratically, and seldom takes more than ten.
_MOST_SWEEPS = 40


def nonzero(x: jax.Array) -> jax.Array:
    """For use as a divisor."""
    return jnp.where(x == 0, 1, x)


def _phase(x: jax.Array) -> jax.Array:
    return jnp.where(x == 0, 1, x / nonzero(jnp.abs(x)))


def _squared(x: jax.Array) -> jax.Array:
    return jnp.real(x * jnp.conj(x))


def _magnitude(a: jax.Array) -> jax.Array:
    """Dividing by this keeps squares from overflowing or vanishing."""
    return lax.stop_gradient(nonzero(jnp.max(jnp.abs(a))))


def lu(a: jax.Array) -> Triple:
    """L and U in one matrix, the order of the rows after pivoting, and that order's sign."""
    index = jnp.arange(len(a))

    def eliminate(k: jax.Array, state: Triple) -> Triple:
        a, order, sign = state
        pivot = jnp.argmax(jnp.where(index >= k, jnp.abs(a[:, k]), -1))
        a, order = (x.at[k].set(x[pivot]).at[pivot].set(x[k]) for x in (a, order))
        factors = a[:, k, None] / nonzero(a[k, k])
        below = jnp.where(index == k, factors, jnp.where(index > k, a - factors * a[k], a))
        return jnp.where(index[:, None] > k, below, a), order, jnp.where(pivot == k, sign, -sign)

    factored: Triple = lax.fori_loop(0, len(a), eliminate, (a, index, jnp.ones((), a.dtype)))
    return factored


def qr(a: jax.Array, full: bool) -> Pair:
    """By Householder reflections, with the signs that LAPACK and Eigen choose."""
    index, steps = jnp.arange(len(a)), min(a.shape)

    def reflect(x: jax.Array, vector: jax.Array, weight: jax.Array) -> jax.Array:
        return x - weight * jnp.outer(vector, product(jnp.conj(vector), x))

    def clear_column(r: jax.Array, k: jax.Array) -> tuple[jax.Array, Pair]:
        column = jnp.where(index >= k, r[:, k], 0)
        column = column / _magnitude(column)
        head, tail = column[k], jnp.where(index > k, column, 0)
        is_clear = jnp.all(tail == 0) & (jnp.imag(head) == 0)
        norm = jnp.sqrt(nonzero(jnp.sum(_squared(column))))
        diagonal = jnp.where(jnp.real(head) >= 0, -norm, norm)
        vector = jnp.where(index == k, 1, tail / (head - diagonal))
        weight = jnp.where(is_clear, 0, (diagonal - head) / diagonal)
        return reflect(r, vector, jnp.conj(weight)), (vector, weight)

    r, reflections = lax.scan(clear_column, a, jnp.arange(steps))
    width = len(a) if full else steps
    identity = jnp.eye(len(a), width, dtype=a.dtype)
    q, _ = lax.scan(lambda q, each: (reflect(q, *each), None), identity, reflections, reverse=True)
    return q, jnp.triu(r[:width])


def _rotation(left: jax.Array, right: jax.Array, between: jax.Array) -> Triple:
    """What makes 2x2 Hermitian blocks diagonal: cosines, sines, and whether any is needed."""
    size, epsilon = jnp.abs(between), jnp.finfo(between.dtype).eps
    needed = size > epsilon * jnp.maximum(jnp.sqrt(jnp.abs(left * right)), epsilon**3)
    ratio = (right - left) / (2 * nonzero(size))
    tangent = jnp.where(ratio < 0, -1, 1) / (jnp.abs(ratio) + jnp.hypot(1, ratio))
    tangent = jnp.where(needed, tangent, 0)
    cosine = 1 / jnp.sqrt(1 + tangent**2)
    return cosine, tangent * cosine * _phase(between), jnp.any(needed)


def _rotate_columns(x: jax.Array, cosine: jax.Array, sine: jax.Array) -> jax.Array:
    """Mixes each column of the left half with its match in the right, then finds new partners.

    The columns move as in a round-robin tournament, and are home again when all pairs have met.
    """
    half = x.shape[1] // 2
    p, q = x[:, :half], x[:, half:]
    x = jnp.concatenate([cosine * p - jnp.conj(sine) * q, sine * p + cosine * q], axis=1)
    ring = np.r_[1:half, 2 * half - 1 : half - 1 : -1]
    order = np.arange(2 * half)
    order[ring] = np.roll(ring, 1)
    return x[:, order]


def _jacobi(a: jax.Array, find_rotation: Callable[[jax.Array], Triple], two_sided: bool) -> Pair:
    """Rotates pairs of columns until none needs it. Also gives the product of the rotations."""
    rows, columns = a.shape
    odd = columns % 2

    def rotate(_: jax.Array, state: Triple) -> Triple:
        a, v, moved = state
        cosine, sine, needed = find_rotation(a)
        a = _rotate_columns(a, cosine, sine)
        if two_sided:
            a = _rotate_columns(adjoint_of(a), cosine, sine)
        return a, _rotate_columns(v, cosine, sine), moved | needed

    def sweep(state: tuple[jax.Array, Triple]) -> tuple[jax.Array, Triple]:
        count, (a, v, _) = state
        return count + 1, lax.fori_loop(1, columns + odd, rotate, (a, v, jnp.array(False)))

    padded = jnp.pad(a, [(0, odd if two_sided else 0), (0, odd)])
    start = padded, jnp.eye(columns, columns + odd, dtype=a.dtype), jnp.array(True)
    _, (a, v, _) = lax.while_loop(
        lambda state: (state[0] < _MOST_SWEEPS) & state[1][2], sweep, (jnp.array(0), start)
    )
    return a[:rows, :columns], v[:, :columns]


def _inverse_gaps(values: jax.Array) -> jax.Array:
    gaps = values - values[:, None]
    # After a fused multiply-add, a value's gap to itself need not be 0.
    return jnp.where(jnp.eye(len(values), dtype=bool) | (gaps == 0), 0, 1 / nonzero(gaps))


@jax.custom_jvp
def eigh(a: jax.Array) -> Pair:
    """A Hermitian matrix's eigenvalues, in ascending order, and its eigenvectors."""

    def find_rotation(a: jax.Array) -> Triple:
        half = len(a) // 2
        left, right = jnp.split(jnp.real(jnp.diagonal(a)), 2)
        between = (jnp.diagonal(a, half) + jnp.conj(jnp.diagonal(a, -half))) / 2
        return _rotation(left, right, between)

    scale = _magnitude(a)
    diagonal, vectors = _jacobi(a / scale, find_rotation, two_sided=True)
    values = jnp.real(jnp.diagonal(diagonal)) * scale
    order = jnp.argsort(values)
    return values[order], vectors[:, order]


@eigh.defjvp
def _eigh_jvp(primals: tuple[jax.Array], tangents: tuple[jax.Array]) -> tuple[Pair, Pair]:
    values, vectors = eigh(*primals)
    change = product(adjoint_of(vectors), product(*tangents, vectors))
    d_vectors = product(vectors, _inverse_gaps(values) * change)
    return (values, vectors), (jnp.real(jnp.diagonal(change)), d_vectors)


def svd(a: jax.Array, full: bool) -> Triple:
    """The singular values in descending order, U and V."""
    if a.shape[0] < a.shape[1]:
        values, v, u = _tall_svd(adjoint_of(a), full)
        return values, u, v
    return _tall_svd(a, full)


@partial(jax.custom_jvp, nondiff_argnums=(1,))
def _tall_svd(a: jax.Array, full: bool) -> Triple:
    def find_rotation(a: jax.Array) -> Triple:
        p, q = jnp.split(a, 2, axis=1)
        left, right = jnp.split(jnp.sum(_squared(a), axis=0), 2)
        return _rotation(left, right, jnp.sum(jnp.conj(p) * q, axis=0))

    scale = _magnitude(a)
    orthogonal, v = _jacobi(a / scale, find_rotation, two_sided=False)
    values = jnp.sqrt(jnp.sum(_squared(orthogonal), axis=0))
    order = jnp.argsort(-values)
    # Dividing the columns by their lengths would fail where the rank falls short.
    u, r = qr(orthogonal[:, order], full)
    u = u.at[:, : len(values)].multiply(_phase(jnp.diagonal(r)))
    return values[order] * scale, u, v[:, order]


@_tall_svd.defjvp
def _tall_svd_jvp(
    full: bool, primals: tuple[jax.Array], tangents: tuple[jax.Array]
) -> tuple[Triple, Triple]:
    values, whole_u, v = _tall_svd(*primals, full)
    u, rest = whole_u[:, : len(values)], whole_u[:, len(values) :]
    moved = product(*tangents, v)
    change = product(adjoint_of(u), moved)
    gaps, inverse = _inverse_gaps(values**2), 1 / nonzero(values)
    by_column, by_row = change * values, values[:, None] * change
    turn = jnp.diag(jnp.diagonal(change - adjoint_of(change)) * inverse / 2)
    d_u = product(u, gaps * (by_column + adjoint_of(by_column)) + turn)
    d_u = d_u + (moved - product(u, change)) * inverse
    d_rest = -product(u, product(adjoint_of(d_u), rest))
    d_v = product(v, gaps * (by_row + adjoint_of(by_row)))
    return (values, whole_u, v), (jnp.real(jnp.diagonal(change)), jnp.hstack([d_u, d_rest]), d_v)

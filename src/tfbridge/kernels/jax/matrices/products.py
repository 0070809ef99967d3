"""Matrix and tensor products."""

from collections.abc import Sequence

import jax
import jax.numpy as jnp
from jax import lax
from jax.typing import DTypeLike

from tfbridge.kernels.common.expectations import (
    expect_least_rank,
    expect_rank,
)
from tfbridge.kernels.common.operands import widened
from tfbridge.kernels.common.products import check_factors, check_same_batch, einsum_labels
from tfbridge.kernels.jax.precision import HIGHEST, adjoint_of, product
from tfbridge.kernels.jax_registry import kernel


def _multiply(a: jax.Array, b: jax.Array) -> jax.Array:
    check_factors(a, b)
    return product(widened(a), widened(b)).astype(a.dtype)


@kernel("MatMul")
def matmul(a: jax.Array, b: jax.Array, *, transpose_a: bool, transpose_b: bool) -> jax.Array:
    expect_rank(a, 2, "a left operand")
    expect_rank(b, 2, "a right operand")
    return _multiply(a.T if transpose_a else a, b.T if transpose_b else b)


@kernel("RiscDot")
def risc_dot(
    a: jax.Array, b: jax.Array, *, transpose_a: bool = False, transpose_b: bool = False
) -> jax.Array:
    return matmul(a, b, transpose_a=transpose_a, transpose_b=transpose_b)


@kernel("SparseMatMul", ignores=["a_is_sparse", "b_is_sparse"])
def sparse_matmul(a: jax.Array, b: jax.Array, *, transpose_a: bool, transpose_b: bool) -> jax.Array:
    return matmul(widened(a), widened(b), transpose_a=transpose_a, transpose_b=transpose_b)


@kernel("BatchMatMulV2")
def batch_matmul(x: jax.Array, y: jax.Array, *, adj_x: bool, adj_y: bool) -> jax.Array:
    expect_least_rank(x, 2, "a left operand")
    expect_least_rank(y, 2, "a right operand")
    return _multiply(adjoint_of(x) if adj_x else x, adjoint_of(y) if adj_y else y)


@kernel("BatchMatMul")
def batch_matmul_v1(x: jax.Array, y: jax.Array, *, adj_x: bool, adj_y: bool) -> jax.Array:
    check_same_batch(x, y)
    return batch_matmul(x, y, adj_x=adj_x, adj_y=adj_y)


@kernel("BatchMatMulV3")
def batch_matmul_v3(
    x: jax.Array, y: jax.Array, *, adj_x: bool, adj_y: bool, Tout: DTypeLike
) -> jax.Array:
    return batch_matmul(x.astype(Tout), y.astype(Tout), adj_x=adj_x, adj_y=adj_y)


@kernel("Einsum")
def einsum(inputs: Sequence[jax.Array], *, equation: str) -> jax.Array:
    terms, output = einsum_labels(equation, [each.shape for each in inputs])
    distinct = list(dict.fromkeys(output))
    operands = [each for pair in zip(map(widened, inputs), terms, strict=True) for each in pair]
    result = jnp.einsum(*operands, distinct, precision=HIGHEST)
    return _spread(result.astype(inputs[0].dtype), output)


def _spread(x: jax.Array, wanted: list[int]) -> jax.Array:
    """Where `wanted` repeats a label, `x` lies along that diagonal."""
    for axis, label in enumerate(wanted):
        if (first := wanted.index(label)) != axis:
            shape = (*x.shape[:axis], x.shape[first], *x.shape[axis:])
            rows, columns = (lax.broadcasted_iota(jnp.int32, shape, a) for a in (first, axis))
            x = jnp.where(rows == columns, jnp.expand_dims(x, axis), 0)
    return x

"""Matrix and tensor products."""

from collections.abc import Callable, Sequence
from functools import partial

import jax
import jax.numpy as jnp
from jax import lax

from tfbridge.kernels.common import products
from tfbridge.kernels.common.operands import widened
from tfbridge.kernels.common.products import check_factors, einsum_labels, register_batched_products
from tfbridge.kernels.jax.precision import HIGHEST, product
from tfbridge.kernels.jax_registry import kernel


def _multiply(a: jax.Array, b: jax.Array) -> jax.Array:
    check_factors(a, b)
    return product(widened(a), widened(b)).astype(a.dtype)


register_batched_products(kernel, _multiply)
matmul: Callable[..., jax.Array] = partial(products.matmul, _multiply)
kernel("MatMul")(matmul)


@kernel("RiscDot")
def risc_dot(
    a: jax.Array, b: jax.Array, *, transpose_a: bool = False, transpose_b: bool = False
) -> jax.Array:
    return matmul(a, b, transpose_a=transpose_a, transpose_b=transpose_b)


@kernel("SparseMatMul", ignores=["a_is_sparse", "b_is_sparse"])
def sparse_matmul(a: jax.Array, b: jax.Array, *, transpose_a: bool, transpose_b: bool) -> jax.Array:
    return matmul(widened(a), widened(b), transpose_a=transpose_a, transpose_b=transpose_b)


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

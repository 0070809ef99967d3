"""Matrix and tensor products."""

import re
from collections.abc import Sequence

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
from tfbridge.kernels.common.products import check_factors
from tfbridge.kernels.jax.precision import HIGHEST, adjoint_of, product
from tfbridge.kernels.jax_registry import kernel

_SUBSCRIPTS = re.compile(r"([a-zA-Z]*)(\.\.\.)?([a-zA-Z]*)")


def _multiply(a: jax.Array, b: jax.Array) -> jax.Array:
    check_factors(a, b)
    return product(widened(a), widened(b)).astype(a.dtype)


@kernel("MatMul")
def matmul(a: jax.Array, b: jax.Array, *, transpose_a: bool, transpose_b: bool) -> jax.Array:
    expect_rank(a, 2, "a left operand")
    expect_rank(b, 2, "a right operand")
    return _multiply(a.T if transpose_a else a, b.T if transpose_b else b)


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
    if x.shape[:-2] != y.shape[:-2]:
        raise Invalid(f"does not broadcast, and has operands {list(x.shape)} and {list(y.shape)}")
    return batch_matmul(x, y, adj_x=adj_x, adj_y=adj_y)


@kernel("BatchMatMulV3")
def batch_matmul_v3(
    x: jax.Array, y: jax.Array, *, adj_x: bool, adj_y: bool, Tout: DTypeLike
) -> jax.Array:
    return batch_matmul(x.astype(Tout), y.astype(Tout), adj_x=adj_x, adj_y=adj_y)


@kernel("Einsum")
def einsum(inputs: Sequence[jax.Array], *, equation: str) -> jax.Array:
    """Unlike NumPy's, it broadcasts only under `...`, and a repeated output label is a diagonal."""
    left, arrow, output = equation.replace(" ", "").partition("->")
    terms = left.split(",")
    if not arrow or len(terms) != len(inputs):
        raise Invalid(f"has {len(inputs)} operands, which do not fit the equation {equation!r}")
    batch, sizes = _label_sizes(terms, inputs)
    before, ellipsis, after = _split(output)
    if not sizes.keys() >= set(before + after) or (batch and not ellipsis):
        raise Invalid(f"has an output in {equation!r} that does not follow from the inputs")
    distinct = "".join(dict.fromkeys(before + after))
    result = jnp.einsum(f"{left}->...{distinct}", *map(widened, inputs), precision=HIGHEST)
    labels = [*before, *range(len(batch)), *after]
    return _spread(result.astype(inputs[0].dtype), [*range(len(batch)), *distinct], labels)


def _split(term: str) -> tuple[str, str, str]:
    if (match := _SUBSCRIPTS.fullmatch(term)) is None:
        raise Invalid(f"cannot read the subscripts {term!r}")
    return match[1], match[2] or "", match[3]


def _label_sizes(
    terms: Sequence[str], inputs: Sequence[jax.Array]
) -> tuple[tuple[int, ...], dict[str, int]]:
    """The shape that `...` stands for, and the size of each label."""
    batch: tuple[int, ...] = ()
    sizes: dict[str, int] = {}
    for term, x in zip(terms, inputs, strict=True):
        before, ellipsis, after = _split(term)
        start, end = len(before), x.ndim - len(after)
        if end < start or (end > start and not ellipsis):
            raise Invalid(f"has the subscripts {term!r} for an operand of rank {x.ndim}")
        batch = common_shape(batch, x.shape[start:end])
        for label, size in zip(before + after, x.shape[:start] + x.shape[end:], strict=True):
            if sizes.setdefault(label, size) != size:
                raise Invalid(f"has both {sizes[label]} and {size} as the size of {label!r}")
    return batch, sizes


def _spread(x: jax.Array, labels: list[object], wanted: list[object]) -> jax.Array:
    """Reorders the axes. Where `wanted` repeats a label, `x` lies along that diagonal."""
    x = x.transpose([labels.index(label) for label in dict.fromkeys(wanted)])
    for axis, label in enumerate(wanted):
        if (first := wanted.index(label)) != axis:
            shape = (*x.shape[:axis], x.shape[first], *x.shape[axis:])
            rows, columns = (lax.broadcasted_iota(jnp.int32, shape, a) for a in (first, axis))
            x = jnp.where(rows == columns, jnp.expand_dims(x, axis), 0)
    return x


@kernel("Cross")
def cross(a: jax.Array, b: jax.Array) -> jax.Array:
    expect_shape(a, (*a.shape[:-1], 3), "vectors")
    expect_shape(b, a.shape, "a second operand")
    return jnp.cross(a, b)

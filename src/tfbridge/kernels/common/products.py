"""The ops that multiply matrices, for either library, and the checks of all products."""

from collections.abc import Callable, Sequence

from tfbridge.dialects.tf import Invalid
from tfbridge.dialects.tf.einsum import Label, axis_labels
from tfbridge.kernels.common.expectations import (
    Tensor,
    common_shape,
    expect_least_rank,
    expect_rank,
)
from tfbridge.kernels.common.operands import DType, Ints
from tfbridge.kernels.common.registry import Register

Multiply = Callable[[Tensor, Tensor], Tensor]
"""A library's product of batches of matrices."""


def check_factors(a: Tensor, b: Tensor) -> None:
    if a.shape[-1] != b.shape[-2]:
        raise Invalid(f"cannot multiply matrices of {list(a.shape[-2:])} and {list(b.shape[-2:])}")
    common_shape(a.shape[:-2], b.shape[:-2])


def matmul(
    multiply: Multiply, a: Tensor, b: Tensor, *, transpose_a: bool, transpose_b: bool
) -> Tensor:
    if a.ndim != 2 or b.ndim != 2:
        expect_rank(a, 2, "a left operand")
        expect_rank(b, 2, "a right operand")
    return multiply(a.T if transpose_a else a, b.T if transpose_b else b)


def register_batched_products(kernel: Register, multiply: Multiply) -> None:
    def batched(x: Tensor, y: Tensor, *, adj_x: bool, adj_y: bool) -> Tensor:
        expect_least_rank(x, 2, "a left operand")
        expect_least_rank(y, 2, "a right operand")
        return multiply(_adjoint(x) if adj_x else x, _adjoint(y) if adj_y else y)

    def v1(x: Tensor, y: Tensor, *, adj_x: bool, adj_y: bool) -> Tensor:
        if x.shape[:-2] != y.shape[:-2]:
            raise Invalid(
                f"does not broadcast, and has operands {list(x.shape)} and {list(y.shape)}"
            )
        return batched(x, y, adj_x=adj_x, adj_y=adj_y)

    def v3(x: Tensor, y: Tensor, *, adj_x: bool, adj_y: bool, Tout: DType) -> Tensor:
        x, y = x.astype(Tout, copy=False), y.astype(Tout, copy=False)
        return batched(x, y, adj_x=adj_x, adj_y=adj_y)

    kernel("BatchMatMul")(v1)
    kernel("BatchMatMulV2")(batched)
    kernel("BatchMatMulV3")(v3)


def _adjoint(x: Tensor) -> Tensor:
    return x.mT.conj() if x.dtype.kind == "c" else x.mT


def einsum_labels(equation: str, shapes: Sequence[Ints]) -> tuple[list[list[int]], list[int]]:
    """A small number for each axis of each operand, and of the result."""
    numbers: dict[Label, int] = {}
    terms = axis_labels(equation, list(map(tuple, shapes)))
    *labels, result = ([numbers.setdefault(each, len(numbers)) for each in t] for t in terms)
    return labels, result

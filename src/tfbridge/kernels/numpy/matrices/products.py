"""Matrix and tensor products, through BLAS."""

import numpy as np

from tfbridge.ir import Array
from tfbridge.kernels.common.expectations import expect_least_rank, expect_rank
from tfbridge.kernels.common.operands import on_numbers, widened
from tfbridge.kernels.common.products import check_factors
from tfbridge.kernels.numpy_registry import numpy_kernel


def multiply(a: Array, b: Array) -> Array:
    try:
        product: Array = np.matmul(widened(a), widened(b))
    except ValueError:
        check_factors(a, b)
        raise
    return product


@numpy_kernel("MatMul", when=on_numbers)
def matmul(a: Array, b: Array, *, transpose_a: bool, transpose_b: bool) -> Array:
    if a.ndim != 2 or b.ndim != 2:
        expect_rank(a, 2, "a left operand")
        expect_rank(b, 2, "a right operand")
    return multiply(a.T if transpose_a else a, b.T if transpose_b else b)


@numpy_kernel("BatchMatMulV2", when=on_numbers)
def batch_matmul(x: Array, y: Array, *, adj_x: bool, adj_y: bool) -> Array:
    expect_least_rank(x, 2, "a left operand")
    expect_least_rank(y, 2, "a right operand")
    return multiply(widened(x).mT.conj() if adj_x else x, widened(y).mT.conj() if adj_y else y)

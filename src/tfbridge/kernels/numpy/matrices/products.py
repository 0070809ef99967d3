"""Matrix and tensor products, through BLAS."""

import math
from functools import lru_cache, partial
from typing import Any

import numpy as np

from tfbridge.dialects import tf
from tfbridge.ir import Array, Operation
from tfbridge.kernels.common.operands import Ints, on_numbers, widened
from tfbridge.kernels.common.products import (
    check_factors,
    einsum_labels,
    matmul,
    register_batched_products,
)
from tfbridge.kernels.numpy_registry import Known, Runner, casting_results, numpy_kernel


def _for_blas(x: Array) -> Array:
    """NumPy may multiply by a slow loop unless rows or columns are contiguous."""
    x = widened(x)
    fits = x.flags.forc or min(x.strides[-2:]) == x.itemsize < max(x.strides[-2:])
    return x if fits else np.ascontiguousarray(x)


def multiply(a: Array, b: Array) -> Array:
    try:
        if b.ndim == 2 < a.ndim and a.size:  # One large product is faster than a batch.
            rows: Array = np.matmul(_for_blas(a.reshape(-1, a.shape[-1])), _for_blas(b))
            return rows.reshape(*a.shape[:-1], b.shape[1])
        product: Array = np.matmul(_for_blas(a), _for_blas(b))
    except ValueError:
        check_factors(a, b)
        raise
    return product


register_batched_products(partial(numpy_kernel, when=on_numbers), multiply)


@numpy_kernel("MatMul", when=on_numbers)
def plan_matmul(op: Operation, known: Known, *, transpose_a: bool, transpose_b: bool) -> Runner:
    flags = {"transpose_a": transpose_a, "transpose_b": transpose_b}
    general = casting_results(op, partial(matmul, multiply, **flags))

    def run(a: Array, b: Array) -> Any:
        fits = a.ndim == 2 == b.ndim and a.shape[1] == len(b) and a.flags.forc and b.flags.forc
        return a @ b if fits else general(a, b)

    return general if transpose_a or transpose_b or op.result.type.dtype.itemsize < 4 else run


def _arranger(labels: list[int], wanted: list[int]) -> Runner:
    """Takes diagonals and sums, transposes, and gives a size of 1 to the labels that it lacks."""
    present = [each for each in wanted if each in labels]
    spread = (*[slice(None) if each in labels else None for each in wanted], ...)
    if len(present) < len(labels):
        return lambda x: np.asarray(np.einsum(x, labels, present))[spread]
    order = list(map(labels.index, present))
    return lambda x: x.transpose(order)[spread]


def _contraction(left: list[int], right: list[int], output: list[int]) -> Runner:
    """As one batched product of (batch..., rows, inner) and (batch..., inner, columns)."""
    if output and output[-1] not in right:  # So that the result's last axis is contiguous.
        swapped = _contraction(right, left, output)
        return lambda a, b: swapped(b, a)
    batch = [each for each in output if each in left and each in right]
    rows, columns = ([each for each in output if each not in other] for other in (right, left))
    inner = [each for each in dict.fromkeys(right) if each in left and each not in output]
    first, second = _arranger(left, batch + rows + inner), _arranger(right, batch + inner + columns)
    restore = _arranger(batch + rows + columns, output)
    start, a_end, b_start = len(batch), len(batch + rows), len(batch + inner)

    def run(a: Array, b: Array) -> Any:
        a, b = first(a), second(b)
        height, width, depth = a.shape[start:a_end], b.shape[b_start:], math.prod(a.shape[a_end:])
        a = a.reshape(*a.shape[:start], math.prod(height), depth)
        b = b.reshape(*b.shape[:start], depth, math.prod(width))
        product = a * b if depth == 1 else multiply(a, b)
        return restore(product.reshape(product.shape[:-2] + height + width))

    return run


def _has_no_diagonal_output(op: Operation) -> bool:
    letters = [each for each in tf.attribute(op, "equation").partition("->")[2] if each.isalpha()]
    return on_numbers(op) and len(op.operands) <= 2 and len(set(letters)) == len(letters)


@numpy_kernel("Einsum", when=_has_no_diagonal_output)
def einsum(op: Operation, known: Known, *, equation: str) -> Runner:
    dtype = op.result.type.dtype

    @lru_cache(8)
    def plan(*shapes: Ints) -> Runner:
        terms, output = einsum_labels(equation, shapes)
        return (
            _contraction(terms[0], terms[1], output) if terms[1:] else _arranger(terms[0], output)
        )

    return lambda *xs: np.asarray(plan(*[x.shape for x in xs])(*map(widened, xs)), dtype)

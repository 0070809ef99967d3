"""Reducing along axes, all at once or cumulatively."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from tfbridge.dialects.tf.calling import NUMPY_FAULTS
from tfbridge.ir import Array, Operation
from tfbridge.kernels.common.arithmetic import outermost_first, summed
from tfbridge.kernels.common.operands import (
    DType,
    axis_in,
    distinct_axes,
    full_range,
    on_numbers,
    widened,
)
from tfbridge.kernels.numpy.elementwise.binary import truncating_divide
from tfbridge.kernels.numpy_registry import Known, Runner, decoder, numpy_kernel

_FEW_ELEMENTS = 2048
_SHORT_ROW = 48

Reduction = Callable[[Array, tuple[int, ...], DType, bool], Any]
"""Takes a tensor, its axes, the type to work in, and whether the axes stay."""


def _folding(combine: np.ufunc) -> Reduction:
    return lambda x, axes, dtype, keeps: combine.reduce(x, axes, dtype, keepdims=keeps)


def _extreme(combine: np.ufunc) -> Reduction:
    def reduce(x: Array, axes: tuple[int, ...], dtype: DType, keeps: bool) -> Any:
        if x.size <= _FEW_ELEMENTS:
            start = None if x.size else full_range(dtype)[combine is np.minimum]
            return combine.reduce(x, axes, keepdims=keeps, initial=start)
        for axis in outermost_first(axes, x.ndim):
            if axis == x.ndim - 1 and x.shape[axis] < _SHORT_ROW:  # Each row would cost a call.
                x, axis = np.ascontiguousarray(np.moveaxis(x, axis, 0)), 0
            x = combine.reduce(x, axis)
        return np.expand_dims(x, axes) if keeps else x

    return reduce


_plain_sum = _folding(np.add)
greatest = _extreme(np.maximum)


def total(x: Array, axes: tuple[int, ...], dtype: DType, keeps: bool) -> Any:
    if x.size <= _FEW_ELEMENTS or dtype.kind != "f":
        return _plain_sum(x, axes, dtype, keeps)
    return np.expand_dims(summed(x, axes), axes) if keeps else summed(x, axes)


def _euclidean_norm(x: Array, axes: tuple[int, ...], dtype: DType, keeps: bool) -> Any:
    squares = total(np.asarray(x * x.conj()), axes, dtype, keeps).real
    return np.sqrt(squares.astype(np.float64) if dtype.kind in "iu" else squares)


def _mean(x: Array, axes: tuple[int, ...], dtype: DType, keeps: bool) -> Any:
    """Integers are summed in 64 bits, and their mean is rounded towards zero."""
    is_integer = dtype.kind in "iu"
    sums = total(x, axes, np.dtype(f"{dtype.kind}8") if is_integer else dtype, keeps)
    count = x.size // (sums.size or 1)
    if is_integer:
        return truncating_divide(sums, np.array(count or 1, sums.dtype))
    return sums / (count or int(dtype.kind == "c"))


def _register(op_type: str, reduce: Reduction) -> None:
    @numpy_kernel(op_type, when=on_numbers)
    def plan(op: Operation, known: Known, *, keep_dims: bool) -> Runner:
        read = decoder(known[1], lambda axes: tuple(axes.ravel().tolist()))
        dtype, asarray = op.result.type.dtype, np.asarray
        wide = widened(np.empty(0, dtype)).dtype

        def run(x: Array, axes: Array) -> Array:
            try:
                return asarray(reduce(asarray(x, wide), read(axes), wide, keep_dims), dtype)
            except NUMPY_FAULTS:
                distinct_axes(axes, x.ndim)
                raise

        return run


_register("All", _folding(np.logical_and))
_register("Any", _folding(np.logical_or))
_register("EuclideanNorm", _euclidean_norm)
_register("Max", greatest)
_register("Mean", _mean)
_register("Min", _extreme(np.minimum))
_register("Prod", _folding(np.multiply))
_register("Sum", total)


def _scan(combine: np.ufunc, x: Array, axis: Array, *, exclusive: bool, reverse: bool) -> Array:
    along, step = axis_in(axis, x.ndim), -1 if reverse else 1
    rows = widened(x).swapaxes(0, along)[::step]
    if exclusive:
        rows = np.concatenate([np.full_like(rows[:1], combine.identity), rows[:-1]])
    return combine.accumulate(rows, 0, rows.dtype)[::step].swapaxes(0, along)


numpy_kernel("Cumsum", when=on_numbers)(partial(_scan, np.add))
numpy_kernel("Cumprod", when=on_numbers)(partial(_scan, np.multiply))
numpy_kernel("CumulativeLogsumexp", when=on_numbers)(partial(_scan, np.logaddexp))

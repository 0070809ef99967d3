"""Asking for shapes, changing them, and arithmetic on them."""

from typing import Any

import numpy as np

from tfbridge.dialects.tf.calling import NUMPY_FAULTS
from tfbridge.dialects.tf.dimensions import static
from tfbridge.dialects.tf.ops.array.reshaping import reshaped, squeezed
from tfbridge.ir import Array, Operation
from tfbridge.kernels.common.arrays import broadcast_target, concatenation_offsets
from tfbridge.kernels.common.expectations import common_shape, expect, expect_shape
from tfbridge.kernels.common.operands import (
    Ints,
    axis_in,
    distinct_axes,
    integer,
    integers,
    on_numbers,
    sizes,
)
from tfbridge.kernels.numpy.operands import repeated, skipping
from tfbridge.kernels.numpy_registry import Known, Runner, decoder, numpy_kernel


@numpy_kernel("Shape")
def shape_of(op: Operation, known: Known) -> Runner:
    dtype, array = op.result.type.dtype, np.array
    return lambda x: array(x.shape, dtype)


@numpy_kernel("ShapeN")
def shape_n(inputs: list[Array]) -> list[Array]:
    return [np.array(each.shape) for each in inputs]


@numpy_kernel("Size")
def size_of(x: Array) -> int:
    return x.size


@numpy_kernel("Rank")
def rank_of(x: Array) -> int:
    return x.ndim


def _requested(shape: Array) -> list[int]:
    if (wanted := integers(shape, "shape")) and min(wanted) < -1:  # NumPy would take it for -1.
        reshaped((), wanted)
    return wanted


@numpy_kernel("Reshape")
def reshape(known: Known) -> Runner:
    read = decoder(known[1], _requested)

    def run(x: Array, shape: Array) -> Array:
        try:
            return x.reshape(read(shape))
        except ValueError:  # TensorFlow also takes a -1 beside a 0.
            return x.reshape(reshaped(x.shape, read(shape)))

    return run


def new_axis(axis: int) -> tuple[Any, ...]:
    """The subscript that inserts an axis. If that is out of range, NumPy raises `IndexError`."""
    whole = skipping(min(axis if axis >= 0 else ~axis, 65))
    return (*whole, None) if axis >= 0 else (..., None, *whole)


@numpy_kernel("ExpandDims")
def expand_dims(known: Known) -> Runner:
    read = decoder(known[1], lambda axis: new_axis(integer(axis, "the axis")))

    def run(x: Array, axis: Array) -> Any:
        try:
            return x[read(axis)]
        except IndexError:
            axis_in(axis, x.ndim + 1)
            raise

    return run


@numpy_kernel("Squeeze")
def squeeze(known: Known, *, squeeze_dims: Ints) -> Runner:
    axes = tuple(squeeze_dims) or None

    def run(x: Array) -> Array:
        try:
            return x.squeeze(axes)
        except ValueError:  # TensorFlow also takes an axis twice.
            return x.reshape(static(squeezed(x.shape, squeeze_dims)))

    return run


@numpy_kernel("Transpose")
def transpose(known: Known) -> Runner:
    read = decoder(known[1], lambda perm: integers(perm, "perm"))

    def run(x: Array, perm: Array) -> Array:
        try:
            expect(perm.ndim, "needs perm to be a vector")
            return x.transpose(read(perm))
        except NUMPY_FAULTS:
            expect_shape(perm, (x.ndim,), "perm")
            distinct_axes(perm, x.ndim)
            raise

    return run


@numpy_kernel("BroadcastTo")
def broadcast_to(x: Array, shape: Array) -> Array:
    return repeated(x, broadcast_target(x, shape))


@numpy_kernel("BroadcastArgs")
def broadcast_args(first: Array, second: Array) -> Array:
    return np.array(common_shape(sizes(first), sizes(second)))


@numpy_kernel("ConcatOffset")
def concat_offset(axis: Array, shapes: list[Array]) -> list[Array]:
    return list(map(np.array, concatenation_offsets(axis, shapes)))


@numpy_kernel("ConjugateTranspose", when=on_numbers)
def conjugate_transpose(known: Known) -> Runner:
    run = transpose(known)
    return lambda x, perm: np.asarray(run(x, perm).conj()) if x.dtype.kind == "c" else run(x, perm)

"""Joining tensors, and splitting them."""

from functools import lru_cache, partial
from itertools import accumulate, pairwise
from typing import Any

import numpy as np

from tfbridge.dialects.tf.calling import NUMPY_FAULTS
from tfbridge.ir import Array, Operation
from tfbridge.kernels.common.arrays import concatenation_axis, split_sizes, unpacked_axis
from tfbridge.kernels.common.expectations import expect_one_shape
from tfbridge.kernels.common.operands import Ints, axis_in, integer, integers
from tfbridge.kernels.numpy.arrays.shapes import new_axis
from tfbridge.kernels.numpy.operands import skipping
from tfbridge.kernels.numpy_registry import Known, Runner, decoder, numpy_kernel


@numpy_kernel("Concat", "ConcatV2")
def concat(op: Operation, known: Known) -> Runner:
    parts, place = (slice(1, None), 0) if op.name == "tf.Concat" else (slice(-1), -1)
    read = decoder(known[place], partial(integer, name="the axis"))

    def run(*operands: Array) -> Array:
        try:
            return np.concatenate(operands[parts], read(operands[place]))
        except NUMPY_FAULTS:
            concatenation_axis([each.shape for each in operands[parts]], operands[place])
            raise

    return run


@numpy_kernel("Pack")
def pack(op: Operation, known: Known, *, axis: int) -> Runner:
    dtype, expansion = op.result.type.dtype, new_axis(axis)
    is_nested = axis == 0 and not dtype.hasobject  # As objects, parts would not have to agree.

    def run(*parts: Array) -> Array:
        try:
            if is_nested:
                return np.array(parts, dtype)
            return np.concatenate([each[expansion] for each in parts], axis)
        except NUMPY_FAULTS:
            expect_one_shape(parts)
            axis_in(axis, parts[0].ndim + 1)
            raise

    return run


@numpy_kernel("Unpack")
def unpack(op: Operation, known: Known, *, axis: int) -> Runner:
    places = range(len(op.results))

    def run(x: Array) -> Any:
        before = skipping(unpacked_axis(x, len(places), axis))
        rows = [x[*before, place, ...] for place in places]
        return rows[0] if len(rows) == 1 else rows

    return run


@numpy_kernel("Split", "SplitV")
def split(op: Operation, known: Known) -> Runner:
    count = len(op.results)

    @lru_cache(4)
    def cuts(shape: Ints, axis: int, stated: Ints | None) -> list[tuple[slice, ...]]:
        before = skipping(along := axis_in(axis, len(shape)))
        ends = accumulate(split_sizes(shape, along, count, stated), initial=0)
        return [(*before, slice(*each)) for each in pairwise(ends)]

    def run(x: Array, stated: Array | None, axis: Array) -> Any:
        listed = None if stated is None else tuple(integers(stated, "size_splits"))
        parts = [x[each] for each in cuts(x.shape, integer(axis, "the axis"), listed)]
        return parts[0] if count == 1 else parts

    return run if op.name == "tf.SplitV" else lambda axis, x: run(x, None, axis)

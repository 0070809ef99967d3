"""Dot products, as batched matrix products."""

import math
from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

from tfbridge.ir import Operation, Value, i32
from tfbridge.legalize.raising.builder import Raised, Raiser, rule
from tfbridge.legalize.raising.reading import field, others, sizes


class _Factor(NamedTuple):
    """An operand of a dot product, with its batch and contracted axes."""

    value: Value
    batch: list[int]
    summed: list[int]

    @property
    def free(self) -> list[int]:
        return others(len(sizes(self.value)), self.batch, self.summed)


@rule("dot")
def dot(b: Raiser, op: Operation, x: Value, y: Value) -> Raised:
    return _product(b, op, _Factor(x, [], [len(sizes(x)) - 1]), _Factor(y, [], [0]))


@rule("dot_general")
def dot_general(b: Raiser, op: Operation, x: Value, y: Value) -> Raised:
    numbers = partial(field, op.attributes["dot_dimension_numbers"])
    left = _Factor(x, numbers("lhs_batching_dimensions"), numbers("lhs_contracting_dimensions"))
    right = _Factor(y, numbers("rhs_batching_dimensions"), numbers("rhs_contracting_dimensions"))
    return _product(b, op, left, right)


def _product(b: Raiser, op: Operation, left: _Factor, right: _Factor) -> Value:
    element = op.result.type.element
    x = b.transpose(left.value, left.batch + left.free + left.summed)
    y = b.transpose(right.value, right.batch + right.summed + right.free)
    x, y = _matrices(b, x, left, summed_first=False), _matrices(b, y, right, summed_first=True)
    if b.plain:
        working = b.product_type(element)
        product = b.op("BatchMatMulV2", b.cast(x, working), b.cast(y, working))
        product = b.cast(product, element)
    else:
        product = b.op("BatchMatMulV3", x, y, Tout=element)
    b.shaped(product, [*sizes(x)[:-1], sizes(y)[-1]])
    if op.result.type.is_static:
        return b.reshape(product, sizes(op.result))
    shapes = b.shape_of(left.value), b.shape_of(right.value)
    parts = [_pick(b, shapes[0], left.batch + left.free), _pick(b, shapes[1], right.free)]
    return b.op("Reshape", product, b.op("Concat", b.const(0, i32), parts))


def _pick(b: Raiser, shape: Value, axes: Sequence[int]) -> Value:
    return b.shaped(b.op("Gather", shape, b.const(axes)), [len(axes)])


def _matrices(b: Raiser, moved: Value, factor: _Factor, summed_first: bool) -> Value:
    """Merges the free axes into one, and the summed axes into another."""
    shape, step = sizes(factor.value), -1 if summed_first else 1
    groups = factor.free, factor.summed
    batch = [shape[axis] for axis in factor.batch]
    listed = [[shape[axis] for axis in group] for group in groups]
    merged = batch + [-1 if -1 in each else math.prod(each) for each in listed][::step]
    if factor.value.type.is_static or (b.plain and merged.count(-1) == 1):
        return b.reshape(moved, merged)
    measured = b.shape_of(factor.value)
    segments = [b.const([(n in group) - 1 for n in range(len(shape))], i32) for group in groups]
    one = b.const(1, i32)
    products = [b.shaped(b.op("UnsortedSegmentProd", measured, s, one), [1]) for s in segments]
    leading = _pick(b, measured, factor.batch) if -1 in batch else b.const(batch, i32)
    target = b.op("Concat", b.const(0, i32), [leading, *products[::step]])
    return b.shaped(b.op("Reshape", moved, target), merged)

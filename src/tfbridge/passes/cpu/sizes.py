"""Symbolic shapes: open sizes as products of the sizes of earlier values."""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from tfbridge.dialects import tf
from tfbridge.dialects.tf import traits
from tfbridge.dialects.tf.evaluation import (
    constant_axes,
    constant_paddings,
    constant_permutation,
    evaluate_with_numpy,
)
from tfbridge.ir import Operation, Value, i32, i64

# A longer vector of integers is data, and no shape.
_LONGEST_SHAPE = 16


class Size(NamedTuple):
    """A number times some symbols, which are in order."""

    factor: int
    symbols: tuple[int, ...] = ()


Sizes = tuple[Size, ...]
ONE, INFERRED = Size(1), Size(-1)


def product(sizes: Iterable[Size]) -> Size:
    sizes = list(sizes)
    symbols = sorted(symbol for each in sizes for symbol in each.symbols)
    return Size(math.prod(each.factor for each in sizes), tuple(symbols))


class SymbolicShapes:
    """Sizes that are equal here are equal on every call. Tell it of each op, in order."""

    def __init__(self, scope: Operation | None = None) -> None:
        """Given a `scope`, it visits the ops inside."""
        self.symbols: list[tuple[Value, int]] = []
        """What each stands for: an axis of a value that has that size."""
        self._shapes: dict[Value, Sizes] = {}
        self._contents: dict[Value, Sizes] = {}
        for op in scope.walk() if scope else ():
            self.visit(op)

    def shape(self, value: Value) -> Sizes | None:
        if value not in self._shapes and value.type.rank is not None:
            self._settle(value, None)
        return self._shapes.get(value)

    def contents(self, value: Value) -> Sizes | None:
        """Of a scalar or a vector of integers."""
        if not _may_hold_sizes(value):
            return None
        numbers = tf.constant_ints(value)
        return self._contents.get(value) if numbers is None else tuple(map(Size, numbers))

    def visit(self, op: Operation) -> None:
        if op.name in ("tf.Split", "tf.SplitV"):
            self._visit_split(op)
        if len(op.results) != 1 or op.spec.constant or op.spec.dialect != "tf":
            return
        result = op.result
        if _may_hold_sizes(result):
            contents = self._computed(op)
            if contents is not None and len(contents) == result.type.size:
                self._contents[result] = contents
        elif result.type.rank is not None and not result.type.is_static:
            self._settle(result, self._result_shape(op))

    def _visit_split(self, op: Operation) -> None:
        whole, axis = op.operands[::-1] if op.name == "tf.Split" else op.operands[::2]
        if (shape := self.shape(whole)) and (axes := tf.constant_ints(axis)):
            kept = [None if n == axes[0] % len(shape) else size for n, size in enumerate(shape)]
            for part in (each for each in op.results if each.type.rank is not None):
                self._settle(part, kept)

    def _settle(self, value: Value, found: Sequence[Size | None] | None) -> None:
        sizes, declared = [], value.type.shape or ()
        found = found if found and len(found) == len(declared) else [None] * len(declared)
        for axis, (static, size) in enumerate(zip(declared, found, strict=True)):
            if static is not None:
                size = Size(static)
            elif size is None or size.factor < 0:
                size = Size(1, (len(self.symbols),))
                self.symbols.append((value, axis))
            sizes.append(size)
        self._shapes[value] = tuple(sizes)

    def _result_shape(self, op: Operation) -> Sequence[Size | None] | None:
        if op.name == "tf.Reshape":
            sizes = self.contents(op.operands[1])
            if sizes is None or not is_shape(sizes):
                return None
            return _inferred(sizes, self.shape(op.operands[0]))
        if op.name in traits.PER_EXAMPLE and len(op.operands) and op.result.type.rank:
            image = self.shape(op.operands[0])
            if image and len(image) == op.result.type.rank:
                return [image[0], *[None] * (len(image) - 1)]
        if not op.operands or (first := self.shape(op.operands[0])) is None:
            return None
        if op.name in traits.UNARY or op.name in ("tf.BiasAdd", "tf.Softmax"):
            return first
        if op.name in traits.BROADCASTING:
            shapes = [shape for each in op.operands if (shape := self.shape(each)) is not None]
            return _broadcast(shapes) if len(shapes) == len(op.operands) else None
        if op.name == "tf.Transpose" and (order := constant_permutation(op)):
            return [first[axis] for axis in order]
        if (
            op.name in traits.REDUCTION
            and (reduced := constant_axes(op.operands[1], len(first))) is not None
        ):
            if tf.attribute(op, "keep_dims"):
                return [ONE if axis in reduced else size for axis, size in enumerate(first)]
            return [size for axis, size in enumerate(first) if axis not in reduced]
        if op.name == "tf.Pad" and (edges := constant_paddings(op)) is not None:
            return [None if any(pair) else x for pair, x in zip(edges, first, strict=True)]
        if op.name == "tf.ConcatV2" and first and (axes := tf.constant_ints(op.operands[-1])):
            return [None if n == axes[0] % len(first) else x for n, x in enumerate(first)]
        if op.name == "tf.BatchMatMulV2" and (second := self.shape(op.operands[1])):
            return _multiplied(op, first, second)
        return None

    def _computed(self, op: Operation) -> Sizes | None:
        if op.name == "tf.Shape":
            return self.shape(op.operands[0])
        known = [sizes for each in op.operands if (sizes := self.contents(each)) is not None]
        if not known or len(known) != len(op.operands):
            return None
        if op.name in traits.RESHAPE:
            return known[0]
        joined = {"tf.Pack": known, "tf.ConcatV2": known[:-1], "tf.Concat": known[1:]}
        if op.name in joined:
            return tuple(size for each in joined[op.name] for size in each)
        if op.name == "tf.Mul" and len(known[0]) == len(known[1]):
            return tuple(map(product, zip(*known, strict=True)))
        if (numbers := _numbers(known[1:])) is None or op.operands[0].type.rank != 1:
            return None
        return _selected(op, known[0], numbers)


def _broadcast(shapes: Sequence[Sizes]) -> list[Size | None]:
    """Of two symbols either may turn out to be 1, so neither is the answer."""
    sizes: list[Size | None] = []
    for axis in range(-max(map(len, shapes)), 0):
        met = {each[axis] for each in shapes if len(each) >= -axis} - {ONE} or {ONE}
        sizes.append(met.pop() if len(met) == 1 else None)
    return sizes


def _multiplied(op: Operation, x: Sizes, y: Sizes) -> list[Size | None] | None:
    if min(len(x), len(y)) < 2:
        return None
    rows = x[-1 if op.attributes.get("adj_x") else -2]
    columns = y[-2 if op.attributes.get("adj_y") else -1]
    return [*_broadcast([x[:-2], y[:-2]]), rows, columns]


def _inferred(sizes: Sizes, before: Sizes | None) -> Sizes:
    """With its -1 worked out, where the others are numbers. A symbol might stand for zero."""
    others = product(each for each in sizes if each != INFERRED)
    if before is None or sizes.count(INFERRED) != 1 or others.symbols or not others.factor:
        return sizes
    factor, rest = divmod((whole := product(before)).factor, others.factor)
    return tuple(Size(factor, whole.symbols) if x == INFERRED and not rest else x for x in sizes)


def is_shape(sizes: Sizes) -> bool:
    """Whether the only entry that can be negative is a plain -1."""
    return all(each.factor >= 0 or each == INFERRED for each in sizes)


def _may_hold_sizes(value: Value) -> bool:
    type = value.type
    is_vector = type.rank in (0, 1) and type.is_static
    return is_vector and type.element in (i32, i64) and type.size <= _LONGEST_SHAPE


def _numbers(vectors: Sequence[Sizes]) -> list[list[int]] | None:
    if any(size.symbols for each in vectors for size in each):
        return None
    return [[size.factor for size in each] for each in vectors]


def _selected(op: Operation, sizes: Sizes, numbers: list[list[int]]) -> Sizes | None:
    """The result of an op that takes a vector of sizes, and then constants."""
    if op.name == "tf.Prod":
        return (product(sizes),) if numbers[0] in ([0], [-1]) else None
    if op.name == "tf.UnsortedSegmentProd" and len(numbers[0]) == len(sizes):
        owned, count = list(zip(numbers[0], sizes, strict=True)), op.result.type.size
        if numbers[1] != [count] or any(owner >= count for owner in numbers[0]):
            return None
        return tuple(product(size for owner, size in owned if owner == n) for n in range(count))
    if traits.MOVES_ELEMENTS.get(op.name) != slice(1):
        return None
    # Given the places of the sizes, the op's own kernel says which it takes.
    pairs = zip([range(len(sizes)), *numbers], op.operand_types, strict=True)
    taken = evaluate_with_numpy(op, [np.array(n, t.dtype).reshape(t.dims) for n, t in pairs])
    return tuple(sizes[place] for place in taken[0].flat) if taken else None

"""What rules build with."""

from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

import numpy as np

from tfbridge.dialects import tf
from tfbridge.dialects.tf.arguments import definition_of
from tfbridge.ir import Attribute, DenseElements, Operation, Rewriter, Type, Value, i32, i64
from tfbridge.ir.registry import MultiHook
from tfbridge.legalize.raising.reading import sizes

Raised: TypeAlias = Value | Sequence[Value] | None

rule = MultiHook[Callable[..., Raised]]()
"""By mnemonic. A rule takes the builder, the op and its operands; the first to answer wins."""
idiom = MultiHook[Callable[..., Raised]]()
"""Rules for whole expressions, which are tried first."""


class Raiser(Rewriter):
    """A builder of `tf` ops for the rules that raise HLO."""

    def __init__(self, op: Operation, plain: bool) -> None:
        super().__init__(op)
        self.plain = plain
        """Whether the ops must suit TensorFlow's CPU kernels, rather than read as tf-opt's."""

    def op(self, name: str, /, *operands: Value | Sequence[Value], **attrs: Attribute) -> Value:
        """States every default, as tf-opt does."""
        op = tf.build_op(self, name, *operands, **attrs)
        definition = definition_of(op)
        for key in op.spec.properties.intersection(definition.attrs) - definition.structural_attrs:
            if (default := definition.attrs[key].default) is not None:
                op.attributes.setdefault(key, default)
        return op.result

    def shaped(self, value: Value, shape: Sequence[int]) -> Value:
        """States the shape of a new value, where inference would know less."""
        value.type = value.type.with_shape(None if size < 0 else size for size in shape)
        return value

    def const(self, values: Any, element: Type = i64) -> Value:
        return tf.constant(self, values, element)

    def literal(self, values: Any, element: Type = i64) -> Value:
        """A constant in a place where tf-opt has an `arith.constant`."""
        if self.plain:
            return self.const(values, element)
        stored = DenseElements(np.asarray(values, element.dtype))
        return self.value("arith.constant", (), stored.type, value=stored)

    def cast(self, x: Value, element: Type) -> Value:
        return x if x.type.element is element else self.op("Cast", x, DstT=element)

    def as_index(self, x: Value, element: Type = i64) -> Value:
        """A cast that saturates, so that an index out of range stays so, and on the same side."""
        have, want = np.iinfo(x.type.dtype), np.iinfo(element.dtype)
        if have.max > want.max:
            x = self.op("Minimum", x, self.const(want.max, x.type.element))
        if have.min < want.min:
            x = self.op("Maximum", x, self.const(want.min, x.type.element))
        return self.cast(x, element)

    def clamp(self, x: Value, least: Value, most: Value) -> Value:
        return self.op("Minimum", self.op("Maximum", x, least), most)

    def product_type(self, element: Type) -> Type:
        """CPU kernels multiply matrices of only two types of integer. The others wrap alike."""
        if not self.plain or element.dtype.kind not in "iub":
            return element
        return i64 if element.dtype.itemsize == 8 else i32

    def shape_of(self, x: Value) -> Value:
        return self.shaped(self.op("Shape", x, out_type=i32), [len(sizes(x))])

    def reshape(self, x: Value, shape: Sequence[int]) -> Value:
        """At most one size may be -1."""
        if sizes(x) == list(shape):
            return x
        return self.shaped(self.op("Reshape", x, self.literal(shape)), shape)

    def transpose(self, x: Value, order: Sequence[int]) -> Value:
        if list(order) == sorted(order):
            return x
        shape = [sizes(x)[axis] for axis in order]
        return self.shaped(self.op("Transpose", x, self.const(order)), shape)

    def concatenate(self, parts: Sequence[Value], axis: int, index: Type = i64) -> Value:
        return self.op("ConcatV2", parts, self.const(axis, index)) if parts[1:] else parts[0]

    def slice(self, x: Value, *bounds: Sequence[int]) -> Value:
        """From starts, limits and strides."""
        return self.op("StridedSlice", x, *[self.const(each) for each in bounds])

    def crop(self, x: Value, padding: Sequence[tuple[int, int]], *, literal: bool = False) -> Value:
        """Applies the negative amounts of a padding."""
        if all(min(pair) >= 0 for pair in padding):
            return x
        starts = [max(-low, 0) for low, _ in padding]
        shape = [
            size + min(low, 0) + min(high, 0) if size >= 0 else -1
            for size, (low, high) in zip(sizes(x), padding, strict=True)
        ]
        if any(size < 0 and high < 0 for size, (_, high) in zip(shape, padding, strict=True)):
            cut = self.const([min(low, 0) + min(high, 0) for low, high in padding], i32)
            lengths = self.op("AddV2", self.shape_of(x), cut)
            return self.shaped(self.op("Slice", x, self.const(starts, i32), lengths), shape)
        make = self.literal if literal else self.const
        return self.shaped(self.op("Slice", x, make(starts), make(shape)), shape)

    def pad(self, x: Value, filler: Value, padding: Sequence[tuple[int, int]]) -> Value:
        if any(max(pair) > 0 for pair in padding):
            x = self.op("PadV2", x, self.literal(np.maximum(padding, 0)), filler)
        return self.crop(x, padding, literal=True)

    def dilate(self, x: Value, filler: Value, factors: Sequence[int]) -> Value:
        """Puts `factor - 1` fillers between neighbours. Those axes need static sizes."""
        for axis, factor in enumerate(factors):
            shape = sizes(x)
            if factor > 1 and shape[axis] > 1:
                padding = [(0, 0)] * (len(shape) + 1)
                padding[axis + 1] = 0, factor - 1
                x = self.pad(self.op("ExpandDims", x, self.const(axis + 1)), filler, padding)
                shape[axis] *= factor
                padding = [(0, (1 - factor) * (each == axis)) for each in range(len(shape))]
                x = self.crop(self.reshape(x, shape), padding)
        return x

    def iota(self, shape: Sequence[int], axis: int, element: Type) -> Value:
        counted = element if not self.plain or element in (i32, i64) else i32
        bounds = [self.const(each, counted) for each in (0, shape[axis], 1)]
        line = self.cast(self.shaped(self.op("Range", *bounds), [shape[axis]]), element)
        if len(shape) == 1:
            return line
        upright = [size if each == axis else 1 for each, size in enumerate(shape)]
        line = self.op("Reshape", line, self.const(upright))
        return self.op("BroadcastTo", line, self.const(shape))

"""Ops that rearrange elements, or make tensors from shapes."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from tfbridge.dialects.stablehlo.builder import HloBuilder
from tfbridge.dialects.tf.calling import Const, Invalid
from tfbridge.ir import Array, TensorType, Value, numeric_type
from tfbridge.legalize.native import lowering
from tfbridge.legalize.native.operands import one_axis, vector


@lowering("Identity", "Snapshot", "StopGradient", any_shape=True)
@lowering("PreventGradient", ignores=["message"], any_shape=True)
@lowering("PlaceholderWithDefault", ignores=["shape"], any_shape=True)
def identity(b: HloBuilder, x: Value) -> Value:
    return x


@lowering("IdentityN", any_shape=True)
def identity_n(b: HloBuilder, values: list[Value]) -> list[Value]:
    return values


@lowering("XlaOptimizationBarrier")
def barrier(b: HloBuilder, values: list[Value]) -> Sequence[Value]:
    return b.create("stablehlo.optimization_barrier", values, [v.type for v in values]).results


@lowering("Shape")
def shape_of(b: HloBuilder, x: Value, *, out_type: np.dtype[Any]) -> Value:
    return b.constant(x.type.dims, TensorType((len(x.type.dims),), numeric_type(out_type)))


def _sizes(shape: Array) -> list[int]:
    if min(sizes := vector(shape, "the shape"), default=0) < 0:
        raise Invalid(f"has a negative size in the shape {sizes}")
    return sizes


@lowering("Reshape")
def reshape(b: HloBuilder, x: Value, shape: Const) -> Value:
    sizes = vector(shape, "the shape")
    if sizes.count(-1) > 1 or min(sizes, default=0) < -1:
        raise Invalid(f"cannot make sense of the shape {sizes}")
    if -1 in sizes:
        # Where both shapes hold a zero, the other sizes decide.
        before = [size for size in x.type.dims if size or 0 not in sizes]
        sizes[sizes.index(-1)] = math.prod(before) // math.prod(s for s in sizes if s > 0)
    return b.reshape(x, sizes)


@lowering("ExpandDims")
def expand_dims(b: HloBuilder, x: Value, axis: Const) -> Value:
    return _with_new_axis(b, x, one_axis(axis, len(x.type.dims) + 1))


def _with_new_axis(b: HloBuilder, x: Value, axis: int) -> Value:
    return b.reshape(x, (*x.type.dims[:axis], 1, *x.type.dims[axis:]))


@lowering("Squeeze")
def squeeze(b: HloBuilder, x: Value, *, squeeze_dims: Sequence[int]) -> Value:
    sizes = x.type.dims
    axes = {one_axis(axis, len(sizes)) for axis in squeeze_dims}
    if any(sizes[axis] != 1 for axis in axes):
        raise Invalid(f"cannot drop the axes {sorted(axes)} of the shape {list(sizes)}")
    return b.reshape(x, (s for at, s in enumerate(sizes) if (at not in axes if axes else s != 1)))


@lowering("Transpose")
def transpose(b: HloBuilder, x: Value, permutation: Const) -> Value:
    rank = len(x.type.dims)
    order = [one_axis(axis, rank) for axis in vector(permutation, "the permutation")]
    if sorted(order) != list(range(rank)):
        raise Invalid(f"needs a permutation of {rank} axes, not {order}")
    return b.transpose(x, order)


@lowering("Fill")
def fill(b: HloBuilder, shape: Const, value: Value) -> Value:
    return b.broadcast(b.reshape(value, ()), _sizes(shape))


@lowering("ZerosLike")
def zeros_like(b: HloBuilder, x: Value) -> Value:
    return b.constant(0, x.type)


@lowering("BroadcastTo")
def broadcast_to(b: HloBuilder, x: Value, shape: Const) -> Value:
    return b.broadcast(x, _sizes(shape))


@lowering("Tile")
def tile(b: HloBuilder, x: Value, multiples: Const) -> Value:
    if len(counts := _sizes(multiples)) != len(x.type.dims):
        raise Invalid(f"needs {len(x.type.dims)} multiples, not {len(counts)}")
    pairs = list(zip(counts, x.type.dims, strict=True))
    spread = b.broadcast(x, [size for pair in pairs for size in pair], range(1, 2 * len(pairs), 2))
    return b.reshape(spread, map(math.prod, pairs))


@lowering("ConcatV2")
def concat(b: HloBuilder, parts: list[Value], axis: Const) -> Value:
    return b.concatenate(parts, one_axis(axis, len(parts[0].type.dims)))


@lowering("Pack")
def pack(b: HloBuilder, parts: list[Value], *, axis: int) -> Value:
    axis = one_axis(axis, len(parts[0].type.dims) + 1)
    return b.concatenate([_with_new_axis(b, part, axis) for part in parts], axis)


@lowering("Pad")
def pad(b: HloBuilder, x: Value, paddings: Const) -> Value:
    return pad_with(b, x, paddings, b.scalar(0, x.type.element))


@lowering("PadV2")
def pad_with(b: HloBuilder, x: Value, paddings: Const, value: Value) -> Value:
    if paddings.shape != (len(x.type.dims), 2) or (paddings < 0).any() or value.type.rank:
        raise Invalid(f"cannot pad {x.type} by {paddings.tolist()} with {value.type}")
    return b.pad(x, value, paddings.tolist())

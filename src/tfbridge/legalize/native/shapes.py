"""Ops that rearrange elements, or make tensors from shapes."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from tfbridge.dialects.stablehlo.builder import HloBuilder
from tfbridge.dialects.tf.calling import Const, Invalid
from tfbridge.dialects.tf.dimensions import static
from tfbridge.dialects.tf.ops.array.reshaping import reshaped, squeezed
from tfbridge.ir import TensorType, Value, numeric_type
from tfbridge.kernels.common.expectations import expect_shape
from tfbridge.kernels.common.operands import axis_in, distinct_axes, integers, sizes
from tfbridge.legalize.native import lowering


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


@lowering("Reshape")
def reshape(b: HloBuilder, x: Value, shape: Const) -> Value:
    return b.reshape(x, reshaped(x.type.dims, integers(shape, "shape")))


@lowering("ExpandDims")
def expand_dims(b: HloBuilder, x: Value, axis: Const) -> Value:
    return _with_new_axis(b, x, axis_in(axis, len(x.type.dims) + 1))


def _with_new_axis(b: HloBuilder, x: Value, axis: int) -> Value:
    return b.reshape(x, (*x.type.dims[:axis], 1, *x.type.dims[axis:]))


@lowering("Squeeze")
def squeeze(b: HloBuilder, x: Value, *, squeeze_dims: Sequence[int]) -> Value:
    return b.reshape(x, static(squeezed(x.type.dims, squeeze_dims)))


@lowering("Transpose")
def transpose(b: HloBuilder, x: Value, permutation: Const) -> Value:
    expect_shape(permutation, (rank := len(x.type.dims),), "perm")
    return b.transpose(x, distinct_axes(permutation, rank))


@lowering("Fill")
def fill(b: HloBuilder, shape: Const, value: Value) -> Value:
    return b.broadcast(b.reshape(value, ()), sizes(shape))


@lowering("ZerosLike")
def zeros_like(b: HloBuilder, x: Value) -> Value:
    return b.constant(0, x.type)


@lowering("BroadcastTo")
def broadcast_to(b: HloBuilder, x: Value, shape: Const) -> Value:
    return b.broadcast(x, sizes(shape))


@lowering("Tile")
def tile(b: HloBuilder, x: Value, multiples: Const) -> Value:
    if len(counts := sizes(multiples, "multiples")) != len(x.type.dims):
        raise Invalid(f"needs {len(x.type.dims)} multiples, not {len(counts)}")
    pairs = list(zip(counts, x.type.dims, strict=True))
    spread = b.broadcast(x, [size for pair in pairs for size in pair], range(1, 2 * len(pairs), 2))
    return b.reshape(spread, map(math.prod, pairs))


@lowering("ConcatV2")
def concat(b: HloBuilder, parts: list[Value], axis: Const) -> Value:
    return b.concatenate(parts, axis_in(axis, len(parts[0].type.dims)))


@lowering("Pack")
def pack(b: HloBuilder, parts: list[Value], *, axis: int) -> Value:
    axis = axis_in(axis, len(parts[0].type.dims) + 1)
    return b.concatenate([_with_new_axis(b, part, axis) for part in parts], axis)


@lowering("Pad")
def pad(b: HloBuilder, x: Value, paddings: Const) -> Value:
    return pad_with(b, x, paddings, b.scalar(0, x.type.element))


@lowering("PadV2")
def pad_with(b: HloBuilder, x: Value, paddings: Const, value: Value) -> Value:
    if paddings.shape != (len(x.type.dims), 2) or (paddings < 0).any() or value.type.rank:
        raise Invalid(f"cannot pad {x.type} by {paddings.tolist()} with {value.type}")
    return b.pad(x, value, paddings.tolist())

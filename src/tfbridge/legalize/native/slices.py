"""Taking parts of tensors."""

import itertools
from typing import Unpack

from tfbridge.dialects import tf
from tfbridge.dialects.stablehlo.builder import Declined, HloBuilder, ints, struct
from tfbridge.dialects.tf.calling import Const, Invalid
from tfbridge.dialects.tf.slicing import Masks, resolve_strided_slice
from tfbridge.ir import Value, i64
from tfbridge.kernels.common.arrays import split_sizes
from tfbridge.kernels.common.operands import Ints, axis_in, integers
from tfbridge.legalize.native import lowering
from tfbridge.legalize.native.operands import require


@lowering("StridedSlice")
def strided_slice(
    b: HloBuilder, x: Value, begin: Value, end: Value, strides: Const, **masks: Unpack[Masks]
) -> Value:
    starts, stops = map(tf.constant_array, (begin, end))
    if starts is None or stops is None:
        raise Declined("has no native lowering for bounds that are not constant")
    bounds = integers(starts, "begin"), integers(stops, "end"), integers(strides, "strides")
    resolved = resolve_strided_slice(x.type.dims, *bounds, **masks)
    ranges = [each for each in resolved.ranges if each is not None]
    taken = b.slice(x, [each if each.step > 0 else each[::-1] for each in ranges])
    if backwards := [axis for axis, each in enumerate(ranges) if each.step < 0]:
        taken = b.hlo("reverse", [taken], taken.type, dimensions=ints(backwards))
    return b.reshape(taken, x.type.with_shape(resolved.shape).dims)


@lowering("Slice")
def slice_(b: HloBuilder, x: Value, begin: Value, size: Const) -> Value:
    if (starts := tf.constant_ints(begin)) is None:
        raise Declined("has no native lowering for a start that is not constant")
    shape, sizes = x.type.dims, integers(size, "the size")
    ranges = [
        range(start, whole if count == -1 else start + count)
        for start, count, whole in zip(starts, sizes, shape, strict=False)
    ]
    inside = all(0 <= r.start <= r.stop <= whole for r, whole in zip(ranges, shape, strict=False))
    if not inside or not len(starts) == len(sizes) == len(shape):
        raise Invalid(f"cannot take the size {sizes} at {starts} from the shape {list(shape)}")
    return b.slice(x, ranges)


def _cut(b: HloBuilder, x: Value, axis: int, count: int, stated: Ints | None = None) -> list[Value]:
    ends = itertools.accumulate(split_sizes(x.type.dims, axis, count, stated), initial=0)
    return [b.slice_along(x, axis, range(*bounds)) for bounds in itertools.pairwise(ends)]


@lowering("Split")
def split(b: HloBuilder, axis: Const, x: Value, *, num_split: int) -> list[Value]:
    return _cut(b, x, axis_in(axis, len(x.type.dims)), num_split)


@lowering("SplitV")
def split_unevenly(b: HloBuilder, x: Value, sizes: Const, axis: Const) -> list[Value]:
    stated = integers(sizes, "size_splits")
    return _cut(b, x, axis_in(axis, len(x.type.dims)), len(stated), stated)


@lowering("Unpack")
def unpack(b: HloBuilder, x: Value, *, num: int, axis: int) -> list[Value]:
    axis = axis_in(axis, len(shape := x.type.dims))
    parts = _cut(b, x, axis, num, [1] * num)
    return [b.reshape(part, shape[:axis] + shape[axis + 1 :]) for part in parts]


@lowering("GatherV2")
def gather(b: HloBuilder, x: Value, indices: Value, axis: Const, *, batch_dims: int) -> Value:
    require("i", indices)
    if batch_dims or not x.type.size:
        raise Declined("has no native lowering for batch dimensions or an empty operand")
    shape, rank = x.type.dims, len(indices.type.dims)
    along, wide = axis_in(axis, len(shape)), b.convert(indices, i64)
    b.check(
        b.binary("and", b.compare("GE", wide, 0), b.compare("LT", wide, shape[along])),
        f"'tf.GatherV2' has the index {{}}, which is outside [0, {shape[along]})",
        wide,
    )
    type = x.type.with_shape((*shape[:along], *indices.type.dims, *shape[along + 1 :]))
    numbers = struct(
        "gather",
        offset_dims=[*range(along), *range(along + rank, len(type.dims))],
        collapsed_slice_dims=[along],
        start_index_map=[along],
        index_vector_dim=rank,
    )
    sizes = ints(1 if at == along else size for at, size in enumerate(shape))
    return b.hlo("gather", [x, indices], type, dimension_numbers=numbers, slice_sizes=sizes)

"""Ops whose results are as long as their data says: a padded result, cut to what was found."""

from collections.abc import Sequence

from tfbridge.dialects import tf
from tfbridge.dialects.stablehlo.builder import Declined, HloBuilder
from tfbridge.dialects.tf import traits
from tfbridge.ir import Operation, Value
from tfbridge.kernels.common.operands import axis_in
from tfbridge.legalize.dynamic import dynamic_lowering, sizes
from tfbridge.legalize.structure import stored_type


def _cut(b: HloBuilder, x: Value, axis: int, length: Value) -> Value:
    shape = sizes.shape_of(b, x)
    shape[axis] = length
    return sizes.sliced(b, x, [0] * len(shape), shape)


@dynamic_lowering(*traits.DATA_DEPENDENT_SHAPE)
def _search(b: HloBuilder, op: Operation, *operands: Value) -> Sequence[Value]:
    from tfbridge.kernels.padded_searches import trace_padded

    if not all(stored_type(each.type).is_static for each in operands):
        raise Declined("needs static shapes")
    if (traced := trace_padded(op, [each.type for each in operands])) is None:
        raise Declined("has a result whose shape depends on its data")
    results = traced.splice(b, operands)
    pairs = zip(results[0::2], results[1::2], strict=True)
    return [x if length.type.rank else _cut(b, x, 0, length) for x, length in pairs]


@dynamic_lowering("tf.XlaSetDynamicDimensionSize")
def _set_size(b: HloBuilder, op: Operation, x: Value, axis: Value, size: Value) -> Sequence[Value]:
    if (known := tf.constant_array(axis)) is None:
        raise Declined("needs the value of operand 1 at compile time")
    return [_cut(b, x, axis_in(known, len(sizes.dims_of(x))), sizes.entries_of(b, size)[0])]

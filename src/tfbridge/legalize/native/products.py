"""Matrix products and convolutions."""

from typing import Unpack

from tfbridge.dialects.stablehlo.builder import (
    FULL_PRECISION,
    Declined,
    HloBuilder,
    ints,
    pairs,
    struct,
)
from tfbridge.dialects.tf import dimensions
from tfbridge.dialects.tf.calling import Invalid
from tfbridge.dialects.tf.windows import Layout
from tfbridge.ir import OpaqueAttribute, Value
from tfbridge.kernels.common.windows import Sliding, convolution, grouped_filter_shape
from tfbridge.legalize.native import lowering
from tfbridge.legalize.native.operands import require


@lowering("MatMul")
def matmul(b: HloBuilder, x: Value, y: Value, *, transpose_a: bool, transpose_b: bool) -> Value:
    if (x.type.rank, y.type.rank) != (2, 2):
        raise Invalid(f"needs two matrices, not {x.type} and {y.type}")
    return batch_matmul(b, x, y, adj_x=transpose_a, adj_y=transpose_b)


@lowering("BatchMatMulV2")
def batch_matmul(b: HloBuilder, x: Value, y: Value, *, adj_x: bool, adj_y: bool) -> Value:
    require("f", x, y)
    left, right = x.type.dims, y.type.dims
    if min(len(left), len(right)) < 2 or left[-1 - adj_x] != right[-2 + adj_y]:
        raise Invalid(f"cannot multiply the shapes {list(left)} and {list(right)}")
    batch = x.type.with_shape(dimensions.broadcast(left[:-2], right[:-2])).dims
    # One matrix on the right serves every batch, with no copies made of it.
    shared = range(len(batch) if len(right) > 2 else 0)
    if shared:
        x, y = b.broadcast(x, batch + left[-2:]), b.broadcast(y, batch + right[-2:])
    numbers = struct(
        "dot",
        lhs_batching_dimensions=shared,
        rhs_batching_dimensions=shared,
        lhs_contracting_dimensions=[len(batch) + 1 - adj_x],
        rhs_contracting_dimensions=[len(shared) + adj_y],
    )
    type = x.type.with_shape((*batch, left[-2 + adj_x], right[-1 - adj_y]))
    return b.hlo(
        "dot_general", [x, y], type, dot_dimension_numbers=numbers, precision_config=FULL_PRECISION
    )


@lowering("Conv2D")
def conv_2d(
    b: HloBuilder, x: Value, filters: Value, *, data_format: str, **sliding: Unpack[Sliding]
) -> Value:
    _require_images(x, filters)
    layout, moves, groups, shape = convolution(
        x.type.dims, filters.type.dims, data_format, **sliding
    )
    type = x.type.with_shape(shape)
    if not type.size:
        return b.constant(0, type)
    return b.hlo(
        "convolution",
        [x, filters],
        type,
        dimension_numbers=dimension_numbers(layout),
        window_strides=ints(each.stride for each in moves),
        padding=pairs([each.padding for each in moves]),
        rhs_dilation=ints(each.dilation for each in moves),
        feature_group_count=groups,
        batch_group_count=1,
        precision_config=FULL_PRECISION,
    )


def dimension_numbers(layout: Layout) -> OpaqueAttribute:
    spatial = [str(number) for number in range(len(layout.spatial))]
    image = ", ".join(layout.arrange("b", spatial, "f"))
    return OpaqueAttribute(f"#stablehlo.conv<[{image}]x[{', '.join(spatial)}, i, o]->[{image}]>")


def _require_images(x: Value, filters: Value) -> None:
    require("f", x, filters)
    if (x.type.rank, filters.type.rank) != (4, 4):
        raise Invalid(f"needs operands of rank 4, not {x.type} and {filters.type}")
    if not x.type.size or not filters.type.size:
        raise Declined("has no native lowering for empty operands")


@lowering("DepthwiseConv2dNative")
def depthwise_conv_2d(
    b: HloBuilder, x: Value, filters: Value, *, data_format: str, **sliding: Unpack[Sliding]
) -> Value:
    """A convolution with one group for each channel."""
    _require_images(x, filters)
    grouped = b.reshape(filters, grouped_filter_shape(x.type.dims, filters.type.dims, data_format))
    return conv_2d(b, x, grouped, data_format=data_format, **sliding)

"""Convolutions whose filter has an open height or width.

Whether such a window fits its image is no statement about one symbol, so no trace can assume it.
"""

from collections.abc import Sequence

from tfbridge.dialects import tf
from tfbridge.dialects.stablehlo.builder import FULL_PRECISION, Declined, HloBuilder, ints
from tfbridge.dialects.tf import traits
from tfbridge.dialects.tf.calling import Invalid
from tfbridge.dialects.tf.windows import Layout, Padding
from tfbridge.ir import Operation, Value
from tfbridge.legalize.dynamic import dynamic_lowering, sizes
from tfbridge.legalize.dynamic.sizes import Size
from tfbridge.legalize.native.operands import require
from tfbridge.legalize.native.products import dimension_numbers

_DEPTHWISE = "tf.DepthwiseConv2dNative"


@dynamic_lowering(*traits.CONVOLUTION)
def _convolve(b: HloBuilder, op: Operation, x: Value, filters: Value) -> Sequence[Value]:
    layout = Layout.of(letters := tf.attribute(op, "data_format"), len(letters))
    if None not in sizes.dims_of(filters)[:-2]:
        raise Declined("has a filter of known height and width")
    if not len(sizes.dims_of(x)) == filters.type.rank == layout.rank:
        raise Invalid(f"needs operands of rank {layout.rank}, not {x.type} and {filters.type}")
    require("f", x, filters)
    filters, groups = _grouped(b, op, sizes.size_of(b, x, layout.feature), filters)
    strides, dilations = (layout.steps(tf.attribute(op, n), n) for n in ("strides", "dilations"))
    given = layout.paddings(tf.attribute(op, "padding"), op.attributes.get("explicit_paddings", ()))
    shape, (*taps, _, outputs) = sizes.shape_of(b, x), sizes.shape_of(b, filters)
    rows = zip(layout.pick(shape), taps, strides, dilations, given, strict=True)
    edges = [each for row in rows for each in _padding(b, op, *row)]
    paddings = b.reshape(sizes.as_vector(b, edges), (len(taps), 2))
    type = sizes.type_with(x.type, layout.arrange(shape[0], edges[::2], outputs))
    result = b.hlo(
        "dynamic_conv",
        [x, filters, paddings],
        type,
        dimension_numbers=dimension_numbers(layout),
        window_strides=ints(strides),
        rhs_dilation=ints(dilations),
        feature_group_count=groups,
        batch_group_count=1,
        precision_config=FULL_PRECISION,
    )
    return [result]


def _grouped(b: HloBuilder, op: Operation, channels: Size, filters: Value) -> tuple[Value, int]:
    """The filter as StableHLO takes it, and the number of its groups: one, if that is open."""
    *taps, inputs, outputs = sizes.shape_of(b, filters)
    if op.name != _DEPTHWISE and isinstance(channels, int) and isinstance(inputs, int):
        return filters, channels // max(inputs, 1)
    message = f"'{op.name}' was lowered for a filter of {{0}} input channels, not {{1}}"
    is_equal = b.compare("EQ", sizes.as_value(b, inputs), channels)
    sizes.assert_shapes(b, is_equal, message, channels, inputs)
    if op.name != _DEPTHWISE:
        return filters, 1
    groups = next((each for each in (channels, inputs) if isinstance(each, int)), None)
    if groups is None:
        raise Declined("needs to know how many channels it has")
    total = groups * outputs if isinstance(outputs, int) else b.multiply(outputs, groups)
    return sizes.reshape(b, filters, [*taps, 1, total]), groups


def _padding(
    b: HloBuilder,
    op: Operation,
    size: Size,
    taps: Size,
    stride: int,
    dilation: int,
    given: Padding | None,
) -> tuple[Value, Value]:
    size, taps = sizes.as_value(b, size), sizes.as_value(b, taps)
    span = b.add(b.multiply(taps, dilation), 1 - dilation)
    if given is None:
        last_start = b.multiply(b.divide(b.subtract(size, 1), stride), stride)
        total = b.maximum(b.subtract(b.add(last_start, span), size), 0)
        return (before := b.divide(total, 2)), b.subtract(total, before)
    padded = b.add(size, sum(given))
    message = f"'{op.name}' has a window of {{0}}, too large for a dimension of {{1}}"
    sizes.assert_shapes(b, b.compare("LT", span, b.add(padded, 2 * stride)), message, span, padded)
    return sizes.as_value(b, given[0]), sizes.as_value(b, given[1])

"""Convolutions and their gradients."""

from tfbridge.dialects.tf.arguments import attribute
from tfbridge.dialects.tf.calling import Invalid
from tfbridge.dialects.tf.dimensions import (
    Dims,
    check_inferred,
    check_rank,
    checks,
    checks_ranks,
    merged_size,
    operand_shape,
    product,
    shape_in_operand,
)
from tfbridge.dialects.tf.inference import Known, shape_rule
from tfbridge.dialects.tf.ops.common_rules import shape_of_operand
from tfbridge.dialects.tf.ops.sliding import (
    layout_of,
    spatial_paddings,
    spatial_steps,
    window_counts,
)
from tfbridge.dialects.tf.traits import family
from tfbridge.dialects.tf.windows import Layout
from tfbridge.ir import Dim, Operation, Shape


def _convolved(op: Operation, layout: Layout, x: Dims, window: Dims, channels: Dim) -> Dims:
    strides, dilations = attribute(op, "strides"), attribute(op, "dilations")
    return layout.arrange(x[0], window_counts(op, layout, x, window, strides, dilations), channels)


def _check_groups(channels: Dim, per_group: Dim) -> None:
    if channels is not None and per_group is not None and (not per_group or channels % per_group):
        raise Invalid(
            f"has {channels} input channels, which is no multiple of the filter's {per_group}"
        )


@shape_rule("tf.Conv2D", "tf.Conv3D", "tf._FusedConv2D")
def _convolution_shape(op: Operation, known: Known) -> Shape:
    layout = layout_of(op)
    x = operand_shape(op, 0, layout.rank)
    *window, per_group, channels = operand_shape(op, 1, layout.rank)
    _check_groups(x[layout.feature], per_group)
    return _convolved(op, layout, x, tuple(window), channels)


def _verify_window_attributes(op: Operation) -> None:
    layout = layout_of(op)
    for name in ("strides", "dilations"):
        spatial_steps(layout, attribute(op, name), name)
    spatial_paddings(op, layout)


@checks("tf.Conv2D", "tf.Conv3D")
def _verify_convolution(op: Operation) -> None:
    _verify_window_attributes(op)
    check_inferred(op)


@shape_rule("tf.DepthwiseConv2dNative")
def _depthwise_shape(op: Operation, known: Known) -> Shape:
    layout = layout_of(op)
    x, weights = operand_shape(op, 0, 4), operand_shape(op, 1, 4)
    channels = merged_size(x[layout.feature], weights[2], "the channels of input and filter")
    return _convolved(op, layout, x, weights[:2], product([channels, weights[3]]))


@shape_rule("tf.Conv2DBackpropInput")
def _input_gradient_shape(op: Operation, known: Known) -> Shape:
    layout, sizes = layout_of(op), known.as_shape(op.operands[0])
    weights = operand_shape(op, 1, 4)
    batch = operand_shape(op, 2, 4)[0]
    if sizes is not None and len(sizes) == 2:
        return layout.arrange(batch, sizes, weights[2])
    first, *rest = shape_in_operand(op, known, 0, 4)
    return (batch if first is None else first, *rest)


checks_ranks("tf.Conv2DBackpropInput", filter=4, out_backprop=4)


@checks("tf.Conv2DBackpropInput")
def _verify_input_gradient(op: Operation) -> None:
    check_rank(op.result.type.shape, "'output'", 4)
    _verify_window_attributes(op)


@shape_rule("tf.Conv3DBackpropInputV2", "tf.DepthwiseConv2dNativeBackpropInput")
def _stated_input_shape(op: Operation, known: Known) -> Shape:
    return shape_in_operand(op, known, 0, layout_of(op).rank)


@shape_rule(
    *family("Conv2DBackpropFilter Conv3DBackpropFilterV2 DepthwiseConv2dNativeBackpropFilter")
)
def _stated_filter_shape(op: Operation, known: Known) -> Shape:
    return shape_in_operand(op, known, 1, layout_of(op).rank)


shape_rule(*family("Conv2DBackpropInputV2 Conv3DBackpropInput Dilation2DBackpropInput"))(
    shape_of_operand(0)
)


shape_rule(*family("Conv2DBackpropFilterV2 Conv3DBackpropFilter Dilation2DBackpropFilter"))(
    shape_of_operand(1)
)


@shape_rule("tf.Dilation2D")
def _dilation_shape(op: Operation, known: Known) -> Shape:
    layout = layout_of(op)
    x, weights = operand_shape(op, 0, 4), operand_shape(op, 1, 3)
    strides, rates = attribute(op, "strides"), attribute(op, "rates")
    channels = merged_size(x[3], weights[2], "the channels of input and filter")
    return layout.arrange(x[0], window_counts(op, layout, x, weights[:2], strides, rates), channels)

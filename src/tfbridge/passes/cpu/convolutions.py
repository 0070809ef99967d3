"""What the rewrites of convolutions and pools share."""

from collections.abc import Sequence
from functools import reduce

from tfbridge.dialects import tf
from tfbridge.dialects.tf.windows import Layout, Slide, slides
from tfbridge.ir import Builder, Operation, Type, Value, f32, f64


def plain_slides(op: Operation, groups: int = 1, types: Sequence[Type] = ()) -> list[Slide] | None:
    """For a valid convolution over NHWC images of static shape, in float32 or float64.

    `types` are those of the image, filters and result, where the op does not have them so.
    """
    types = types or (*op.operand_types, op.result.type)
    if not all(t.is_static and t.rank == 4 and t.size and t.element in (f32, f64) for t in types):
        return None
    image, filters, result = (each.dims for each in types)
    if tf.attribute(op, "data_format") != "NHWC" or image[3] != groups * filters[2]:
        return None
    options = ("strides", "padding", "dilations", "explicit_paddings")
    try:
        given = {name: tf.attribute(op, name) for name in options}
        moves = slides(Layout.of("NHWC", 4), image, filters[:2], **given)
        sizes = [move.output for move in moves]
    except tf.Invalid:
        return None
    outputs = filters[3] * (filters[2] if op.name == "tf.DepthwiseConv2dNative" else 1)
    return moves if result == (image[0], *sizes, outputs) else None


def depthwise_slides(op: Operation) -> list[Slide] | None:
    """A Conv2D with a group for each of several channels is depthwise too."""
    if op.name == "tf.DepthwiseConv2dNative":
        return plain_slides(op)
    channels, outputs = ((each.shape or (None,))[-1] or 1 for each in op.operand_types)
    return plain_slides(op, groups=channels) if channels > 1 and outputs % channels == 0 else None


def padded(b: Builder, image: Value, moves: Sequence[Slide], fill: Value | None = None) -> Value:
    edges = [(0, 0), *(each.padding for each in moves), (0, 0)]
    if not any(map(any, edges)):
        return image
    fill = fill or tf.constant(b, 0, image.type.element)
    return tf.build(b, "PadV2", image, tf.constant(b, edges), fill)


def total(b: Builder, terms: Sequence[Value]) -> Value:
    return reduce(lambda so_far, term: tf.build(b, "AddV2", so_far, term), terms)


def shifted(b: Builder, image: Value, moves: Sequence[Slide], tap: Sequence[int]) -> Value:
    """What one tap of the filter sees of the padded image, at each place of the output."""
    starts = [offset * move.dilation for offset, move in zip(tap, moves, strict=True)]
    stops = [at + (m.output - 1) * m.stride + 1 for at, m in zip(starts, moves, strict=True)]
    batch, _, _, channels = image.type.dims
    bounds = [0, *starts, 0], [batch, *stops, channels], [1, *(m.stride for m in moves), 1]
    return tf.build(b, "StridedSlice", image, *(tf.constant(b, each) for each in bounds))

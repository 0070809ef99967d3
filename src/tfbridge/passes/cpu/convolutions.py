"""What the rewrites of convolutions and pools share."""

from collections.abc import Sequence
from functools import reduce

from tfbridge.dialects import tf
from tfbridge.dialects.tf.windows import Layout, Slide, output_size
from tfbridge.ir import Builder, Operation, Type, Value, f32, f64
from tfbridge.microkernels.windows import Window

_IMAGES = Layout.of("NHWC", 4)


def plain_window(op: Operation, groups: int = 1, types: Sequence[Type] = ()) -> Window | None:
    """For a valid convolution over NHWC images in float32 or float64, whose channels are known.

    `types` are those of the image, filters and result, where the op does not have them so.
    """
    types = types or (*op.operand_types, op.result.type)
    if not all(t.rank == 4 and 0 not in (t.shape or ()) and t.element in (f32, f64) for t in types):
        return None
    if not types[1].is_static or tf.attribute(op, "data_format") != "NHWC":
        return None
    (batch, *sizes, channels), filters = types[0].shape or (), types[1].dims
    try:
        strides = _IMAGES.steps(tf.attribute(op, "strides"), "strides")
        dilations = _IMAGES.steps(tf.attribute(op, "dilations") or (1,) * 4, "dilations")
        edges = _IMAGES.paddings(tf.attribute(op, "padding"), tf.attribute(op, "explicit_paddings"))
        sizes = list(map(output_size, sizes, filters, strides, dilations, edges))
    except tf.Invalid:
        return None
    outputs = filters[3] * (filters[2] if op.name == "tf.DepthwiseConv2dNative" else 1)
    if channels != groups * filters[2] or types[2].shape != (batch, *sizes, outputs):
        return None
    return Window(filters[:2], strides, dilations, tuple(int(n) for e in edges for n in e or ()))


def depthwise_window(op: Operation) -> Window | None:
    """A Conv2D with a group for each of several channels is depthwise too."""
    if op.name == "tf.DepthwiseConv2dNative":
        return plain_window(op)
    channels, outputs = ((each.shape or (None,))[-1] or 1 for each in op.operand_types)
    return plain_window(op, groups=channels) if channels > 1 and outputs % channels == 0 else None


def slides_over(window: Window | None, image: Type) -> list[Slide] | None:
    """If the image's height and width are known."""
    sizes = [size for size in (image.shape or ())[1:3] if size is not None]
    return window.slides(sizes) if window and len(sizes) == 2 else None


def plain_slides(op: Operation) -> list[Slide] | None:
    """For static shapes."""
    return slides_over(plain_window(op), op.operands[0].type) if op.result.type.is_static else None


def depthwise_slides(op: Operation) -> list[Slide] | None:
    """For static shapes."""
    window = depthwise_window(op) if op.result.type.is_static else None
    return slides_over(window, op.operands[0].type)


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
    bounds = [0, *starts, 0], [0, *stops, 0], [1, *(m.stride for m in moves), 1]
    constants = (tf.constant(b, each) for each in bounds)
    return tf.build(b, "StridedSlice", image, *constants, begin_mask=0b1001, end_mask=0b1001)
